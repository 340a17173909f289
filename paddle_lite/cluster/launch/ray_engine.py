"""Runs a job's processes under Ray, which spreads them over its nodes and notices when a node is lost."""

import logging
import math
import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

from paddle_lite import machine
from paddle_lite.cluster.errors import ClusterError, LostPeer
from paddle_lite.cluster.launch.processes import Event, Host, LocalEngine
from paddle_lite.errors import ConfigError, ResourceError

_INSTALL_RAY = "run `pip install 'ray>=2.61,<2.62'`"
_OWN_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this keeps Ray on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
}
_OBJECT_STORE_BYTES = 80 << 20  # near the least that Ray allows: no data goes through it


@contextmanager
def ray_engine(secret: bytes, timeout: int) -> Iterator["RayEngine"]:
    """Joins the Ray at RAY_ADDRESS, or else starts one on loopback, for the length of the block."""
    address = os.environ.get("RAY_ADDRESS")
    with patch.dict(os.environ, {} if address else _OWN_RAY):
        try:
            import ray
        except ImportError:
            raise ResourceError(f"--engine=ray needs Ray; {_INSTALL_RAY}") from None
        handler = signal.getsignal(signal.SIGTERM)
        try:
            if address:
                ray.init(address, logging_level=logging.ERROR)
            else:
                with _without_api_server(ray.__version__):
                    ray.init(
                        "local",
                        include_dashboard=False,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        logging_level=logging.ERROR,
                    )
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise ClusterError(
                f"cannot {f'join Ray at {address}' if address else 'start Ray'}: {error}"
            ) from error
        signal.signal(signal.SIGTERM, handler)  # Ray's would exit without a save
        try:
            yield RayEngine(ray, secret, timeout)
        finally:
            ray.shutdown()


def _without_api_server(version: str) -> ExitStack:
    """Even with the dashboard and usage reports off, Ray starts its API server, which asks cloud metadata
    addresses where it runs. No option prevents that, and we need no such server.
    """
    patched = ExitStack()
    try:
        patched.enter_context(patch("ray._private.node.Node.start_api_server"))
    except (AttributeError, ImportError):
        raise ResourceError(
            f"cannot start Ray {version} without its API server; {_INSTALL_RAY}, or start Ray yourself and "
            "set RAY_ADDRESS"
        ) from None
    return patched


class _Actor(LocalEngine):
    """The actor that runs one process."""

    def host(self) -> Host | None:
        import ray

        found = os.path.isdir(self._folder)
        address = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call, unused-ignore]
        return Host(address, machine.usable_cores()) if found else None


class RayEngine:
    """An Engine that gives each process a Ray actor, which runs it as LocalEngine would."""

    def __init__(self, ray: Any, secret: bytes, timeout: int) -> None:
        self._ray, self._secret, self._timeout = ray, secret, timeout
        self._actors: dict[str, Any] = {}
        self._polls: dict[Any, str] = {}  # the running call of `events` on each actor

    def place(self, names: Sequence[str], on_gpus: Sequence[str] = ()) -> dict[str, Host]:
        """The first name stays on the launcher's node, so that it always finds the same save_dir."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = NodeAffinitySchedulingStrategy(self._ray.get_runtime_context().get_node_id(), soft=False)
        actor, folder = self._ray.remote(_Actor), os.getcwd()
        share = self._share_of_a_gpu(len(on_gpus)) if on_gpus else 0
        for name in names:
            # A sliver of a CPU keeps the others off nodes that offer none, and lets any job fit.
            cpus, strategy = (0, here) if name == names[0] else (0.01, "SPREAD")
            options = actor.options(
                num_cpus=cpus, num_gpus=share * (name in on_gpus), scheduling_strategy=strategy
            )
            self._actors[name] = options.remote(self._secret, folder)
        hosts = {name: self._get(name, each.host.remote()) for name, each in self._actors.items()}
        if None in hosts.values():
            raise ConfigError(
                f"a Ray node has no folder {folder}; every node needs it, with the config and data"
            )
        return hosts

    def _share_of_a_gpu(self, trainers: int) -> float:
        """A whole one for each, or as large a part as lets all of them fit."""
        here = self._ray.get_runtime_context().get_node_id()
        gpus = {
            node["NodeID"]: node["Resources"].get("GPU", 0) for node in self._ray.nodes() if node["Alive"]
        }
        if not gpus.get(here):
            raise ResourceError(
                "trainer 0 runs on the launcher's node, where Ray has no GPU; launch from a node with one"
            )
        return 10_000 // math.ceil(trainers / sum(gpus.values())) / 10_000  # Ray counts in ten-thousandths.

    def count_gpus(self, name: str) -> int:
        count: int = self._get(name, self._actors[name].count_gpus.remote(name))
        return count

    def start(self, name: str, arguments: Sequence[str]) -> int:
        pid: int = self._get(name, self._actors[name].start.remote(name, arguments))
        self._poll(name)
        return pid

    def events(self, seconds: float) -> list[Event]:
        if not self._polls:
            time.sleep(seconds)
            return []
        events = []
        for call in self._ray.wait(list(self._polls), timeout=seconds)[0]:
            name = self._polls.pop(call)
            try:
                events += self._get(name, call)
                self._poll(name)
            except LostPeer as error:
                events += [Event(name, "log", str(error)), Event(name, "exit", status=-signal.SIGKILL)]
        return events

    def terminate(self, name: str) -> None:
        self._actors[name].terminate.remote(name)

    def clear(self) -> None:
        for name, call in [(name, actor.clear.remote()) for name, actor in self._actors.items()]:
            with suppress(LostPeer):
                self._get(name, call)
            self._ray.kill(self._actors[name])
        self._actors, self._polls = {}, {}

    def _poll(self, name: str) -> None:
        self._polls[self._actors[name].events.remote(0.2)] = name

    def _get(self, name: str, call: Any) -> Any:
        try:
            return self._ray.get(call, timeout=self._timeout)
        except self._ray.exceptions.RayError as error:
            raise LostPeer(f"Ray lost {name}: {' '.join(str(error).split())[:300]}") from None
