"""What v1 had and paddle-lite lacks, so that a config which uses it is told so."""

NAMES = frozenset(
    """
    lstmemory_unit lstmemory_group gru_unit gru_group lstm_step_layer gru_step_layer
    recurrent_group memory StaticInput SubsequenceInput GeneratedInput beam_search get_output_layer eos_layer
    simple_attention
    seq_concat_layer seq_reshape_layer ctc_layer warp_ctc_layer
    img_conv_bn_pool vgg_16_network maxout_layer spp_layer pad_layer block_expand_layer
    bilinear_interp_layer conv_operator conv_projection conv_shift_layer priorbox_layer rotate_layer
    cross_channel_norm_layer CudnnMaxPooling CudnnAvgPooling
    lambda_cost cross_entropy_with_selfnorm smooth_l1_cost huber_regression_cost
    selective_fc_layer tensor_layer interpolation_layer power_layer trans_layer repeat_layer
    sum_to_one_norm_layer linear_comb_layer convex_comb_layer out_prod_layer
    sampling_id_layer multiplex_layer print_layer dotmul_operator layer_math
    pnpair_evaluator ctc_error_evaluator value_printer_evaluator gradient_printer_evaluator
    maxid_printer_evaluator maxframe_printer_evaluator seqtext_printer_evaluator
    classification_error_printer_evaluator detection_map_evaluator
    BeamInput cross_entropy_over_beam gru_step_naive_layer dot_product_attention multi_head_attention
    seq_slice_layer sub_seq_layer sub_nested_seq_layer kmax_seq_score_layer row_conv_layer prelu_layer
    gated_unit_layer crop_layer clip_layer scale_shift_layer resize_layer l2_distance_layer
    switch_order_layer roi_pool_layer scale_sub_region_layer img_conv3d_layer img_pool3d_layer
    img_separable_conv multibox_loss_layer detection_output_layer printer_layer slice_projection
    SqrtActivation ReciprocalActivation SoftSignActivation HookAttr HookAttribute
    ConvProjection ConvOperator DotMulOperator Memory Generator
    RecurrentLayerGroupBegin RecurrentLayerGroupEnd SubModelBegin SubModelEnd Parameter ParameterHook
    ProtoData MultiData
    """.split()  # noqa: SIM905 (a list literal would take a line for each name)
)

LAYER_TYPES = frozenset(
    """
    lstm_step gru_step mdlstmemory seqconcat seqreshape subseq
    ctc warp_ctc exconvt maxout spp blockexpand
    lambda_cost selective_fc tensor interpolation power trans cos_vm
    sum_to_one_norm convex_comb out_prod sampling_id multiplex print prelu data_norm resize
    """.split()  # noqa: SIM905
)

EVALUATOR_TYPES = frozenset(
    """
    pnpair rankauc ctc_edit_distance seq_classification_error value_printer gradient_printer
    max_id_printer max_frame_printer seq_text_printer classification_error_printer
    """.split()  # noqa: SIM905
)


def refusal(what: str) -> str:
    """The message for a config that uses that part of v1."""
    return f"{what} is a part of PaddlePaddle v1 that paddle-lite does not support"
