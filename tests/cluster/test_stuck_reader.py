"""Trainer 1's provider never returns, from its hook or from a sample."""

import re
import signal
from pathlib import Path

import pytest
from support.cluster import contents

from paddle_lite.cluster.errors import LOST_PEER_STATUS


@pytest.fixture
def stuck_job(cluster, model):
    def start(trouble):
        flags = {"config": model, "split_data": 0, "peer_timeout": 10, "save_dir": "out", "log_period": 1}
        servers = cluster.servers(1, peer_timeout=10)
        trainers = cluster.trainers(2, servers, config_args=f"shares=1000/1000,trouble={trouble}", **flags)
        trainers[1].until("the provider is stuck")
        signs = {"sticks_in_test": " Pass=0 ", "sticks_in_hook": "the provider is ready"}
        trainers[0].until(signs.get(trouble, " Batch=127 "))
        return dict(zip(["server 0", "trainer 0", "trainer 1"], servers + trainers, strict=True)), flags

    return start


@pytest.mark.parametrize(
    ("victim", "trouble"),
    [
        ("server 0", "sticks"),
        ("trainer 0", "sticks_in_test"),
        ("server 0", "sticks_in_hook"),
        ("trainer 0", "sticks_in_hook"),
    ],
)
def test_it_names_a_lost_peer(stuck_job, victim, trouble):
    processes, _ = stuck_job(trouble)
    processes[victim].popen.kill()
    assert f"lost {victim} (" in processes["trainer 1"].ends(LOST_PEER_STATUS)


@pytest.mark.parametrize(
    ("signalled", "trouble"),
    [("server 0", "sticks"), ("trainer 0", "sticks"), ("trainer 1", "sticks_in_test")],
)
def test_sigterm_saves_a_state_that_resumes_exactly(cluster, stuck_job, signalled, trouble):
    processes, flags = stuck_job(trouble)
    processes[signalled].popen.terminate()
    for name in ("trainer 0", "trainer 1"):
        assert Path(re.search(r"saved to (\S+);", processes[name].ends(128 + signal.SIGTERM))[1]).is_dir()
    flags |= {"config_args": "shares=1000/1000", "log_period": 0}
    log = cluster.train_each(
        2, cluster.servers(1), [flags | {"resume": True}, flags | {"save_dir": "straight"}]
    )
    assert "data differs" not in log
    assert contents("out/pass-00001")[Path("table")] == contents("straight/pass-00001")[Path("table")]


def test_sigterm_on_a_server_ends_a_job_that_is_stuck_in_a_hook(stuck_job):
    processes, _ = stuck_job("sticks_in_hook")
    processes["server 0"].popen.terminate()
    for name in ("trainer 0", "trainer 1"):
        assert "asked to stop while this trainer was waiting for its data" in processes[name].ends(1)
    processes["server 0"].ends()


def test_sigterm_saves_an_asynchronous_job(stuck_job):
    processes, _ = stuck_job("sticks,async=1")
    processes["server 0"].popen.terminate()
    for name in ("trainer 0", "trainer 1"):
        assert "saved to out/pass-00000-001" in processes[name].ends(128 + signal.SIGTERM)
    processes["server 0"].ends()
