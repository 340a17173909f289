"""Each change that a job makes to the disk fails in turn, and nothing is lost."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command
from support.failing_disk import FAULTS, forked_commands
from support.saved_runs import checkpoints, files, hidden, metrics
from support.singa import classifier, write_job, write_shard
from support.two_tables import train_command, write_data

import paddle_lite as pl

LONG_FORM = "PADDLE_LITE_KILLS" in os.environ


@pytest.fixture(scope="module")
def run():
    with forked_commands() as run:
        yield run


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(32)


def disturbed_runs(run, command, stride=1):
    """Starts each from the present ./out. The long form tries every fault at every change."""
    os.rename("out", "before")

    def from_the_start(**fault):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("before", "out", symlinks=True)
        return run(*command, **fault)

    changes = from_the_start().changes
    for turn, at in enumerate(range(0, len(changes), 1 if LONG_FORM else stride)):
        for fault in FAULTS if LONG_FORM else [FAULTS[(turn + turn // 3) % 3]]:
            print(fault, "at", at, *changes[at])
            status, log, attempted = from_the_start(fault=fault, at=at)
            assert attempted[at][0] == changes[at][0]
            if fault == "death":
                assert status == -signal.SIGKILL
            elif status == 0:  # SINGA's older name for a file, and the lock's last word, can be done without
                assert changes[at][0] == "symlink" or changes[at:] == [("write", "out/.lock")]
            else:
                message = log.splitlines()[-1]
                assert status == 1, log
                assert message.startswith("paddle-lite: error: cannot ")
                assert " out" in message
                assert ("No space left" if fault == "ENOSPC" else "Input/output error") in message
            yield fault, *changes[at]


@pytest.mark.parametrize(("only_one", "stride"), [(1, 1), (0, 17)])
def test_each_write_of_a_resumed_run(run, only_one, stride):
    """It clears away half a save, moves a damaged checkpoint aside, trains, saves, and maybe deletes."""
    assert run(*train_command(save_dir="straight")).status == 0
    shutil.copytree("straight", "out")
    Path("out/pass-00001/fixed").write_bytes(b"")
    Path("out/.unfinished-pass-00001").mkdir()
    Path("out/.unfinished-pass-00001/keyed").write_bytes(b"half")
    damaged, command = files("out/pass-00001"), train_command(resume=1, save_only_one=only_one)
    resumed_from = []
    for fault, kind, changed in disturbed_runs(run, command, stride):
        whole = [name for name in checkpoints() if files(f"out/{name}") != damaged]
        assert whole
        for name in whole:
            assert files(f"out/{name}") == files(f"straight/{name}")
        if fault != "death":
            assert metrics("out")
            could_not_clear = kind in ("remove", "rmdir") or (kind, changed) == ("create", "out/.lock")
            is_saved = "pass-00001" in whole or Path("out/incoming-run").exists()
            assert could_not_clear or is_saved or not hidden()
            if (state := (sorted(Path("out").rglob("*")), metrics("out"))) in resumed_from:
                continue  # many errors leave the same files
            resumed_from.append(state)
        assert run(*command).status == 0
        assert checkpoints() == ["pass-00000", "pass-00001"][only_one:]
        assert files("out/pass-00001") == files("straight/pass-00001")
        assert metrics("out") == metrics("straight")
        assert [files(path) for path in Path("out").glob("replaced-*/pass-*")] == [damaged]
        assert all(files(folder)["metrics.jsonl"] for folder in Path("out").glob("replaced-*"))
        assert not hidden()


def test_each_write_of_a_first_save_in_mid_pass(run):
    flags = {"num_passes": 1, "saving_period_by_batches": 2, "save_only_one": 1, "resume": 1}
    assert run(*train_command(save_dir="straight", **flags)).status == 0
    Path("out").mkdir()
    for _ in disturbed_runs(run, train_command(**flags), stride=23):
        resumed = run(*train_command(**flags))
        assert resumed.status == 0
        assert "damaged" not in resumed.log
        assert files("out/pass-00000") == files("straight/pass-00000")
        assert metrics("out") == metrics("straight")
        assert not hidden()


def test_each_write_of_a_run_that_replaces_another(run):
    """Whenever it fails, the folder serves one of the two last models, and loses neither run."""
    assert run(*train_command()).status == 0
    old, command = files("out"), train_command(num_passes=1, init_model_path="out")
    assert run(*command, "--save_dir=straight").status == 0
    del old[".lock"]
    models, served = [files("out/pass-00001"), files("straight/pass-00000")], set()
    for _ in disturbed_runs(run, command, stride=2):
        served.add(is_new := models.index(files(pl.load("out").checkpoint)))
        if not is_new:
            assert old.items() <= files("out").items()
            continue
        assert run(*command, "--resume").status == 0
        assert checkpoints() == ["pass-00000"]
        assert files("out/pass-00000") == models[1]
        assert metrics("out") == metrics("straight")
        aside = [item for folder in Path("out").glob("replaced-*") for item in files(folder).items()]
        assert old.items() <= set(aside)
    assert served == {0, 1}


def singa_command(run):
    """The job writes step files too, and both tests and saves before a step. Runs it into ./straight."""
    for name in ("train", "test"):
        write_shard(name, np.random.default_rng(0).integers(256, size=(20, 6, 6), dtype="u1"), [0, 1] * 10)
    top = "checkpoint_freq: 2 test_freq: 2 test_steps: 1 disp_freq: 1"
    command = ["train", "--config=job.conf", "--trainer_count=1", "--resume"]
    for workspace in ("straight", "out"):
        write_job(classifier(), top=top, workspace=workspace)
        assert workspace == "out" or run(*command).status == 0
    return command


def test_each_write_of_a_singa_job(run):
    command = singa_command(run)
    Path("out").mkdir()
    for _ in disturbed_runs(run, command, stride=14):
        assert run(*command).status == 0
        for path in (f"checkpoint/step{step}-worker0.bin" for step in (0, 2, 4)):
            assert Path("out", path).read_bytes() == Path("straight", path).read_bytes()
        assert metrics("out") == metrics("straight")
        assert not hidden()


def test_a_report_before_a_saved_step_is_recorded_once(run):
    command = singa_command(run)
    run(*command)
    shutil.rmtree("out/pass-00000")
    assert "from out/pass-00000-001" in run(*command).log
    assert metrics("out") == metrics("straight")


def test_each_write_of_an_export(run):
    run(*train_command(save_dir="model", num_passes=1))
    Path("out").mkdir()
    Path("out/model.npz").write_bytes(b"older")
    command = ["export", "--model=model", "--output=out/model.npz"]
    run(*command[:2], "--output=whole.npz")
    for fault, _, _ in disturbed_runs(run, command, stride=4):
        assert Path("out/model.npz").read_bytes() in (b"older", Path("whole.npz").read_bytes())
        if fault == "death":
            assert run(*command).status == 0
        assert os.listdir("out") == ["model.npz"]


def test_a_power_cut_would_find_each_step_on_the_disk_before_the_next(run):
    changes = run(*train_command(save_only_one=1)).changes
    beside = "out/.unfinished-pass-00001"
    appears, vanishes = changes.index(("rename", beside)), changes.index(("rename", "out/pass-00000"))
    saved = [f"{beside}/{path.relative_to('out/pass-00001')}" for path in Path("out/pass-00001").rglob("*")]
    for path in [*saved, beside, "out/metrics.jsonl"]:
        assert [kind for kind, changed in changes[:appears] if changed == path][-1] == "fsync", path
    assert ("fsync", "out") in changes[appears:vanishes]
    assert changes[vanishes + 1] == ("fsync", "out")


@pytest.fixture
def small_disk():
    """A file system of 1 MiB, in a mount namespace of its own. We reach it through its holder's /proc."""
    Path("mount").mkdir()
    script = "mount -t tmpfs -o size=1m small mount && cd mount && echo ready && exec cat"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    if not shutil.which("unshare"):
        pytest.skip("unshare is missing")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("mount namespaces cannot be made here")
        yield Path(f"/proc/{holder.pid}/cwd")


def test_a_disk_that_is_really_full(run, small_disk):
    out, ballast, page = small_disk / "out", small_disk / "ballast", os.sysconf("SC_PAGESIZE")
    run(*train_command(save_dir="straight"))
    run(*train_command(save_dir=out, num_passes=1))
    command = train_command(save_dir=out, resume=1, save_only_one=1)
    pages = len(files(out / "pass-00000"))  # each file needs one at least
    for free in range(0, pages - 1, 1 if LONG_FORM else 6):
        ballast.write_bytes(b"")
        ballast.write_bytes(bytes(max(0, shutil.disk_usage(small_disk).free - free * page)))
        message = run_command(*command, status=1).stderr.splitlines()[-1]
        assert str(out) in message
        assert "No space left on device" in message
        assert checkpoints(out) == ["pass-00000"]
        assert files(out / "pass-00000") == files("straight/pass-00000")
        assert metrics(out)
        assert all(metrics(folder) for folder in out.glob("replaced-*"))
        assert not hidden(out)
    ballast.unlink()
    run_command(*command)
    assert checkpoints(out) == ["pass-00001"]
    assert files(out / "pass-00001") == files("straight/pass-00001")
    assert metrics(out) == metrics("straight")
