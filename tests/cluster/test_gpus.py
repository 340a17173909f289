"""The --gpu_id that `launch` gives each trainer. No process is started, and no GPU is needed."""

from contextlib import nullcontext

import pytest

from paddle_lite.cluster.launch import launch_job
from paddle_lite.cluster.launch.processes import Event, Host, LocalEngine
from paddle_lite.errors import ResourceError


class RecordingEngine(LocalEngine):
    """It spreads the processes over some hosts, and each ends well at once."""

    def __init__(self, hosts):
        super().__init__(b"", "")
        self.hosts, self.trainers = hosts, []

    def place(self, names):
        return {name: Host(f"host {index % self.hosts}", 1) for index, name in enumerate(names)}

    def start(self, name, arguments):
        if arguments[0] == "pserver":
            self._events.put(Event(name, "server ready", "127.0.0.1:1"))
        else:
            self.trainers.append([each for each in arguments if each.startswith("--gpu_id=")])
            for each in (name, "server 0"):
                self._events.put(Event(each, "exit", status=0))
        return 0


@pytest.mark.parametrize(
    ("hosts", "gpus", "flags", "expected"),
    [
        (1, 8, {}, [0, 1, 2, 3]),
        (1, 3, {}, [0, 1, 2, 0]),
        (1, 1, {}, [0, 0, 0, 0]),
        (1, 0, {}, [0, 0, 0, 0]),
        (2, 8, {}, [0, 0, 1, 1]),
        (1, 8, {"gpu_id": 0}, [0, 0, 0, 0]),
        (1, 8, {"gpu_id": 5}, [5, 5, 5, 5]),
        (1, 8, {"use_gpu": False}, None),
    ],
)
def test_a_hosts_trainers_take_its_gpus_in_turn(monkeypatch, model, hosts, gpus, flags, expected):
    def open_gpu(index):
        if index >= gpus:
            raise ResourceError("no such GPU")
        return object()

    engine = RecordingEngine(hosts)
    monkeypatch.setattr("paddle_lite.tables.gpu.device.open_gpu", open_gpu)
    monkeypatch.setattr("paddle_lite.cluster.launch._engine", lambda *_: nullcontext(engine))
    launch_job({"config": model, "trainers": 4, "use_gpu": True} | flags)
    assert engine.trainers == ([[f"--gpu_id={gpu}"] for gpu in expected] if expected else [[]] * 4)
