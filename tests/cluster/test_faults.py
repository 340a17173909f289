import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from support.cluster import contents
from support.command import COMMAND, as_flags

from paddle_lite.cluster.errors import LOST_PEER_STATUS

POINTS = {
    "start-up": "open out/.lock",
    "mid-pass": "open metrics.jsonl",
    "mid-save": "open .unfinished-pass-00001/state/table.rows",
}
PEER_TIMEOUT = 5


@pytest.fixture
def freeze_at(monkeypatch, model):
    """Holds trainer 0 at a named point, so that the fault falls exactly there."""

    def arrange(point):
        monkeypatch.setenv("PYTHONPATH", str(model.parent), prepend=os.pathsep)
        monkeypatch.setenv("FREEZE_AT", POINTS[point])

    return arrange


def strike(log, victim, how):
    """`log` is the process that shows trainer 0's log."""
    frozen = int(log.until(r"Freezing process (\d+)")[1])
    while Path(f"/proc/{frozen}/stat").read_text().rpartition(")")[2].split()[0] != "T":
        pass
    os.kill(victim(), how)
    if victim() != frozen:
        os.kill(frozen, signal.SIGCONT)


@pytest.mark.parametrize(
    ("victim", "how", "point"),
    [
        ("server 1", signal.SIGKILL, "start-up"),
        ("server 0", signal.SIGKILL, "mid-save"),
        ("server 1", signal.SIGSTOP, "mid-pass"),
        ("trainer 1", signal.SIGKILL, "mid-pass"),
        ("trainer 0", signal.SIGKILL, "mid-save"),
        ("trainer 0", signal.SIGSTOP, "mid-save"),
    ],
)
def test_the_others_name_a_lost_peer(cluster, model, freeze_at, victim, how, point):
    freeze_at(point)
    servers = cluster.servers(2, peer_timeout=PEER_TIMEOUT, one_job=1)
    trainers = cluster.trainers(
        2, servers, config=model, save_dir="out", log_period=5, peer_timeout=PEER_TIMEOUT
    )
    processes = dict(zip(["server 0", "server 1", "trainer 0", "trainer 1"], servers + trainers, strict=True))
    lost = processes.pop(victim)
    strike(trainers[0], lambda: lost.popen.pid, how)
    for process in processes.values():
        assert f"lost {victim} (" in process.ends(LOST_PEER_STATUS).splitlines()[-1]
    assert [path.name for path in Path("out").glob("pass-*")] == ["pass-00000"] * (point == "mid-save")


def test_a_slow_trainer_is_not_taken_for_lost(cluster, model):
    servers = cluster.servers(1, peer_timeout=PEER_TIMEOUT)
    flags = {"config": model, "config_args": "shares=20/20,trouble=slow", "peer_timeout": PEER_TIMEOUT}
    for trainer in cluster.trainers(2, servers, **flags):
        trainer.ends()
    assert Path("was slow").exists()


def test_errors_reach_every_trainer_and_the_server_takes_the_next_job(cluster, model):
    servers = cluster.servers(1)
    for arguments, own, cause in [
        ("shares=1000,trouble=differs", {}, "trainers 0 and 1 were taken to have the same data"),
        ("shares=10/1000,trouble=raises", {}, "the disk is on fire"),
        ("rows=100000000000", {}, "memory.*parameter 'table'"),
        ("", {"config_args": "learning_rate=0.5"}, r"learning_rate is 0\.(5|01) on trainer"),
    ]:
        flags = {"config": model, "config_args": arguments}
        for trainer in cluster.trainers(2, servers, lambda each, own=own: own if each else {}, **flags):
            assert re.search(cause, trainer.ends(1).splitlines()[-1])
    cluster.train_each(1, servers, [{"config": model}])


def test_a_peer_that_never_comes_is_named(cluster, model):
    flags = {"config": model, "num_gradient_servers": 2, "start_timeout": 2}
    (trainer,) = cluster.trainers(1, cluster.servers(1), **flags)
    assert "trainer 1 did not join within --start_timeout=2" in trainer.ends(LOST_PEER_STATUS)


@pytest.mark.parametrize(
    ("engine", "victim", "how", "point"),
    [
        ("local", "server 1", signal.SIGKILL, "mid-save"),
        ("local", "trainer 1", signal.SIGKILL, "start-up"),
        ("local", "trainer 0", signal.SIGSTOP, "mid-save"),
        ("ray", "server 0", signal.SIGKILL, "mid-save"),
    ],
)
def test_launch_recovers_with_the_same_bytes(cluster, model, freeze_at, request, engine, victim, how, point):
    flags = {"config": model, "servers": 2, "trainers": 2, "trainer_count": 1, "peer_timeout": PEER_TIMEOUT}
    # What this leaves in save_dir is another run's, which a restart must not continue.
    cluster.command("launch", save_dir="out", **flags | {"peer_timeout": 60}).ends()
    expected = contents("out/pass-00001")
    freeze_at(point)
    command = [COMMAND, "launch", *as_flags(engine=engine, save_dir="out", **flags)]
    if engine == "ray":
        pytest.importorskip("ray")
        request.getfixturevalue("namespaces")
        folder = tempfile.mkdtemp()  # short enough for Ray's socket paths
        request.addfinalizer(lambda: shutil.rmtree(folder, ignore_errors=True))
        launch = cluster.isolated(*command, env=os.environ | {"RAY_TMPDIR": folder, "HOME": folder})
        launch.until("Started server 0")
        assert listening_hosts(launch.popen.pid) == {"0100007F"}
        assert not list(Path(folder).glob("ray/session_latest/logs/dashboard.*"))
    else:
        launch = cluster.start(*command)
    strike(launch, lambda: int(launch.until(rf"Started {victim} as process (\d+)")[1]), how)
    log = launch.ends()
    assert re.search(rf"Restarting the job \(1 of 3\): .*{victim}", log)
    assert ("Loading parameters from out/pass-00000" in log) == (point == "mid-save")
    assert " Pass=1 " in log.partition("Restarting")[2]
    assert contents("out/pass-00001") == expected


def listening_hosts(pid):
    """In that process's network namespace, as the kernel writes them; IPv4 in IPv6 as plain IPv4."""
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    return {
        row[1].partition(":")[0].removeprefix("0000000000000000FFFF0000") for row in rows if row[3] == "0A"
    }


def test_launch_does_not_restart_after_a_mistake(cluster, model):
    launch = cluster.command("launch", trainers=2, config=model, config_args="shares=10/1000,trouble=raises")
    assert "the disk is on fire" in launch.ends(1).splitlines()[-1]
    assert "Restarting" not in launch.log


def test_ctrl_c_on_launch_saves(cluster, model):
    launch = cluster.command("launch", trainers=2, config=model, config_args="async=1", num_passes=10**6)
    launch.until(" Pass=1 ")
    launch.popen.send_signal(signal.SIGINT)
    assert contents(re.search(r"stopped by SIGINT: saved to (\S+);", launch.ends(128 + signal.SIGINT))[1])
