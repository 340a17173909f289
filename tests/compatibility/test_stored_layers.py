"""Format 1 gave some layers their parameters through repeated inputs. Never regenerate these files.

The released version saved each model after three batches. Beside it lie the lines that `predict` wrote for it
then, after resuming for three more, and after a new run of three that began from it.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command

from paddle_lite.checkpoint.manifest import read_manifest
from paddle_lite.config.load import load_config

FOLDER = Path(__file__).parent / "format-1-layers"
MODELS = {
    "norm": ("norm.py", "rows.csv"),
    "rbm": ("rbm.py", "rows.csv"),
    "recurrent": ("recurrent.py", "words.txt"),
    "singa": ("singa.conf", "train-images-idx3-ubyte"),
}
pytestmark = pytest.mark.parametrize("name", MODELS)


def check_predictions(name, model, stage):
    config, data = MODELS[name]
    provider = [f"--config={config}"] if name == "recurrent" else []
    printed = run_command("predict", f"--model={model}", f"--data={data}", "--header", *provider, cwd=FOLDER)
    found, wanted = printed.stdout.splitlines(), (FOLDER / f"{name}-{stage}.txt").read_text().splitlines()
    assert found[0] == wanted[0]
    np.testing.assert_allclose(*(np.loadtxt(each[1:], delimiter=",") for each in (found, wanted)), atol=1e-5)


def test_it_scores_and_resumes(name, tmp_path):
    check_predictions(name, name, "saved")
    config, data = MODELS[name]
    if name == "singa":
        longer = (FOLDER / config).read_text().replace("train_steps: 3", "train_steps: 6")
        (config := tmp_path / "longer.conf").write_text(longer)
    shutil.copytree(FOLDER / name, tmp_path / "pass-00000")
    flags = f"--config={config}", f"--train_data={data}", f"--save_dir={tmp_path}"
    assert "Loading parameters from" in run_command("train", *flags, "--resume", cwd=FOLDER).stderr
    check_predictions(name, tmp_path, "finished")


def test_a_new_run_begins_from_it(name, tmp_path):
    """That version took the weights alone, as --reset_optimizer does."""
    config, data = MODELS[name]
    flags = f"--config={config}", f"--train_data={data}", f"--save_dir={tmp_path}", "--num_passes=1"
    run_command("train", *flags, f"--init_model_path={name}", "--reset_optimizer", cwd=FOLDER)
    check_predictions(name, tmp_path, "warm")


def test_its_layers_become_those_that_its_config_now_gives(name, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)  # loading a config changes the path, and this restores it
    config, data = MODELS[name]
    job = load_config(str(FOLDER / config), {}, train_data=[str(FOLDER / data)]).job
    assert read_manifest(FOLDER / name).setup.job.layers == job.layers
