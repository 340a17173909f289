import numpy as np
import pytest

from paddle_lite.nn.cpu import Cpu


def strided(random, rows, width, transposed):
    if transposed:
        return strided(random, width, rows, False).T
    return random.standard_normal((rows, width + 5), np.float32)[:, :width]


@pytest.mark.parametrize(
    "shape", [(203, 150, 161), (9, 700, 701), (1, 2100, 2050), (2050, 2100, 1), (2100, 1, 2050)]
)
@pytest.mark.parametrize("transposed", [(False, False), (True, False), (False, True), (True, True)])
def test_large_products(shape, transposed):
    random, (rows, depth, columns) = np.random.default_rng(0), shape
    a, b = strided(random, rows, depth, transposed[0]), strided(random, depth, columns, transposed[1])
    result = Cpu(3).product(a, b)
    assert result.flags.c_contiguous
    assert abs(result - a.astype(np.float64) @ b).max() < 1e-3
    assert result.tobytes() == Cpu(3).product(a, b).tobytes()


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("shape", [(789, 128), (50001, 2), (3, 40000)])
def test_bias_activation_and_column_sums_over_threads(threads, shape):
    random = np.random.default_rng(0)
    x, d = random.standard_normal((2, *shape), np.float32)
    bias = random.standard_normal((1, shape[1]), np.float32)
    y = np.tanh(x.astype(np.float64) + bias)
    d_x = d * (1 - y * y)
    Cpu(threads).activate(x, bias, "tanh")
    sums = Cpu(threads).activate_backward(d, x, "tanh", True)
    np.testing.assert_allclose(x, y, atol=1e-6)
    np.testing.assert_allclose(d, d_x, atol=2e-6)
    np.testing.assert_allclose(sums, d_x.sum(axis=0, keepdims=True), atol=2e-3)


@pytest.mark.parametrize("rows", [0, 1, 1001])
def test_joining_and_splitting_columns(rows):
    widths = [1, 16, 37, 8]
    parts = [np.random.default_rng(width).random((rows, width), np.float32) for width in widths]
    whole = Cpu(3).join_columns(parts)
    np.testing.assert_array_equal(whole, np.hstack(parts))
    np.testing.assert_equal(Cpu(3).split_columns(whole, widths), parts)


def test_denormals_are_flushed_only_while_computing():
    small = np.full(8, 1e-30, np.float32)
    with Cpu(1).computing():
        flushed = small * np.float32(1e-10)
    assert not flushed.any()
    assert (small * np.float32(1e-10)).all()


def test_bias_gradients_do_not_depend_on_the_thread_count():
    d = np.random.default_rng(0).standard_normal((3001, 130), np.float32)
    sums = {Cpu(threads).activate_backward(d, d, "linear", True).tobytes() for threads in (1, 2, 3, 7)}
    assert len(sums) == 1
