import numpy as np
import pytest

from paddle_lite.nn.cpu import Cpu


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("density", [0, 0.1, 0.9])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("columns", [256, 333])
def test_product_of_any_density(columns, transposed, density, threads):
    random = np.random.default_rng(0)
    a = random.standard_normal((150, 131), np.float32) * (random.random((150, 131)) < density)
    a = a.T if transposed else a
    b = random.standard_normal((a.shape[1], 1000), np.float32)[:, :columns]
    np.testing.assert_allclose(Cpu(threads).product(a, b), a.astype(np.float64) @ b, atol=1e-4)
