"""A parameter server's socket: it admits peers that prove the key, and passes their requests to the job."""

import gc
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import zmq

from paddle_lite import machine
from paddle_lite.cluster.addresses import bracketed, is_ipv6, is_loopback, listening_places, loopback_alias
from paddle_lite.cluster.admission import KEY_FIRST, Challenges, check_peers, demand_key
from paddle_lite.cluster.errors import BadMessage, ClusterError, LostPeer
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Message, Request, Socket, decode, encode, frame_size, open_socket
from paddle_lite.cluster.server.job import ServedJob
from paddle_lite.errors import ConfigError, PaddleLiteError
from paddle_lite.events import announce
from paddle_lite.log import Log
from paddle_lite.records import mutable_record
from paddle_lite.training.flags import MAX_TRAINERS, ClusterFlags, read_server_flags
from paddle_lite.training.stopping import StopRequest

_TICK_SECONDS = 0.1
_MAX_STRANGER_BYTES = 1024
_MAX_FINAL_MESSAGES = 4 * MAX_TRAINERS


@mutable_record
class _Peer:
    """A connection that has proved the key."""

    host: str
    last_request: int
    trainer: int | None = None  # once it has joined


class Server:
    """Listens from the moment that it is made, and serves one job at a time."""

    def __init__(self, flags: ClusterFlags, port: int, log: Log, own_name: str = "") -> None:
        """`own_name` is what trainers call this host, if not by its host name."""
        machine.allow_open_files(flags.num_gradient_servers or 1, "the trainers' connections")
        self._flags, self._log, self._key = flags, log, JobKey(flags.key_file)
        self._threads = min(flags.pserver_num_threads or machine.default_threads(), machine.usable_cores())
        self._challenges = Challenges(self._key)
        self._peers: dict[bytes, _Peer] = {}
        self._job: ServedJob | None = None
        self._jobs_ended = 0
        self._failure: ClusterError | None = None  # of the last job
        self._context: zmq.Context[Socket] = zmq.Context()
        self._socket = open_socket(self._context, zmq.ROUTER, flags.peer_timeout)
        self._socket.router_mandatory = True  # so that sending to a lost peer fails
        self._socket.sndhwm = 0
        self._socket.backlog = MAX_TRAINERS
        try:
            check_peers(self._context, self._key, self._log_refusal)
            addresses = ", ".join(self._listen(port, own_name or socket.gethostname()))
            announce("server ready", addresses)
            log.info(f"Server ready on {addresses}")
        except BaseException:
            self._close()
            raise

    def serve(self, one_job: bool, stopping: Callable[[], bool]) -> None:
        """Once `stopping`, asks the job to save and stop, and returns when it has."""
        next_tick, jobs_freed = 0.0, 0
        try:
            with np.errstate(all="ignore"):
                while self._job or not (stopping() or (one_job and self._jobs_ended)):
                    if self._socket.poll(int(_TICK_SECONDS * 1000)):
                        self._receive()
                    if time.monotonic() > next_tick:
                        self._tick(stopping())
                        next_tick = time.monotonic() + _TICK_SECONDS
                    if jobs_freed < self._jobs_ended and not one_job:
                        gc.collect()  # a job's objects form cycles, which an idle server would never collect
                        jobs_freed = self._jobs_ended
        finally:
            self._close()
        if one_job and self._failure:
            raise self._failure

    def _close(self) -> None:
        self._socket.close()
        self._context.term()

    def _log_refusal(self, host: str) -> None:
        self._log.warning(f"Refused a peer on {host}: its job key is not the one in {self._key.path}")

    def _listen(self, first_port: int, own_name: str) -> list[str]:
        count = self._flags.ports_num + self._flags.ports_num_for_sparse
        if first_port + count > 2**16:
            raise ConfigError(f"{count} port(s) from --port={first_port} go past the last port, 65535")
        places = listening_places(self._flags)
        ports = range(first_port, first_port + count) if first_port else [0]
        endpoints = [self._bind(place, port) for place in places for port in ports]
        if first_port and (alias := loopback_alias(places, own_name)):
            with suppress(ConfigError):  # a server on another of this host's addresses may have taken it
                endpoints.append(self._bind(alias, first_port))
        return endpoints

    def _bind(self, place: str, port: int) -> str:
        demand_key(self._socket, self._key, encrypted=not is_loopback(place))
        self._socket.ipv6 = is_ipv6(place)
        endpoint = f"{bracketed(place)}:{port or '*'}"
        try:
            self._socket.bind(f"tcp://{endpoint}")
        except zmq.ZMQError as error:
            raise ConfigError(
                f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}; "
                "change --port, or --nics or --host"
            ) from None
        return self._socket.getsockopt_string(zmq.LAST_ENDPOINT).removeprefix("tcp://")

    def _receive(self) -> None:
        sender, *frames = self._socket.recv_multipart(copy=False)
        identity = sender.bytes
        peer = self._peers.get(identity)
        try:
            if peer:
                self._handle(identity, peer, decode(frames))
            else:
                self._admit(identity, frames)
        except BadMessage as error:
            self._send_error(identity, error)
        except Exception as error:  # the trainers' user needs the cause, and the next job needs the server
            cause = str(error) if isinstance(error, PaddleLiteError) else f"{type(error).__name__}: {error}"
            if peer:
                self._end_job(error if isinstance(error, ClusterError) else ClusterError(cause))
            else:  # nothing that a stranger sends may end a job
                self._send_error(identity, BadMessage(cause))

    def _admit(self, identity: bytes, frames: list[zmq.Frame]) -> None:
        if sum(map(len, frames)) > _MAX_STRANGER_BYTES:
            raise BadMessage(KEY_FIRST)
        message = decode(frames)
        number, host = message.number("id"), str(frames[0].get("Peer-Address"))
        answer, proven = self._challenges.answer(identity, message)
        if proven:
            self._peers[identity] = _Peer(host, number)
        elif proven is not None:
            self._log_refusal(host)
        self._answer(identity, number, answer)

    def _handle(self, identity: bytes, peer: _Peer, message: Message) -> None:
        number, operation = message.number("id"), message.value("op", str)
        if number <= peer.last_request:
            raise BadMessage(f"request {number} was received before, and is not applied again")
        peer.last_request = number
        answer = partial(self._answer, identity, number)
        if peer.trainer is None:
            if operation != "join":
                raise BadMessage("this connection is not part of a job")
            self._join(peer, Request(message.number("trainer", 0, MAX_TRAINERS - 1), message, answer))
        elif self._job:
            self._job.handle(operation, Request(peer.trainer, message, answer))
            if self._job.finished:
                self._end_job(None)

    def _join(self, peer: _Peer, request: Request) -> None:
        self._drop(self._unreachable())  # the last job's trainers may have died a moment ago
        job = self._job or ServedJob(request.message, self._flags, self._threads, self._log)
        job.check_admissible(request)
        self._job, peer.trainer = job, request.trainer
        job.join(request)

    def _tick(self, stopping: bool) -> None:
        lost = self._unreachable()
        for _ in range(_MAX_FINAL_MESSAGES if lost else 0):  # one that failed may have said why
            if not self._socket.poll(0):
                break
            self._receive()
        self._drop(lost)
        if self._job:
            try:
                self._job.tick(stopping)
            except ClusterError as error:
                self._end_job(error)

    def _unreachable(self) -> list[bytes]:
        return [identity for identity in self._peers if not self._send(identity, Message())]

    def _drop(self, identities: list[bytes]) -> None:
        for identity in identities:
            if (peer := self._peers.pop(identity, None)) and peer.trainer is not None:
                name = f"trainer {peer.trainer} (on {peer.host})"
                self._end_job(LostPeer.named(name, self._flags.peer_timeout))

    def _end_job(self, failure: ClusterError | None) -> None:
        for identity, peer in self._peers.items():
            if failure and peer.trainer is not None:
                self._send_error(identity, failure)
            peer.trainer = None
        # A copy has no traceback, which would keep the job's model in memory.
        self._job, self._failure = None, failure and type(failure)(*failure.args)
        self._jobs_ended += 1
        if failure:
            self._log.warning(f"The job failed: {failure}")
        else:
            self._log.info("The job has ended")

    def _answer(self, identity: bytes, number: int, message: Message) -> None:
        try:
            self._send(identity, Message(message.fields | {"id": number}, message.arrays))
        except BadMessage as error:  # too large, and perhaps not for the peer that is being served
            self._send_error(identity, error)

    def _send_error(self, identity: bytes, error: ClusterError) -> None:
        self._send(identity, Message({"error": str(error)[:4000], "kind": type(error).__name__}))

    def _send(self, identity: bytes, message: Message) -> bool:
        frames = encode(message, frame_size(self._flags.peer_timeout))
        with suppress(zmq.ZMQError):
            self._socket.send_multipart([identity, *frames], zmq.NOBLOCK, copy=False)
            return True
        return False


def serve(given: Mapping[str, object]) -> None:
    """Does what `paddle-lite pserver` does."""
    (flags, ignored), log, stop = read_server_flags(given), Log(), StopRequest()
    if ignored:
        log.info(f"These flags have no effect: {', '.join(f'--{name}' for name in ignored)}")
    with stop.listening():
        Server(flags, flags.port, log).serve(flags.one_job, lambda: bool(stop.signal_number))
