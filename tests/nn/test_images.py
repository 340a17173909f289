"""Image layers against torch in float64: its values, and finite differences or its own gradients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.networks import Model

from paddle_lite.job import LayerInput
from paddle_lite.nn.cpu import Cpu
from paddle_lite.nn.windows import Windows

torch = pytest.importorskip("torch")
functional = torch.nn.functional
DENSITIES = st.sampled_from([1, 0.02])  # of the outputs' gradient, whose zeros may be skipped


def as_images(values, shape):
    return torch.tensor(values, dtype=torch.float64).reshape(-1, *shape)


def as_rows(images):
    return images.detach().flatten(1).numpy()


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@st.composite
def geometries(draw, channels):
    window = draw(pairs(1, 5))
    padding = [draw(st.integers(0, side // 2)) for side in window]
    sides = [
        draw(st.integers(max(1, side - 2 * margin), 26)) for side, margin in zip(window, padding, strict=True)
    ]
    return {"image": [channels, *sides], "window": window, "stride": draw(pairs(1, 3)), "padding": padding}


def check_convolution(options, count, filters, groups, threads, density=1):
    random, device, windows = np.random.default_rng(0), Cpu(threads), Windows.of(options)
    x = random.standard_normal((count, np.prod(options["image"])), np.float32)
    shape = (windows.channels // groups, *options["window"])
    weight = random.standard_normal((filters, np.prod(shape) + 3), np.float32)[:, :-3]
    images, kernels = (
        as_images(x, options["image"]).requires_grad_(),
        as_images(weight, shape).requires_grad_(),
    )
    expected = functional.conv2d(images, kernels, None, options["stride"], options["padding"], groups=groups)
    d = random.standard_normal(as_rows(expected).shape, np.float32)
    d *= random.random(d.shape) < density
    expected.backward(as_images(d, expected.shape[1:]))
    d_x, d_weight = device.convolve_backward(d, x, weight, windows, True, True)
    for found, wanted in [
        (device.convolve(x, weight, windows), expected),
        (d_x, images.grad),
        (d_weight, kernels.grad),
    ]:
        np.testing.assert_allclose(found, as_rows(wanted), atol=1e-5 * (1 + np.abs(as_rows(wanted)).max()))
    np.testing.assert_equal(device.convolve_backward(d, x, weight, windows, True, False), (d_x, None))
    np.testing.assert_equal(device.convolve_backward(d, x, weight, windows, False, True), (None, d_weight))


@given(geometries(channels=6), st.integers(1, 5), st.sampled_from([1, 2, 6]), st.integers(1, 3), DENSITIES)
def test_convolution_of_any_shape(options, count, groups, threads, density):
    check_convolution(options, count, 6, groups, threads, density)


@pytest.mark.parametrize(
    ("count", "image"), [(3, [16, 45, 43]), (23, [20, 8, 10])], ids=["bands", "several images"]
)
@pytest.mark.parametrize("density", [1, 0.25])
def test_convolution_in_many_pieces(count, image, density):
    check_convolution(
        {"image": image, "window": [5, 5], "stride": [1, 1], "padding": [1, 2]}, count, 10, 2, 2, density
    )


@pytest.mark.parametrize("bias_size", [4, 4 * 3 * 5], ids=["shared", "unshared"])
@pytest.mark.usefixtures("each_device")
def test_convolution_layer(bias_size):
    model, options = Model(), {"image": [2, 5, 4], "window": [3, 2], "stride": [2, 1], "padding": [1, 1]}
    model.free("x", model.random.normal(size=(2, 40)))
    source, bias = LayerInput("x", model.weight("w", 4, 6)), model.weight("b", 1, bias_size)
    model.layer("conv", "conv", 60, source, bias=bias, activation="tanh", options=options)

    def reference(w):
        y = functional.conv2d(
            as_images(w["x"], (2, 5, 4)), as_images(w["w"], (1, 3, 2)), None, (2, 1), 1, groups=2
        )
        return np.tanh(as_rows(y) + w["b"].repeat(60 // bias_size))

    model.check(reference)


def pooled(values, options):
    """The output, and the input's gradient under a fixed mixture of the outputs."""
    windows, model = Windows.of(options), Model()
    size = windows.channels * windows.out_height * windows.out_width
    model.free("x", values)
    model.layer("pool", "pool", size, "x", options=options)
    model.layer("fc", "fc", 1, LayerInput("pool", model.weight("mixture", size, 1)))
    model.layer("cost", "sum_cost", 1, "fc")
    run = model.run(threads=2)
    return run.values("pool"), model.gradients(run)["x"], model.weights["mixture"][:, 0]


HALVING = st.builds(
    lambda sides: {
        "image": [3, 2 * sides[0], 2 * sides[1]],
        "window": [2, 2],
        "stride": [2, 2],
        "padding": [0, 0],
    },
    pairs(1, 21),
)


@pytest.mark.parametrize(
    "kind",
    [
        {"pool": "max", "ties": "first"},
        {"pool": "average", "divisor": "padded"},
        {"pool": "average", "divisor": "window"},
    ],
)
@given(options=geometries(channels=3) | HALVING, rounding=st.sampled_from(["floor", "ceil"]))
def test_pooling_of_any_shape(kind, options, rounding):
    x = np.random.default_rng(0).integers(-9, 3, (2, np.prod(options["image"]))).astype(float)  # with ties
    options = options | kind | {"rounding": rounding}
    y, d_x, mixture = pooled(x, options)
    images, windows = as_images(x, options["image"]).requires_grad_(), Windows.of(options)
    arguments = images, options["window"], options["stride"], options["padding"]
    if kind["pool"] == "max":
        expected = functional.max_pool2d(*arguments, ceil_mode=rounding == "ceil")
    else:
        divisor = windows.window_height * windows.window_width if kind["divisor"] == "window" else None
        expected = functional.avg_pool2d(*arguments, rounding == "ceil", divisor_override=divisor)
    # torch leaves out a last window that holds no pixel; v1 keeps its place.
    missing = (0, windows.out_width - expected.shape[3], 0, windows.out_height - expected.shape[2])
    expected = functional.pad(expected, missing)
    (expected.flatten(1) @ torch.tensor(mixture, dtype=torch.float64)).sum().backward()
    np.testing.assert_allclose(y, as_rows(expected), atol=1e-5)
    np.testing.assert_allclose(d_x, as_rows(images.grad), atol=1e-5)


@pytest.mark.parametrize(("ties", "shares"), [("first", [0, 1, 0, 0]), ("all", [0, 1, 1, 0])])
@pytest.mark.usefixtures("each_device")
def test_tied_maxima(ties, shares):
    options = {"image": [1, 2, 2], "window": [2, 2], "stride": [2, 2], "padding": [0, 0]}
    y, d_x, mixture = pooled([[1, 5, 5, 2]], options | {"pool": "max", "ties": ties})
    assert (y.tolist(), d_x.tolist()) == ([[5]], [(mixture * shares).tolist()])


@pytest.mark.parametrize("stride", [1, 2])
def test_a_maximum_keeps_nan(stride):
    windows = Windows.of({"image": [1, 2, 2], "window": [2, 2], "stride": [stride] * 2, "padding": [0, 0]})
    images = np.where(np.eye(4), np.nan, 1).astype(np.float32)
    assert np.isnan(Cpu(1).pool_images(images, windows, "first_max")[0]).all()


@pytest.mark.parametrize("span", [1, 3, 4, 11])
@pytest.mark.usefixtures("each_device")
def test_response_normalisation(span):
    model = Model()
    model.free("x", model.random.normal(size=(2, 30)))
    options = {"image": [5, 2, 3], "span": span, "scale": 0.7, "power": 0.75, "offset": 2.0}
    model.layer("norm", "norm", 30, "x", options=options)

    def reference(w):
        # An even span reaches further up the channels in v1, and further down in torch.
        return as_rows(
            functional.local_response_norm(as_images(w["x"], (5, 2, 3)).flip(1), span, 0.7, 0.75, 2).flip(1)
        )

    model.check(reference)
