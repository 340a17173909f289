"""Checkpoints that released versions wrote must keep opening. Never regenerate these files.

Each was saved in the middle of its second pass. Beside it lie its predictions, and those after that pass.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command

FOLDER = Path(__file__).parent / "format-1"
MODELS = [("keyed", "clicks.csv"), ("fixed", "clicks.libsvm")]


def check_predictions(model, data, expected):
    printed = run_command("predict", f"--model={model}", f"--data={data}", cwd=FOLDER).stdout
    np.testing.assert_allclose(np.array(printed.split(), float), np.loadtxt(FOLDER / expected), atol=1e-4)


@pytest.mark.parametrize(("name", "data"), MODELS)
def test_format_1_predicts_and_resumes(name, data, tmp_path):
    check_predictions(name, data, f"{name}-saved.txt")
    shutil.copytree(FOLDER / name, tmp_path / "pass-00001-001")
    flags = f"--config=configs/{name}.py", f"--save_dir={tmp_path}", "--num_passes=2", "--resume"
    log = run_command("train", *flags, cwd=FOLDER).stderr
    assert "Loading parameters from" in log
    assert "data differs" not in log
    check_predictions(tmp_path, data, f"{name}-finished.txt")
