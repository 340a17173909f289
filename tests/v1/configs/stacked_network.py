from paddle.trainer_config_helpers import *


def stacked_lstms(words, depth, error_clip):
    bias = ParamAttr(initial_std=0.0, l2_rate=0.0)
    weights = [ParamAttr(learning_rate=0.5), ParamAttr(initial_std=0.0, learning_rate=1.0)]
    extra = ExtraLayerAttribute(drop_rate=0.1, error_clipping_threshold=error_clip)
    pair = [embedding_layer(input=words, size=8)]
    for level in xrange(depth):
        gates = fc_layer(pair, 32, LinearActivation(), param_attr=weights[: len(pair)], bias_attr=bias)
        memory = lstmemory(gates, reverse=level == 1, act=ReluActivation(), bias_attr=bias, layer_attr=extra)
        pair = [gates, memory]
    pooled = [pooling_layer(input=each, pooling_type=MaxPooling()) for each in pair]
    return fc_layer(input=pooled, size=2, act=SoftmaxActivation(), bias_attr=bias, param_attr=weights)
