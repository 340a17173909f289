"""Runs that released versions began must go on. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import pytest
from support.command import run_command

import paddle_lite as pl

FOLDER = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("name", ["keyed", "fixed"])
def test_format_1_gives_a_new_run_its_state(name, tmp_path):
    flags = f"--config=configs/{name}.py", f"--init_model_path={name}", f"--save_dir={tmp_path}"
    run_command("train", *flags, "--num_passes=1", cwd=FOLDER)
    old, new = (
        json.loads((path / "manifest.json").read_text()) for path in (FOLDER / name, tmp_path / "pass-00000")
    )
    assert (old["format"], new["format"]) == (1, 2)
    steps = old["position"]["step"] + new["position"]["step"]
    assert {each["step"] for each in new["scalars"].values()} == {steps}


def test_a_format_1_run_that_stopped_early_keeps_its_best_pass(tmp_path):
    """That version deleted the passes after the best, and did not record what the test data was."""
    shutil.copytree(FOLDER / "stopped-early", tmp_path, dirs_exist_ok=True)
    (best,) = (tmp_path / "model").glob("pass-*")
    assert pl.load(tmp_path / "model").checkpoint == best
    run_command("train", "--flagfile=flags.txt", "--resume", cwd=tmp_path)
    assert len(list((tmp_path / "model").glob("pass-*"))) == 2
    assert pl.load(tmp_path / "model").checkpoint == best
