"""File systems that cannot lock a file, or sync a folder."""

import errno
import fcntl
import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.command import read_until
from support.saved_runs import checkpoints, files, hidden
from support.two_tables import job_flags, train_command, write_data

import paddle_lite as pl
from paddle_lite.checkpoint import lock
from paddle_lite.checkpoint.lock import run_status
from paddle_lite.errors import CheckpointError

WITHOUT_LOCKS = """
import errno, fcntl
def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = flock
from paddle_lite.cli.main import main
from paddle_lite.checkpoint import lock
lock.RENEWAL_SECONDS = 0.05
main()
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(480)


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@contextmanager
def job_without_locks(monkeypatch):
    """Its log is longer than the pipe holds, so it cannot end until the test reads."""
    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOLCK))
    command = [sys.executable, "-P", "-c", WITHOUT_LOCKS, *train_command(log_period=1, num_passes=3)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, pipesize=4096) as process:
        try:
            read_until(process, " Batch=1 ")
            yield process
        finally:
            process.kill()


def test_a_second_job_is_kept_out(monkeypatch):
    with job_without_locks(monkeypatch) as first:
        assert run_status(Path("out")).state == "running"
        with pytest.raises(CheckpointError, match="another job is training in out"):
            pl.train(**job_flags())
        first.stderr.read()
        assert first.wait() == 0
    assert len(checkpoints()) == 3
    assert run_status(Path("out")).state == "finished"
    assert not hidden()


def test_a_killed_jobs_lease_runs_out(monkeypatch):
    with job_without_locks(monkeypatch):
        pass
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    assert pl.train(**job_flags(resume=True)).checkpoint == Path("out/pass-00001")
    assert not hidden()


def test_a_job_that_lost_its_lease_changes_nothing_more(monkeypatch):
    with job_without_locks(monkeypatch) as first:
        (held,) = Path("out").glob(".lease-*")
        held.unlink()
        assert "lost its hold on out" in first.stderr.read()
        assert first.wait() == 1
    assert "pass-00002" not in checkpoints()


@pytest.mark.parametrize("code", [errno.EINVAL, errno.EIO])
def test_a_folder_that_cannot_be_synced_is_no_failure_but_a_failed_sync_is(monkeypatch, code):
    pl.train(**job_flags(save_dir="straight"))
    fsync = os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda each: (failing(code) if stat.S_ISDIR(os.fstat(each).st_mode) else fsync)(each)
    )
    if code == errno.EIO:
        with pytest.raises(CheckpointError, match="Input/output error"):
            pl.train(**job_flags())
    else:
        assert files(pl.train(**job_flags()).checkpoint) == files("straight/pass-00001")
