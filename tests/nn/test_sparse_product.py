import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_lite._kernels import sparse_product
from paddle_lite.nn.cpu import Cpu

SIZES = st.integers(1, 20) | st.integers(1, 700)


def matrix(random, rows, columns, transposed, density=1.0):
    """Inside a frame of NaN, which shows any access beyond it."""
    framed = np.full((rows + 2, columns + 2), np.nan, np.float32, order="F" if transposed else "C")
    inner = framed[1:-1, 1:-1]
    inner[...] = random.standard_normal(inner.shape) * (random.random(inner.shape) < density)
    return inner


@settings(max_examples=150)
@given(SIZES, SIZES, SIZES, st.tuples(*[st.booleans()] * 3), st.sampled_from([0, 0.1, 1]), st.integers(1, 4))
def test_any_shape_and_layout(rows, depth, columns, transposed, density, threads):
    random = np.random.default_rng(0)
    a, b = matrix(random, rows, depth, transposed[0], density), matrix(random, depth, columns, transposed[1])
    out = matrix(random, rows, columns, transposed[2])
    sparse_product.multiply(a, b, out, threads)
    np.testing.assert_allclose(out, a.astype(np.float64) @ b, atol=3e-4)
    assert np.isnan(out.base).sum() == out.base.size - out.size


@pytest.mark.parametrize("densities", [(0.1, 1), (1, 0.1), (0.5, 0.4), (1, 1)])
def test_either_side_may_be_sparse(densities):
    random = np.random.default_rng(0)
    a, b = matrix(random, 150, 131, True, densities[0]), matrix(random, 131, 333, False, densities[1])
    result = Cpu(2).product(a, b)
    assert result.flags.c_contiguous
    np.testing.assert_allclose(result, a.astype(np.float64) @ b, atol=1e-4)
    assert sparse_product.density(a) == pytest.approx(densities[0], abs=0.1)


def test_nan_is_not_taken_for_zero():
    a = np.zeros((200, 200), np.float32)
    a[7, 131] = np.nan
    assert np.isnan(Cpu(1).product(a, np.ones_like(a))).sum(axis=1).tolist() == [0] * 7 + [200] + [0] * 192
