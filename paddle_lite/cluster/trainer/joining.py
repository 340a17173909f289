"""A trainer's way into a job and out of it."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from paddle_lite.cluster.addresses import Address, server_addresses
from paddle_lite.cluster.agreement import JobIdentity, common_settings, mismatch
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.errors import ClusterError
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Message
from paddle_lite.cluster.server import Server
from paddle_lite.cluster.trainer.team import ClusterTeam
from paddle_lite.job import Job
from paddle_lite.log import Log
from paddle_lite.training.flags import FLAGS, TrainFlags
from paddle_lite.training.stopping import Stopped
from paddle_lite.training.team import Team

_CHOSEN_BY_LEADER = (
    *("seed", "save_dir", "save_only_one", "resume", "init_model_path", "load_missing_parameter_strategy"),
    *("reset_optimizer", "show_parameter_stats_period"),
)


@contextmanager
def joined(job: Job, flags: TrainFlags, log: Log) -> Iterator[ClusterTeam]:
    """Connects to the servers and waits for the other trainers. A failure in the block is told to all."""
    addresses, trainer = server_addresses(flags.pservers, flags.port), flags.trainer_id
    runs_server = flags.start_pserver and trainer < len(addresses)
    with _own_server(flags, addresses[trainer], log) if runs_server else nullcontext():
        log.info(f"Trainer {trainer} is connecting to {', '.join(map(str, addresses))}")
        connections = Connections(addresses, JobKey(flags.key_file), flags.peer_timeout, flags.start_timeout)
        failure = None
        try:
            _join(connections, job, flags)
            team = ClusterTeam(connections, job, flags, log)
            _warn_of_overruled_flags(flags, team, log)
            stopped = None
            try:
                yield team
            except Stopped as agreed:
                stopped = agreed
            connections.while_waiting = None  # nothing may follow this request
            connections.ask_all(Message({"op": "leave"}))
        except BaseException as error:
            failure = error
            raise
        finally:
            connections.close(failure)
    if stopped:
        raise stopped


def with_leaders_findings(
    job: Job, remade: Callable[[Mapping[str, Any]], Job], flags: TrainFlags, team: Team, log: Log
) -> Job:
    """The job that the config makes of trainer 0's data. `remade` runs the config with those findings."""
    if (findings := team.broadcast(job.findings)) != job.findings:
        log.info("Taking the columns and classes that trainer 0 found in its data")
        job = remade(findings)
    own = common_settings(replace(job, findings={}), flags)
    first = team.broadcast(own)
    if name := next((name for name in first | own if first.get(name) != own.get(name)), None):
        raise mismatch(name, (flags.trainer_id, own.get(name)), (0, first.get(name)))
    return job


def _join(connections: Connections, job: Job, flags: TrainFlags) -> None:
    fields = {"op": "join", "trainer": flags.trainer_id, "start_timeout": flags.start_timeout}
    fields |= JobIdentity.of(job, flags)._asdict()
    settings, requests = common_settings(job, flags), {}
    for server in range(len(connections)):
        place = {"this server's place in --pservers": f"{server + 1} of {len(connections)}"}
        requests[server] = Message(fields | {"settings": place | settings})
    connections.ask_each(requests)


def _warn_of_overruled_flags(flags: TrainFlags, team: ClusterTeam, log: Log) -> None:
    own = {name: getattr(flags, name) for name in _CHOSEN_BY_LEADER} if flags.job == "train" else {}
    leaders = team.broadcast(own)
    if names := [f"--{name}" for name in own if own[name] not in (leaders[name], FLAGS[name].default)]:
        log.warning(f"These flags have no effect, because the job takes trainer 0's: {', '.join(names)}")


@contextmanager
def _own_server(flags: TrainFlags, address: Address, log: Log) -> Iterator[None]:
    server, done = Server(flags, address.port, log, address.host), threading.Event()

    def serve() -> None:
        with suppress(ClusterError):  # the trainers report it
            server.serve(one_job=True, stopping=done.is_set)

    thread = threading.Thread(target=serve, name="paddle-lite server", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(flags.peer_timeout)
