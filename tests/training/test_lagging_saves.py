"""A pass may start while the disk takes the checkpoint before it, and nobody can tell."""

import errno
import os
import threading
import time
from pathlib import Path

import pytest
from support.saved_runs import checkpoints, files, hidden
from support.two_tables import job_flags, write_data

from paddle_lite.checkpoint import save
from paddle_lite.errors import CheckpointError
from paddle_lite.run import train
from paddle_lite.training.loop import Trainer

PROVIDED = """
from paddle_lite.config import *
settings(batch_size=2, learning_rate=0.1)
define_py_data_sources2(["unused"], None, "watching_provider", "samples")
outputs(square_error_cost(fc_layer(data_layer("x", 1), 1), data_layer("y", 1)))
"""
WATCHING_PROVIDER = """
from pathlib import Path
from paddle.trainer.PyDataProvider2 import dense_vector, provider

@provider(input_types=[dense_vector(1), dense_vector(1)], should_shuffle=False)
def samples(settings, name):
    with open("seen.txt", "a") as file:
        print(len(list(Path("out").glob("pass-*"))), file=file)
    yield from [([0.5], [1.0])] * 8
"""


@pytest.fixture
def before_rename(monkeypatch):
    """Takes a function, to be called with a checkpoint's name once all its files are on the disk."""

    def call(function):
        def sync(path, sync=save.sync):
            sync(path)
            if path.name.startswith(".unfinished-pass-"):
                function(path.name.removeprefix(".unfinished-"))

        monkeypatch.setattr(save, "sync", sync)

    write_data(64)
    return call


def test_training_goes_on_and_does_not_change_the_checkpoint(before_rename, monkeypatch):
    train(**job_flags(save_dir="straight", num_passes=1))
    has_stepped, after_steps, overlapped = threading.Event(), Trainer._after_steps, []

    def step(trainer, *arguments):
        if trainer.position.pass_id:
            has_stepped.set()
        after_steps(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_after_steps", step)
    before_rename(lambda _: overlapped.append(has_stepped.wait(20)))
    train(**job_flags())
    assert overlapped == [True, True]
    assert files("out/pass-00000") == files("straight/pass-00000")


@pytest.mark.parametrize("flags", [{"log_period": 1}, {"log_period": 0, "test_period": 1}, {"log_period": 0}])
def test_a_record_follows_the_checkpoints_before_it(before_rename, flags):
    seen = set()
    before_rename(lambda _: time.sleep(0.1))
    train(**job_flags(num_passes=3, **flags), callback=lambda x: seen.add((x["pass"], len(checkpoints()))))
    assert seen == {(0, 0), (1, 1), (2, 2)}


def test_a_provider_finds_the_checkpoints_before_its_pass(before_rename):
    Path("provided.py").write_text(PROVIDED)
    Path("watching_provider.py").write_text(WATCHING_PROVIDER)
    before_rename(lambda _: time.sleep(0.1))
    train("provided.py", save_dir="out", num_passes=3)
    assert Path("seen.txt").read_text().split() == ["0", "1", "2"]


@pytest.mark.parametrize("failing", [1, 2])
def test_a_failure_stops_the_job_and_keeps_the_checkpoint_before(before_rename, failing):
    def fail(name):
        if name == f"pass-0000{failing}":
            time.sleep(0.1)
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    before_rename(fail)
    with pytest.raises(CheckpointError, match=f"cannot save .*pass-0000{failing}.*Input/output error"):
        train(**job_flags(num_passes=3, save_only_one=True))
    assert checkpoints() == [f"pass-0000{failing - 1}"]
    assert not hidden()
