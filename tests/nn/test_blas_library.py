import subprocess
import sys

PROGRAM = """
import numpy as np
from paddle_lite._kernels import blas_library
blas_library.sgemm_address = blas_library.scipy_sgemm_address
from paddle_lite.nn.cpu import Cpu
from paddle_lite.nn.windows import Windows
images, weight = np.random.default_rng(0).random((2, 36, 36), np.float32)
whole_image = Windows(1, 6, 6, 6, 6, 1, 1, 0, 0, 1, 1)
np.testing.assert_allclose(Cpu(2).convolve(images, weight, whole_image), images @ weight.T, rtol=1e-5)
"""


def test_scipy_serves_where_numpy_bundles_no_blas(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, cwd=tmp_path)
