import subprocess
import sys

PROGRAM = """
import numpy as np
from paddle_lite._kernels import blas_library
blas_library.sgemm_address = blas_library.scipy_sgemm_address
from paddle_lite._kernels import blas
a, b = np.random.default_rng(0).random((2, 40, 30), np.float32)
np.testing.assert_allclose(blas.product(a, b.T, 2), a @ b.T, rtol=1e-5)
"""


def test_scipy_serves_where_numpy_bundles_no_blas(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, cwd=tmp_path)
