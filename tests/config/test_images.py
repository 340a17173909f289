import pytest

from paddle_lite.job import Init


def shapes(job):
    return {each.name: (each.rows, each.width) for each in job.parameters}


def test_lenet(load):
    job = load("""
        first = simple_img_conv_pool(data_layer("image", 784), 5, 20, 2, num_channel=1, pool_stride=2)
        between = dropout_layer(img_cmrnorm_layer(first, 3), 0.1)
        outputs(simple_img_conv_pool(between, 5, 50, 2, pool_stride=2))
    """).job
    assert [(layer.name, layer.size, layer.activation) for layer in job.layers[1:]] == [
        ("__conv_pool_0___conv", 20 * 24 * 24, "relu"),
        ("__conv_pool_0___pool", 20 * 12 * 12, "linear"),
        ("__crmnorm_0__", 20 * 12 * 12, "linear"),
        ("__dropout_0__", 20 * 12 * 12, "linear"),
        ("__conv_pool_1___conv", 50 * 8 * 8, "relu"),
        ("__conv_pool_1___pool", 50 * 4 * 4, "linear"),
    ]
    assert list(shapes(job).values()) == [(20, 25), (1, 20), (50, 500), (1, 50)]
    assert job.parameters[2].init == Init("normal", 0, pytest.approx((2 / 500) ** 0.5))


def test_the_dialects_agree_on_rectangles_groups_and_unshared_biases(load):
    image = 'data_layer("image", 4 * 9 * 12, height=9, width=12)\n'
    helpers = load(
        image
        + """
conv = img_conv_layer("image", (3, 2), 6, "c", groups=2, stride=2, stride_y=1, padding=(1, 0),
                      shared_biases=False)
pool = img_pool_layer(conv, 3, "p", pool_type=AvgPooling(), stride=2)
outputs(img_cmrnorm_layer(pool, 5, name="n"))
"""
    ).job
    low_level = load(
        image
        + """
conv = Conv(3, 4, filter_size_y=2, padding=1, padding_y=0, stride=2, stride_y=1, groups=2)
Layer("c", "exconv", inputs=Input("image", conv=conv), num_filters=6, active_type="relu")
Layer("p", "pool", inputs=Input("c", pool=Pool("avg-projection", 6, 3, stride=2)))
Layer("n", "norm", inputs=Input("p", norm=Norm("cmrnorm-projection", 6, 5, 0.0128, 0.75)))
Outputs("n")
"""
    ).job
    assert helpers.layers == low_level.layers
    assert shapes(helpers) == shapes(low_level) == {"_c.w0": (6, 2 * 2 * 3), "_c.wbias": (1, 6 * 8 * 6)}
    assert helpers.layers[-1].options["image"] == [6, 4, 3]


@pytest.mark.parametrize(("ceil_mode", "side"), [(True, 5), (False, 4)])
def test_pooling_rounds_up_by_default(load, ceil_mode, side):
    job = load(f"outputs(img_pool_layer(x, 3, num_channels=1, stride=2, ceil_mode={ceil_mode}))").job
    assert job.layers[-1].size == side * side


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("img_conv_layer(x, 3, 4)", "give num_channels"),
        ("img_conv_layer(x, 3, 4, num_channels=2)", "not 2 square channel(s)"),
        ("img_conv_layer(x, 11, 4, num_channels=1)", "11 x 11 does not fit in an image of 10 x 10"),
        ("img_conv_layer(x, 3, 3, num_channels=4, groups=2)", "2 groups must divide"),
        ("img_conv_layer(x, 3, 4, num_channels=1, stride=0)", "the stride must be a whole number"),
        ("img_pool_layer(x, 2, num_channels=1, pool_type=SumPooling())", "MaxPooling() or AvgPooling()"),
        ("img_pool_layer(data_layer('i', 12, 2, 3), 2, num_channels=3)", "has 2 channel(s), not 3"),
        ("data_layer('i', 12, 5, 2)", "not a whole number of channels of 5 x 2"),
        ("Layer('c', 'conv', inputs='x', num_filters=2)", "Input(..., conv=Conv(...))"),
        ("Layer('f', 'fc', inputs=Input('x', conv=Conv(3, 1)), size=2)", "take no conv, pool, norm or"),
    ],
)
def test_mistakes(refusal, line, message):
    assert message in refusal(line)
