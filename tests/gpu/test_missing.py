"""Whatever is missing is named in one line, and nothing falls back to the CPU."""

import os
import subprocess
import sys
from unittest.mock import Mock

import pytest
from support.command import COMMAND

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


def test_without_a_gpu(tmp_path):
    pytest.importorskip("cupy")
    assert refusal(tmp_path, []).startswith("no NVIDIA GPU with a working driver was found (cudaError")


def test_training_does_not_fall_back(tmp_path):
    command = [COMMAND, "train", "--config=sparse_mlp", "--use_gpu=1"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "no NVIDIA GPU" in line or "needs CuPy" in line
    assert not any(tmp_path.iterdir())


def test_gpu_id_chooses_the_gpu(monkeypatch):
    cupy = Mock()
    cupy.cuda.runtime.getDeviceCount.return_value = 2
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(pl.PaddleLiteError, match="there is no GPU 3"):
        pl.train("sparse_mlp", use_gpu=True, gpu_id=3)


def test_embedding_bag_refuses_a_gpu():
    adapter = pytest.importorskip("paddle_lite.torch")
    with pytest.raises(pl.PaddleLiteError, match="EmbeddingBag cannot have device='cuda'"):
        adapter.EmbeddingBag(3, 2, pl.Adam(), device="cuda")


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:2", "there is no GPU 2: 2 can be seen"), ("cuda:1", "cannot find NVRTC")]
)
def test_without_that_gpu_or_the_compiler(device, message, monkeypatch):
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


@pytest.mark.cuda
def test_without_cublas(monkeypatch):
    from cuda.pathfinder import DynamicLibNotFoundError

    monkeypatch.setattr("cupy.cuda.device.get_cublas_handle", Mock(side_effect=DynamicLibNotFoundError))
    with pytest.raises(pl.PaddleLiteError, match=r"cannot find cuBLAS.*\[ctk\]"):
        pl.train("sparse_mlp", use_gpu=True, save_dir=None)
