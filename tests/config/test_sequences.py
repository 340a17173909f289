"""Recurrent layers, contexts and batch norm have v1's names, shapes and starting values."""

import pytest

from paddle_lite.job import Init
from paddle_lite.optim import Momentum


def shapes(job):
    return {each.name: (each.rows, each.width) for each in job.parameters}


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ("lstmemory(x)", {"___lstmemory_0__.w0": (25, 100), "___lstmemory_0__.wbias": (1, 175)}),
        ("grumemory(data_layer('z', 6), bias_attr=False)", {"___gru_0__.w0": (2, 6)}),
        (
            "simple_lstm(x, 2)",
            {
                "_lstm_transform___lstm_0__.w0": (100, 8),
                "___lstm_0__.w0": (2, 8),
                "___lstm_0__.wbias": (1, 14),
            },
        ),
        (
            "simple_gru(x, 2, 'g')",
            {
                "_g_transform.w0": (100, 6),
                "_g@g_recurrent_group.w0": (2, 6),
                "_g@g_recurrent_group.wbias": (1, 6),
            },
        ),
        ("simple_gru2(x, 2, 'g')", {"_g_transform.w0": (100, 6), "_g.w0": (2, 6), "_g.wbias": (1, 6)}),
        (
            "bidirectional_gru(x, 2, 'g', fwd_gru_bias_attr=False, bwd_gru_bias_attr=False)",
            {
                "_g_fw_transform.w0": (100, 6),
                "_g_fw.w0": (2, 6),
                "_g_bw_transform.w0": (100, 6),
                "_g_bw.w0": (2, 6),
            },
        ),
        ("text_conv_pool(x, 3, 5, 't')", {"_t_conv_fc.w0": (300, 5), "_t_conv_fc.wbias": (1, 5)}),
        ("mixed_layer(input=context_projection(x, 4), name='m')", {"_m.w0": (3, 100)}),
        ("mixed_layer(input=context_projection(x, 2, 3), name='m')", {"_m.w0": (4, 100)}),
        (
            "batch_norm_layer(x, name='n', num_channels=4)",
            dict.fromkeys(["_n.w0", "_n.w1", "_n.w2", "_n.wbias"], (1, 4)),
        ),
    ],
)
def test_parameters(load, network, expected):
    assert shapes(load(f"outputs({network})").job) == expected


def test_a_bidirectional_lstm_joins_the_step_that_each_direction_ran_last(load):
    job = load("outputs(bidirectional_lstm(x, 3, 'b', bwd_state_act=ReluActivation()))").job
    layers = {layer.name: layer for layer in job.layers}
    ends = [layers[source.layer] for source in layers["b"].inputs]
    assert [(end.type, end.inputs[0].layer) for end in ends] == [
        ("seqlastins", "b_fw"),
        ("seqfirstins", "b_bw"),
    ]
    usual = {"reverse": False, "activation": "tanh", "gate_activation": "sigmoid", "state_activation": "tanh"}
    assert layers["b_fw"].options == usual
    assert layers["b_bw"].options == usual | {"reverse": True, "state_activation": "relu"}
    assert (layers["b_fw"].activation, layers["b_fw"].bias) == ("linear", None)


def test_the_low_level_lstm_squashes_its_state_with_a_sigmoid(load):
    options = load("outputs(Layer('l', 'lstmemory', inputs='x'))").job.layers[-1].options
    assert (options["activation"], options["state_activation"]) == ("linear", "sigmoid")


def test_moving_statistics_take_nothing_from_the_settings(load):
    job = load("""
        settings(8, 0.5, 1, 1, learning_method=AdamOptimizer(), regularization=L2Regularization(1),
                 model_average=ModelAverage(0.5), gradient_clipping_threshold=1)
        default_initial_mean(3)
        outputs(batch_norm_layer(x, moving_average_fraction=0.75))
    """).job
    scale, mean, variance, _ = job.parameters
    assert (scale.init, scale.optimizer.rule) == (Init(mean=1), "adam")
    for statistic in (mean, variance):
        assert (statistic.init, statistic.optimizer) == (Init(), Momentum(learning_rate=0.25))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("grumemory(x)", "'x' has size 100, but must have 3 times the layer's"),
        ("lstmemory(x, size=7)", "size is 7, but its inputs make it 25"),
        ("lstmemory(x, act=SoftmaxActivation())", "are linear, sigmoid, tanh, relu, not 'softmax'"),
        ("bidirectional_lstm(x, 2, fwd_atc=None)", "did you mean 'fwd_act'"),
        ("batch_norm_layer(x, num_channels=3)", "100 values of 'x' are not 3 channel(s)"),
        ("batch_norm_layer(x, moving_average_fraction=2)", "must be from 0 to 1"),
        ("img_conv_group(x, [2, 2], 2, 1, conv_padding=[1])", "2 convolutions, but conv_padding lists 1"),
        ("context_projection(x, 10**9, 0)", "at most 10000 steps"),
    ],
)
def test_mistakes(refusal, line, message):
    assert message in refusal(line)
