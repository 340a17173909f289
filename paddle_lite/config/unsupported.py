"""What v1 had and paddle-lite lacks, so that a config which uses it is told so."""

NAMES = frozenset(
    """
    lstmemory grumemory simple_lstm bidirectional_lstm simple_gru simple_gru2 bidirectional_gru
    lstmemory_unit lstmemory_group gru_unit gru_group lstm_step_layer gru_step_layer recurrent_layer
    recurrent_group memory StaticInput SubsequenceInput GeneratedInput beam_search get_output_layer eos_layer
    simple_attention context_projection sequence_conv_pool text_conv_pool expand_layer ExpandLevel
    seq_concat_layer seq_reshape_layer crf_layer crf_decoding_layer ctc_layer warp_ctc_layer
    batch_norm_layer img_conv_bn_pool
    img_conv_group small_vgg vgg_16_network maxout_layer spp_layer pad_layer block_expand_layer
    bilinear_interp_layer conv_operator conv_projection conv_shift_layer priorbox_layer rotate_layer
    cross_channel_norm_layer CudnnMaxPooling CudnnAvgPooling
    nce_layer hsigmoid lambda_cost cross_entropy_with_selfnorm smooth_l1_cost huber_regression_cost
    selective_fc_layer tensor_layer interpolation_layer power_layer scaling_layer trans_layer repeat_layer
    slope_intercept_layer sum_to_one_norm_layer linear_comb_layer convex_comb_layer out_prod_layer
    sampling_id_layer multiplex_layer print_layer dotmul_operator layer_math
    pnpair_evaluator chunk_evaluator ctc_error_evaluator value_printer_evaluator gradient_printer_evaluator
    maxid_printer_evaluator maxframe_printer_evaluator seqtext_printer_evaluator
    classification_error_printer_evaluator
    ContextProjection ConvProjection ConvOperator DotMulOperator Image Memory Generator
    RecurrentLayerGroupBegin RecurrentLayerGroupEnd SubModelBegin SubModelEnd Parameter ParameterHook
    ProtoData MultiData
    """.split()  # noqa: SIM905 (a list literal would take a line for each name)
)

LAYER_TYPES = frozenset(
    """
    lstmemory gated_recurrent recurrent lstm_step gru_step mdlstmemory expand seqconcat seqreshape subseq
    crf crf_decoding ctc warp_ctc exconvt batch_norm maxout spp blockexpand
    nce hsigmoid lambda_cost selective_fc tensor interpolation power scaling trans slope_intercept cos_vm
    sum_to_one_norm convex_comb out_prod sampling_id multiplex print prelu data_norm resize
    """.split()  # noqa: SIM905
)


def refusal(what: str) -> str:
    return f"{what} is a part of PaddlePaddle v1 that paddle-lite does not support"
