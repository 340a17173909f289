"""A row of a product depends on no other row."""

import numpy as np
import pytest

from paddle_lite.nn.cpu import Cpu


@pytest.mark.parametrize("columns", [1, 5, 19, 64, 200])
@pytest.mark.parametrize("zeros", [0.1, 0.9])
def test_a_row_has_the_same_bits_alone_and_zero_times_infinity_is_nan(columns, zeros):
    rng = np.random.default_rng(0)
    a, b = rng.random((301, 130), np.float32), rng.random((130, columns), np.float32)
    a[rng.random(a.shape) < zeros], b[rng.random(b.shape) > zeros] = 0, 0
    a[7, 70], b[70, 0] = np.inf, 0
    a[9, 129], b[129, -1] = 0, np.inf if columns > 1 else 0
    whole = Cpu(2).product(a, b)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(whole, (a[:, :, None].astype(np.float64) * b).sum(axis=1), rtol=1e-5)
    np.testing.assert_array_equal(np.vstack([Cpu(1).product(row[None], b) for row in a]), whole)
