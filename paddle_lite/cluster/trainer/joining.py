"""A trainer's way into a job and out of it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from paddle_lite.cluster.addresses import Address, server_addresses
from paddle_lite.cluster.agreement import JobIdentity, common_settings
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
