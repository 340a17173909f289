"""`launch`: starts a job's servers and trainers, follows them, and restarts the job when one is lost."""

import math
import os
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import cycle
from pathlib import Path
from typing import Any

from paddle_lite.cluster.errors import LOST_PEER_STATUS, ClusterError, LostPeer
from paddle_lite.cluster.job_key import JobKey, new_secret
from paddle_lite.cluster.launch.processes import Engine, Event, Host, LocalEngine
from paddle_lite.cluster.launch.ray_engine import ray_engine
from paddle_lite.errors import ConfigError
from paddle_lite.events import Announcement
from paddle_lite.log import Log
from paddle_lite.training.flags import FLAGS, LaunchFlags, TrainFlags, read_flags, read_launch_flags
from paddle_lite.training.stopping import Stopped, StopRequest

_LEADER = "trainer 0"
_SET_BY_LAUNCH = ("pservers", "trainer_id", "num_gradient_servers", "start_pserver", "nics", "host", "port")
_GRACE_SECONDS = 2  # after one process fails, for the others to notice and say so


def launch_job(given: Mapping[str, Any]) -> None:
    """Does what `paddle-lite launch` does."""
    launch, log, stop = read_launch_flags(given), Log(), StopRequest()
    passed = {name: value for name, value in given.items() if name in FLAGS}
    if passed.get("local"):
        raise ConfigError("--local=1 asks for no servers; use `paddle-lite train`")
    if taken := [name for name in _SET_BY_LAUNCH if name in passed]:
        raise ConfigError(f"launch sets --{taken[0]} itself; leave it out, and give --servers and --trainers")
    passed |= {"distribute_test": True} if passed.get("job") == "test" else {"local": False}
    flags, _ = read_flags(passed | {"trainer_id": 0, "num_gradient_servers": launch.trainers})
    if "-" in (*flags.train_data, *flags.test_data):
        raise ConfigError("launched trainers cannot read standard input; put the data in a file")
    with stop.listening(), _engine(launch, flags) as engine:
        for restarts in range(launch.max_restarts + 1):
            attempt = _Attempt(engine, launch, flags, passed, stop, log)
            try:
                return attempt.run()
            except LostPeer as error:
                if restarts == launch.max_restarts or stop.signal_number:
                    raise
                log.warning(f"Restarting the job ({restarts + 1} of {launch.max_restarts}): {error}")
                if attempt.announced["resumable"]:  # until then, save_dir may hold another run
                    passed["resume"] = True
            finally:
                engine.clear()
    return None


def _engine(launch: LaunchFlags, flags: TrainFlags) -> AbstractContextManager[Engine]:
    secret = JobKey(flags.key_file).secret if flags.key_file else new_secret()
    if launch.engine == "ray":
        return ray_engine(secret, flags.start_timeout)
    return nullcontext(LocalEngine(secret, os.getcwd()))


class _Attempt:
    """One run of all the processes."""

    def __init__(
        self,
        engine: Engine,
        launch: LaunchFlags,
        flags: TrainFlags,
        passed: Mapping[str, Any],
        stop: StopRequest,
        log: Log,
    ) -> None:
        self.announced: dict[Announcement, dict[str, str]] = defaultdict(dict)  # the latest text by process
        self._engine, self._flags, self._passed, self._stop, self._log = engine, flags, passed, stop, log
        self._trainers = [f"trainer {index}" for index in range(launch.trainers)]
        self._servers = [f"server {index}" for index in range(launch.servers)]
        self._on_gpus = self._trainers if flags.use_gpu and "gpu_id" not in passed else []  # that we choose
        self._running: set[str] = set()
        self._addresses = self.announced["server ready"]
        self._statuses: dict[str, int] = {}
        self._deadline = math.inf
        self._stopping = False

    def run(self) -> None:
        hosts = self._engine.place(self._trainers + self._servers, self._on_gpus)
        common = {
            name: getattr(self._flags, name) for name in ("ports_num", "ports_num_for_sparse", "peer_timeout")
        } | {"num_gradient_servers": len(self._trainers)}
        for name, threads in _shared_cores(self._servers, hosts).items():
            own = {"host": hosts[name].address, "port": 0, "one_job": True}
            threads = self._flags.pserver_num_threads or threads
            self._start(name, "pserver", common | own | {"pserver_num_threads": threads})
        self._deadline = time.monotonic() + self._flags.start_timeout
        while len(self._addresses) < len(self._servers) and self._follow():
            pass
        if len(self._addresses) == len(self._servers) and not self._statuses:
            self._deadline = math.inf
            common |= {"pservers": ",".join(self._addresses[name] for name in self._servers)}
            passed = {name: value for name, value in self._passed.items() if name != "pserver_num_threads"}
            gpus = self._gpus(hosts)
            for index, (name, threads) in enumerate(_shared_cores(self._trainers, hosts).items()):
                defaults = {"trainer_count": threads} | ({"gpu_id": gpus[name]} if gpus else {})
                self._start(name, "train", defaults | passed | common | {"trainer_id": index})
            while self._follow():
                pass
        self._conclude()

    def _gpus(self, hosts: Mapping[str, Host]) -> dict[str, int]:
        """A host's trainers take its GPUs in turn, unless the user named one. Ray shows each only its own."""
        turns = {
            address: cycle(range(self._engine.count_gpus(name) or 1))
            for address, name in {hosts[name].address: name for name in self._on_gpus}.items()
        }
        return {name: next(turns[hosts[name].address]) for name in self._on_gpus}

    def _start(self, name: str, command: str, flags: Mapping[str, Any]) -> None:
        arguments = [
            f"--{flag}={item}"
            for flag, value in flags.items()
            for item in (value if isinstance(value, tuple) else [value])
        ]
        self._log.info(f"Started {name} as process {self._engine.start(name, [command, *arguments])}")
        self._running.add(name)

    def _follow(self) -> bool:
        """Takes in new events. Returns False once there is nothing more to wait for."""
        for event in self._engine.events(0.1):
            self._note(event)
        if self._stop.signal_number and not self._stopping:
            self._stopping = True
            if _LEADER not in self.announced["training begins"]:
                raise Stopped(self._stop.signal_number, None)
            self._engine.terminate("server 0")  # which asks the trainers to save and stop
        return bool(self._running) and time.monotonic() < self._deadline

    def _note(self, event: Event) -> None:
        name, kind, text, status = event
        if kind == "exit":
            self._running.discard(name)
            self._statuses[name] = status
            wait = _GRACE_SECONDS if status not in (0, 128 + signal.SIGTERM) else self._flags.peer_timeout
            self._deadline = min(self._deadline, time.monotonic() + wait)
        elif kind == "log":
            _show(name, text)
        else:
            self.announced[kind][name] = text

    def _conclude(self) -> None:
        statuses = self._statuses
        if statuses.get(_LEADER) == 0:
            return
        if statuses.get(_LEADER) in (128 + signal.SIGTERM, 128 + signal.SIGINT):
            saved = self.announced["saving"].get(_LEADER)
            raise Stopped(self._stop.signal_number or statuses[_LEADER] - 128, Path(saved) if saved else None)
        for name, status in statuses.items():
            if status < 0:
                raise LostPeer(f"{name} was killed by {signal.Signals(-status).name}")
        failures = {
            name: self.announced["failed"].get(name, f"exit status {status}")
            for name, status in statuses.items()
            if status
        }
        if culprits := [name for name in failures if statuses[name] != LOST_PEER_STATUS]:
            raise ClusterError(f"{culprits[0]}: {failures[culprits[0]]}")
        late = ", ".join(name for name in self._servers if name not in self._addresses)
        raise LostPeer(next(iter(failures.values()), f"{late or 'the job'} did not start or end in time"))


def _show(name: str, line: str) -> None:
    """The leader's log is the job's. The others' would repeat it, so their dots and I lines are left out."""
    is_routine = (line.startswith("I") and line.partition("] ")[2]) or not line.strip(".")
    if name == _LEADER or not is_routine:
        with suppress(OSError):
            print(line if name == _LEADER else f"[{name}] {line}", file=sys.stderr, flush=True)


def _shared_cores(names: list[str], hosts: Mapping[str, Host]) -> dict[str, int]:
    """Servers work while trainers wait, so each kind divides a host's cores among its own."""
    crowds = Counter(hosts[name].address for name in names)
    return {name: max(1, hosts[name].cores // crowds[hosts[name].address]) for name in names}
