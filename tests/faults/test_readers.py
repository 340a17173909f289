"""A healthy checkpoint is never called damaged, whatever happens to its folder."""

import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command
from support.two_tables import job_flags, write_data

import paddle_lite as pl
from paddle_lite.checkpoint import load
from paddle_lite.errors import CheckpointError
from paddle_lite.reports import inspection
from paddle_lite.serving import saved
from paddle_lite.training.start import saved_model

DEEP_CONFIG = """
from paddle_lite.config import *
settings(batch_size=8, num_passes=1, learning_rate=0.01)
TrainData(CsvData("data.csv"))
layer = embedding_layer(key_columns("a"), 2)
for _ in range(40):
    layer = fc_layer(layer, 2)
outputs(classification_cost(fc_layer(layer, 2, act=SoftmaxActivation()), label_column("y")))
"""
NEXT_SAVES = {
    "deleted": ({"resume": True, "save_only_one": True, "num_passes": 2}, "out/pass-00001"),
    "replaced": ({"num_passes": 1, "seed": 2}, "out/pass-00000"),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(32)


def train_within(monkeypatch, module, name, flags):
    """A training job saves just before the reader's first call of that function."""
    function = getattr(module, name)

    def late(*arguments):
        monkeypatch.setattr(module, name, function)
        pl.train(**job_flags(**flags))
        return function(*arguments)

    monkeypatch.setattr(module, name, late)


@pytest.mark.parametrize("fate", NEXT_SAVES)
@pytest.mark.parametrize(
    ("module", "name", "read"),
    [
        (saved, "verify", lambda: pl.load("out").predict("test.svm").tolist()),
        (saved, "mapped", lambda: pl.load("out").predict("test.svm").tolist()),
        (inspection, "verify", lambda: inspection.describe(Path("out"))),
        (load, "load_parameter", lambda: pl.train(**job_flags(job="test"))),
    ],
    ids=["checking", "mapping", "inspect", "test"],
)
def test_a_reader_takes_the_next_checkpoint(monkeypatch, fate, module, name, read):
    pl.train(**job_flags(num_passes=1))
    before = read()
    train_within(monkeypatch, module, name, NEXT_SAVES[fate][0])
    assert read() == read() != before
    assert pl.load("out").checkpoint == Path(NEXT_SAVES[fate][1])


def test_a_new_run_says_that_its_starting_model_left(monkeypatch):
    pl.train(**job_flags(num_passes=1))
    carry_state = saved_model.carry_state
    monkeypatch.setattr(
        saved_model, "carry_state", lambda path, *rest: (shutil.rmtree(path), carry_state(path, *rest))
    )
    with pytest.raises(CheckpointError, match="was deleted or replaced while it was being read"):
        pl.train(**job_flags(init_model_path="out", save_dir="next"))


def test_a_loaded_model_outlives_its_folder():
    pl.train(**job_flags())
    model, data = pl.load("out"), Path("test.svm").absolute()
    expected = pl.load("out").predict(data, layers="__fc_layer_0__")
    shutil.rmtree("out")
    os.chdir("..")
    np.testing.assert_array_equal(model.predict(data, layers="__fc_layer_0__"), expected)


def test_a_model_shipped_without_state_can_be_inspected():
    shutil.rmtree(pl.train(**job_flags()).checkpoint / "state")
    assert "left out, so it cannot be resumed" in inspection.describe(Path("out"))


def test_scoring_keeps_no_descriptor_for_a_parameter():
    Path("data.csv").write_text("y,a\n" + "0,p\n1,q\n" * 4)
    Path("deep.py").write_text(DEEP_CONFIG)
    pl.train("deep.py", save_dir="out")
    scores = run_command(
        *("predict", "--model=out", "--data=data.csv"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)),
    )
    assert len(scores.stdout.split()) == 8
