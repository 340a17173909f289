"""Checks an installed, repaired wheel on Linux: it trains, and runs threads on its own copy of OpenMP.

With --beside-torch, it checks instead that it shares a process with PyTorch, whichever is imported first.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

THREADED_STEP = """
import os
import numpy as np
import paddle_lite as pl
from threadpoolctl import threadpool_info

table = pl.SparseTable(100_000, 64, pl.Adam(), threads=1)
ids, gradient = np.arange(100_000), np.ones((100_000, 64), np.float32)
table.update(ids, gradient)
threads_before = len(os.listdir("/proc/self/task"))
threaded = pl.SparseTable(100_000, 64, pl.Adam(), threads=3)
threaded.update(ids, gradient)
assert len(os.listdir("/proc/self/task")) == threads_before + 2
assert np.array_equal(threaded.to_numpy(), table.to_numpy())
(openmp,) = (pool for pool in threadpool_info() if pool["user_api"] == "openmp")
assert "/paddle_lite.libs/libgomp-" in openmp["filepath"], openmp
"""
BESIDE_TORCH = """
import torch
import paddle_lite as pl
from paddle_lite.torch import EmbeddingBag

torch.manual_seed(0)
torch.set_num_threads(2)
bag = EmbeddingBag(10_000, 64, pl.Adam(learning_rate=0.01), mode="sum", threads=2)
model = torch.nn.Sequential(bag, torch.nn.Tanh(), torch.nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
ids, targets, losses = torch.randint(10_000, (2048, 8)), torch.randn(2048, 1), []
for _ in range(20):
    optimizer.zero_grad()
    loss = (model(ids) - targets).square().mean()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
assert losses[-1] < losses[0] / 2, losses
print(losses)
"""


def run(*command: str | Path, **variables: str) -> str:
    """Returns all that it printed."""
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    result = subprocess.run(
        command, env=inherited | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def check_training() -> None:
    command = Path(sysconfig.get_path("scripts"), "paddle-lite")
    log = run(
        command,
        "train",
        "--config=sparse_mlp",
        "--config_args=features=20000,hidden=16,batch_size=2048,learning_rate=0.01",
        "--num_passes=1",
    )
    assert float(re.findall(r"Test samples.* auc=([\d.]+)", log)[-1]) > 0.8, log
    Path("rows").write_text("1 3:1 7:1\n0 5:1\n")
    scores = run(command, "predict", "--model=output/model", "--data=rows").split()
    assert len(scores) == 2 and all(0 < float(score) < 1 for score in scores), scores


def check_threads() -> None:
    settings = run(sys.executable, "-c", THREADED_STEP, OMP_DISPLAY_ENV="verbose")
    assert re.findall(r"GOMP_SPINCOUNT = '(\d+)'", settings) == ["5000"], settings


def check_beside_torch() -> None:
    first_imports = ("import torch", "import paddle_lite._kernels.tables")
    losses = [run(sys.executable, "-c", first + BESIDE_TORCH) for first in first_imports]
    assert losses[0] == losses[1], losses


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if sys.argv[1:] == ["--beside-torch"]:
            check_beside_torch()
        else:
            check_training()
            check_threads()
    print("The wheel works.")
