"""A trainer's way into a job and out of it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict
from typing import Any

from paddle_lite.cluster.addresses import server_addresses
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.errors import ClusterError
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Message
from paddle_lite.cluster.server import Server
from paddle_lite.cluster.team import ClusterTeam
from paddle_lite.job import Job
from paddle_lite.job_json import job_to_json
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.log import Log
from paddle_lite.training.stopping import Stopped

_FLAGS_IN_COMMON = (
    *("job", "ports_num", "ports_num_for_sparse", "staleness", "split_data"),
    *("saving_period", "saving_period_by_batches", "test_period", "early_stopping", "early_stopping_metric"),
)


@contextmanager
def joined(job: Job, flags: TrainFlags, log: Log) -> Iterator[ClusterTeam]:
    addresses, trainer = server_addresses(flags.pservers, flags.port), flags.trainer_id
    runs_server = flags.start_pserver and trainer < len(addresses)
    with _own_server(flags, addresses[trainer].port, log) if runs_server else nullcontext():
        log.info(f"Trainer {trainer} is connecting to {', '.join(map(str, addresses))}")
        connections = Connections(addresses, JobKey(flags.key_file), flags.peer_timeout, flags.start_timeout)
        failure = None
        try:
            join = {"op": "join", "trainer": trainer, "start_timeout": flags.start_timeout}
            connections.ask_each(
                {
                    server: Message(join | {"settings": _settings(job, flags, server, len(addresses))})
                    for server in range(len(addresses))
                }
            )
            stopped = None
            try:
                yield ClusterTeam(connections, job, flags, log)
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


def _settings(job: Job, flags: TrainFlags, server: int, servers: int) -> dict[str, Any]:
    """What all trainers must agree on, by the name that a mismatch is reported under."""
    settings = {f"--{name}": getattr(flags, name) for name in _FLAGS_IN_COMMON}
    settings |= {
        "--num_gradient_servers": flags.num_gradient_servers or 1,
        "this server's place in --pservers": f"{server + 1} of {servers}",
        "--num_passes": job.num_passes,
        "--start_pass": job.start_pass,
        "batch_size": job.batch_size,
        "the training data's format": job.train_data and job.train_data.format,
        "the test data's format": job.test_data and job.test_data.format,
        **asdict(job.cluster),
    }
    encoded = job_to_json(job)
    for kind in ("parameters", "layers", "evaluators"):
        for item in encoded[kind]:
            settings |= _flattened(f"{kind}[{item['name']!r}]", item)
    return settings


def _flattened(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {name: value}
    return {
        key: leaf for part, item in value.items() for key, leaf in _flattened(f"{name}.{part}", item).items()
    }


@contextmanager
def _own_server(flags: TrainFlags, port: int, log: Log) -> Iterator[None]:
    server, done = Server(flags, port, log), threading.Event()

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
