"""A new run in a save_dir that holds a model which is being served."""

import os
import re
import signal
from pathlib import Path

import pytest
from support.command import as_flags, read_until, run_command, started
from support.saved_runs import checkpoints, files, hidden, metrics

import paddle_lite as pl
from paddle_lite.errors import CheckpointError, DataError
from paddle_lite.training import loop

# With a line for each batch, the log is longer than a pipe holds, so the pass waits for the test to read.
LONG = {"config_args": {"samples": 1400, "batch_size": 2}, "num_passes": 1, "log_period": 1}

ROWS = "1 3:1\n0 4:1\n" * 40


def visible(folder="out"):
    return {name: content for name, content in files(folder).items() if name != ".lock"}


def stop_a_rerun(config, **flags):
    with started("train", *as_flags(config=config, save_dir="out", **LONG | flags)) as process:
        read_until(process, " Batch=3 ")
        assert pl.load("out").checkpoint == Path("out/pass-00002")
        process.send_signal(signal.SIGTERM)
        assert "saved to out/stopped-run/pass-00000-001" in process.stderr.read()


def test_a_run_that_fails_leaves_the_folder_as_it_was(small):
    small()
    before = visible()
    Path("bad").write_text("1 3:1\n1 oops\n")
    for flags in ({}, {"init_model_path": "out"}, {"start_pass": 1}):
        with pytest.raises(DataError, match="bad, line 2"):
            small(train_data="bad", **flags)
        assert visible() == before
        assert not hidden()


def test_a_stopped_run_is_served_only_once_it_has_been_resumed(small, small_config):
    small()
    before, flags = visible(), LONG | {"init_model_path": "out"}
    small(save_dir="straight", **flags)
    stop_a_rerun(small_config, init_model_path="out")
    assert before.items() <= visible().items()
    assert pl.load("out").checkpoint == Path("out/pass-00002")
    assert small(resume=True, **flags).checkpoint == pl.load("out").checkpoint == Path("out/pass-00000")
    assert files("out/pass-00000") == files("straight/pass-00000")
    assert metrics("out") == metrics("straight")
    assert files("out/replaced-001") == before
    assert not Path("out/stopped-run").exists()


def test_a_later_run_moves_a_stopped_one_aside_too(small, small_config):
    small()
    stop_a_rerun(small_config)
    small(num_passes=1)
    assert checkpoints("out/replaced-001") == ["pass-00000-001"]
    assert checkpoints("out/replaced-002") == ["pass-00000", "pass-00001", "pass-00002"]
    assert small(num_passes=1, resume=True).checkpoint == Path("out/pass-00000")


def test_launch_restarts_the_new_run_and_not_the_old(small, small_config, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", "config")
    small()
    flags = LONG | {"init_model_path": "out"}
    expected = small(save_dir="straight", **flags).train.cost
    with started("launch", *as_flags(config=small_config, save_dir="out", **flags)) as launch:
        log = read_until(launch, " Batch=1 ")
        os.kill(int(re.search(r"server 0 as process (\d+)", log)[1]), signal.SIGKILL)
        assert "Restarting the job" in launch.stderr.read()
        assert launch.wait() == 0
    assert checkpoints() == ["pass-00000"]
    assert metrics("out")[-2]["cost"] == pytest.approx(expected, rel=1e-5)


def test_a_waiting_test_follows_the_new_run_and_not_the_old(small, small_config):
    small()
    flags = as_flags(config=small_config, save_dir="out", **LONG)
    with started("train", *flags) as trainer:
        read_until(trainer, " Batch=1 ")
        with started("train", *flags[:2], "--job=test", "--test_wait=1") as tester:
            read_until(tester, "Waiting for parameters of pass 0")
            trainer.stderr.read()
            assert tester.stderr.read().count(" Pass=") == 1
            assert tester.wait() == 0


@pytest.mark.parametrize("save_dir", ["out/pass-00002", "out/pass-00002/inner", "out/pass-00007", "link"])
def test_a_checkpoint_is_no_save_dir(small, save_dir):
    small()
    Path("link").symlink_to("out/pass-00001")
    before = files("out")
    with pytest.raises(CheckpointError, match="would write into the checkpoint"):
        small(save_dir=save_dir)
    assert files("out") == before


@pytest.mark.parametrize(
    ("lines", "flags"),
    [("1 5:1\n0 4:1\n" * 40, {}), (ROWS + "1 3:1\n", {}), (ROWS * 2, {"seed": 5})],
    ids=["other rows", "one more row", "another seed"],
)
def test_resuming_a_finished_run_with_other_data_is_an_error(small, lines, flags):
    Path("data").write_text(ROWS)
    small(train_data="data")
    small(train_data="data", resume=True, **flags)
    before = visible()
    Path("data").write_text(lines)
    with pytest.raises(CheckpointError, match=r"nothing left to train.*--init_model_path=out"):
        small(train_data="data", resume=True, **flags)
    assert visible() == before


def test_so_is_resuming_it_from_a_pipe(small_config):
    flags = as_flags(config=small_config, save_dir="out", train_data="-", resume=1)
    run_command("train", *flags, input="1 3:1\n0 4:1\n")
    assert "nothing left" in run_command("train", *flags, input="1 5:1\n0 4:1\n", status=1).stderr


def test_so_is_passing_over_all_of_the_new_data_in_mid_pass(small, monkeypatch):
    Path("data").write_text(ROWS)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop.Trainer, "_finish_pass", lambda *_, **__: 1 / 0)
        small(train_data="data", num_passes=1, saving_period_by_batches=5)
    Path("data").write_text("0 4:1\n" * 20)
    with pytest.raises(CheckpointError, match="nothing left to train"):
        small(train_data="data", num_passes=1, resume=True)
    assert checkpoints() == ["pass-00000-001"]
