"""Which GPU each trainer takes."""

import os
from contextlib import nullcontext
from functools import partial

import pytest

from paddle_lite.cluster.launch import launch_job
from paddle_lite.cluster.launch.processes import Event, Host, LocalEngine
from paddle_lite.cluster.launch.ray_engine import ray_engine
from paddle_lite.errors import ResourceError
from paddle_lite.training.flags import read_flags


class RecordingEngine(LocalEngine):
    """It spreads the processes over some hosts, and each ends well at once."""

    def __init__(self, hosts):
        super().__init__(b"", "")
        self.hosts, self.trainers = hosts, []

    def place(self, names, on_gpus):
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


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"])
@pytest.mark.parametrize(
    ("gpus", "flags", "expected"), [(8, {}, 3), (2, {}, 1), (1, {}, 0), (0, {}, 0), (8, {"gpu_id": 0}, 0)]
)
def test_the_ranks_of_a_node_take_its_gpus_in_turn(monkeypatch, variable, gpus, flags, expected):
    monkeypatch.setenv(variable, "3")
    monkeypatch.setattr("paddle_lite.tables.devices.count_gpus", lambda: gpus)
    assert read_flags({"config": "model.py", "use_gpu": True} | flags)[0].device == f"cuda:{expected}"


def test_ray_reserves_gpus_for_trainers_alone(monkeypatch):
    ray = pytest.importorskip("ray")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(ray, "init", partial(ray.init, num_gpus=2))
    with ray_engine(b"", 60) as engine:
        for trainers, expected in (("ab", [1, 1]), ("abc", [1, 2])):
            engine.place([*trainers, "server"], trainers)
            seen = {
                name: ray.get(actor.__ray_call__.remote(lambda _: os.environ.get("CUDA_VISIBLE_DEVICES")))
                for name, actor in engine._actors.items()
            }
            engine.clear()
            assert not seen.pop("server")
            assert sorted(map(list(seen.values()).count, "01")) == expected
        monkeypatch.setattr(ray, "nodes", list)
        with pytest.raises(ResourceError, match="where Ray has no GPU"):
            engine.place(["a"], ["a"])
