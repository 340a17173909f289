"""Whatever is missing is named in one line, and nothing falls back to the CPU."""

import os
import subprocess
import sys
from unittest.mock import Mock

import pytest

import paddle_lite as pl

PROGRAM = """
import paddle_lite as pl
try:
    pl.SparseTable(1, 1, pl.Adam(), device="cuda")
except pl.PaddleLiteError as error:
    print(error)
"""


def refusal(folder, without):
    """Cython is always hidden, because only the build may need it."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({['cython', 'Cython', *without]}))"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.check_output([sys.executable, "-c", hide + PROGRAM], cwd=folder, env=environment)
    (line,) = printed.decode().splitlines()
    return line


def test_without_cupy(tmp_path):
    assert refusal(tmp_path, ["cupy"]).startswith("a GPU needs CuPy, which is not installed; pip install")


def test_without_a_card(tmp_path):
    pytest.importorskip("cupy")
    assert refusal(tmp_path, []).startswith("no NVIDIA card with a working driver was found (cudaError")


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:2", "there is no card 2: 2 can be seen"), ("cuda:1", "cannot find NVRTC")]
)
def test_without_that_card_or_the_compiler(device, message, monkeypatch):
    cupy = Mock()
    cupy.cuda.runtime.getDeviceCount.return_value = 2
    cupy.cuda.nvrtc.getVersion.side_effect = RuntimeError
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(pl.PaddleLiteError, match=message):
        pl.SparseTable(1, 1, pl.Adam(), device=device)


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", 0, None])
def test_unknown_device(name):
    with pytest.raises(pl.PaddleLiteError, match="device must be 'cpu', 'cuda' or 'cuda:N'"):
        pl.SparseTable(1, 1, pl.Adam(), device=name)
