"""Two jobs that are given one save_dir."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support.command import TIMEOUT, read_until, run_command, started
from support.saved_runs import checkpoints, files, hidden, metrics
from support.two_tables import CONFIG, job_flags, train_command, write_data

import paddle_lite as pl
from paddle_lite.errors import CheckpointError

# With a line for each batch, the log is longer than PIPE holds, so a job cannot end until the test reads.
LONG = {"log_period": 1, "num_passes": 3}
PIPE = {"pipesize": 4096}
OTHER = {"config_args": {"learning_rate": 0.5}, "log_period": 0, "num_passes": 3}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(480)


@contextmanager
def paused_in_pass_1(**flags):
    with started(*train_command(**LONG, **flags), **PIPE) as process:
        read_until(process, "Saving parameters")
        read_until(process, " Batch=1 ")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        yield process


def finish(process):
    process.send_signal(signal.SIGCONT)
    return process.stderr.read(), process.wait(TIMEOUT)


def assert_undisturbed(**flags):
    run_command(*train_command(save_dir="straight", **LONG, **flags), input="")
    assert sorted(os.listdir("out")) == sorted(os.listdir("straight"))
    assert files("out/pass-00002") == files("straight/pass-00002")
    assert metrics("out") == metrics("straight")


def test_of_jobs_that_start_at_once_one_trains():
    Path("link").symlink_to(".")
    # Each waits at the end of its config until all have come that far.
    gate = "import sys; print('ready', file=sys.stderr, flush=True); sys.stdin.read()\n"
    Path("gated.py").write_text(CONFIG.read_text() + gate)
    with ExitStack() as stack:
        commands = [
            train_command(config="gated.py", save_dir=path, **LONG)
            for path in ("out", "link/out", Path("out").absolute())
        ]
        jobs = [stack.enter_context(started(*command, stdin=subprocess.PIPE, **PIPE)) for command in commands]
        for job in jobs:
            read_until(job, "ready")
        for job in jobs:
            job.stdin.close()
        refused = ["another job is training" in job.stderr.readline() for job in jobs]
        assert sorted(refused) == [False, True, True]
        assert [finish(job)[1] for job in jobs] == refused
    assert_undisturbed(config="gated.py")


def test_a_later_job_is_refused_by_any_path_and_changes_nothing():
    Path("link").symlink_to("out")
    with paused_in_pass_1() as first:
        before = files("out")
        for flags in ({"save_dir": "link", "resume": True}, {"save_dir": "out/pass-00000/.."}):
            with pytest.raises(CheckpointError, match="another job is training"):
                pl.train(**job_flags(**flags))
        assert files("out") == before
        assert finish(first)[1] == 0
    assert_undisturbed()


def test_deleting_the_lock_file_lets_no_job_in():
    with paused_in_pass_1() as first:
        os.remove("out/.lock")
        with pytest.raises(CheckpointError, match="another job is training"):
            pl.train(**job_flags(**OTHER))
        assert finish(first)[1] == 0
    assert checkpoints() == ["pass-00000", "pass-00001", "pass-00002"]


@pytest.mark.parametrize("clear", [shutil.rmtree, lambda path: os.rename(path, "old")], ids=["rm", "mv"])
def test_a_job_whose_folder_was_replaced_leaves_the_new_one_alone(clear):
    with paused_in_pass_1(save_only_one=1) as first:
        clear("out")
        pl.train(**job_flags(**OTHER))
        before = files("out")
        log, status = finish(first)
    assert files("out") == before
    assert status == 1
    assert "another job has taken over out" in log.splitlines()[-1]


def test_a_save_whose_files_are_deleted_meanwhile_does_not_appear(monkeypatch):
    open_file = Path.open

    def delete_first(path, *arguments, **options):
        if path.match(".unfinished-pass-00001/dense"):
            shutil.rmtree(path.parent)
        return open_file(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", delete_first)
    with pytest.raises(CheckpointError, match="cannot save out/pass-00001"):
        pl.train(**job_flags(save_only_one=True, log_period=0))
    assert checkpoints() == ["pass-00000"]
    assert not hidden()


def test_a_killed_jobs_forked_child_does_not_keep_the_lock():
    Path("forking.py").write_text(
        "import os\n"
        "from paddle.trainer.PyDataProvider2 import *\n"
        "@provider(input_types=[dense_vector(1), integer_value(2)])\n"
        "def samples(settings, name):\n"
        "    if not os.fork():\n"
        "        os.write(2, b'forked\\n')\n"
        "        os.read(0, 1)\n"
        "        os._exit(0)\n"
        "    os.wait()\n"
        "    yield [1], 1\n"
    )
    Path("config.py").write_text(
        "from paddle_lite.config import *\n"
        "settings(batch_size=1, learning_rate=0.1)\n"
        "define_py_data_sources2(['train.svm'], None, 'forking', 'samples')\n"
        "scores = fc_layer(data_layer('x', 1), 2, act=SoftmaxActivation())\n"
        "outputs(classification_cost(scores, data_layer('label', 2)))\n"
    )
    with started(*train_command(config="config.py"), stdin=subprocess.PIPE) as first:
        read_until(first, "forked")
        first.kill()
        first.wait()
        run_command(*train_command(num_passes=1))  # the child lives until its standard input closes
