"""The recipe in docs/contributing/optimizers.md works, and a rule that is left unfinished is refused."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import paddle_lite as pl
from paddle_lite import _kernels

ROOT = Path(__file__).parents[2]

# The tables' module alone is built, for the baseline and without optimisation.
BUILD = """
import sys
import setup, setuptools
builds = {each.name.split(".")[-2]: each for each in setup.kernel_extensions(setup.KERNELS / "tables.pyx")}
tables = builds[sys.argv[1]]
tables.extra_compile_args.append("-O0")
arguments = ["-q", "build_ext", "--build-lib=.", "--force"]
setuptools.setup(script_args=arguments, packages=[], ext_modules=[tables])
"""
CONFIG = """
from paddle_lite.config import *
settings(batch_size=4, learning_method=TorchRMSPropOptimizer(rho=0.5))
scores = fc_layer(data_layer("x", 3), 2, act=SoftmaxActivation())
outputs(classification_cost(scores, data_layer("label", 2)))
"""
FURTHER_TESTS = """
import pytest
import paddle_lite as pl
from paddle_lite.config.load import load_config

def test_torch_rmsprop_in_a_config():
    optimizer = load_config("config.py", {}).job.parameters[0].optimizer
    assert (type(optimizer), optimizer.rho) == (pl.TorchRMSProp, 0.5)

def test_torch_rmsprop_with_a_name_but_no_branch():
    class Unfinished(pl.TorchRMSProp):
        rule = "unfinished"

    with pytest.raises(NotImplementedError, match="'unfinished' has no branch"):
        pl.SparseTable(1, 1, Unfinished())
"""


def follow_recipe(project):
    """Applies the page's diffs, and returns the paths that they change."""
    page = (ROOT / "docs/contributing/optimizers.md").read_text()
    diffs = re.findall(r"^```diff\n--- (\S+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    for path, diff in diffs:
        for hunk in diff.split("@@\n"):
            lines = hunk.splitlines(keepends=True)
            before, after = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
            replace_once(project / path, before, after)
    return [path for path, _ in diffs]


def replace_once(path, before, after):
    text = path.read_text()
    assert text.count(before) == 1, f"{path.name} does not hold exactly one {before!r}"
    path.write_text(text.replace(before, after))


def python(project, *arguments):
    environment = os.environ | {"PYTHONPATH": str(project), "PADDLE_LITE_SIMD": _kernels.INSTRUCTION_SET}
    environment["PADDLE_LITE_WHOLE_GRIDS"] = "1"
    done = subprocess.run(
        [sys.executable, *arguments], cwd=project, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_recipe(tmp_path):
    for folder in ("_kernels", "paddle_lite", "tests/support", "tests/tables"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "tests/conftest.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    changed = follow_recipe(tmp_path)
    assert len([path for path in changed if not path.startswith("tests/")]) == 4
    replace_once(tmp_path / "_kernels/portable/rules.pxi", "RuleKind:\n", "RuleKind:\n    UNFINISHED\n")

    package = shutil.copytree(_kernels.__path__[0], tmp_path / "paddle_lite/_kernels")  # the other modules
    shutil.copytree(tmp_path / "_kernels/portable", package / "portable", dirs_exist_ok=True)
    python(tmp_path, "-c", BUILD, _kernels.INSTRUCTION_SET)

    (tmp_path / "config.py").write_text(CONFIG)
    (tmp_path / "tests/test_further.py").write_text(FURTHER_TESTS)
    wanted = "covers_every_rule or torch_rmsprop and (further or exact_gaps or sweeps)"
    files = ["tables/test_dense_result.py", "test_further.py"]
    printed = python(tmp_path, "-m", "pytest", "-v", "-k", wanted, *(f"tests/{name}" for name in files))
    for test in (
        "covers_every_rule",
        "in_a_config",
        "no_branch",
        "exact_gaps",
        "sweeps",
        r"exact_gaps\[cuda",
    ):
        assert re.search(f"{test}.* PASSED", printed), printed


def test_a_rule_that_the_kernels_lack_is_refused():
    class Lion(pl.Momentum):
        rule = "lion"

    with pytest.raises(NotImplementedError, match="'lion' has no branch"):
        pl.SparseTable(1, 1, Lion())
