"""A trainer's connections to the servers."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import zmq
from zmq.utils.monitor import recv_monitor_message

from paddle_lite import machine
from paddle_lite.cluster.addresses import Address, bracketed, is_ipv6, is_loopback, resolve
from paddle_lite.cluster.admission import mechanism_at, offer_key, server_has_key
from paddle_lite.cluster.errors import BadMessage, ClusterError, LostPeer
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Message, Socket, decode, encode, frame_size, open_socket

_ERRORS = {kind.__name__: kind for kind in (LostPeer, BadMessage)}
_FINAL_MESSAGE_MILLISECONDS = 100
_IDLE_MILLISECONDS = 200
_RETRY_SECONDS = 0.1
_REFUSALS = 3  # in a row, since a server that is just ending can also greet and then hang up
_FILES_EACH = 4  # the TCP connection, and one for each of its ZeroMQ sockets
_SOCKETS_EACH = 3  # the connection's own, and the two ends of its monitor
_CLOSING_SOCKETS = 1000  # those of failed attempts count until ZeroMQ has disposed of them


class Ticket(NamedTuple):
    """Names a request that has been sent, so that its answer can be waited for later."""

    server: int
    request: int


class Connection:
    """The connection to one server, once each side has proved the key to the other."""

    def __init__(self, name: str, socket: Socket, peer_timeout: int) -> None:
        self.name, self.socket = name, socket
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CLOSED
        self.monitor = socket.get_monitor_socket(events)
        self.answers: dict[int, Message] = {}
        self._peer_timeout = peer_timeout
        self._requests = 0

    def send(self, message: Message) -> int:
        self._requests += 1
        numbered = Message(message.fields | {"id": self._requests}, message.arrays)
        self.socket.send_multipart(encode(numbered, frame_size(self._peer_timeout)), copy=False)
        return self._requests

    def receive(self) -> None:
        message = decode(self.socket.recv_multipart(copy=False))
        if "error" in message.fields:
            kind = _ERRORS.get(message.value("kind", str), ClusterError)
            raise kind(f"{self.name} reports: {message.fields['error']}")
        if "id" in message.fields:  # the others only probe whether we are here
            self.answers[message.number("id")] = message

    def lost(self) -> LostPeer:
        """Raises the server's own account instead, if it gave one."""
        while self.socket.poll(_FINAL_MESSAGE_MILLISECONDS):
            self.receive()
        return LostPeer.named(self.name, self._peer_timeout)

    def close(self, linger: int | None = None) -> None:
        self.socket.disable_monitor()
        self.monitor.close(0)
        self.socket.close(linger)


class Connections:
    """Any wait ends as soon as any server is lost, or reports that the job has failed."""

    def __init__(self, addresses: Sequence[Address], key: JobKey, peer_timeout: int, start_timeout: int):
        machine.allow_open_files(_FILES_EACH * len(addresses), f"connections to {len(addresses)} server(s)")
        self._context: zmq.Context[Socket] = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, _SOCKETS_EACH * len(addresses) + _CLOSING_SOCKETS)
        self._key, self._peer_timeout, self._start_timeout = key, peer_timeout, start_timeout
        self._deadline = time.monotonic() + start_timeout
        self._poller = zmq.Poller()
        self._connections: list[Connection] = []
        self.while_waiting: Callable[[], None] | None = None  # called several times a second by `wait`
        try:
            for index, address in enumerate(addresses):
                name = f"server {index} ({address})"
                self.while_waiting = partial(self._check_deadline, name)
                self._connect(name, address)
                if not server_has_key(key, partial(self.ask, index)):
                    raise self._wrong_key(name, "SERVER")
            self.while_waiting = None
        except BaseException:
            for connection in self._connections:
                connection.close(0)
            self._context.term()
            raise

    def __len__(self) -> int:
        return len(self._connections)

    def send(self, server: int, message: Message) -> Ticket:
        return Ticket(server, self._connections[server].send(message))

    def wait(self, ticket: Ticket) -> Message:
        answers = self._connections[ticket.server].answers
        while ticket.request not in answers:
            ready = dict(self._poller.poll(_IDLE_MILLISECONDS))
            if self.while_waiting:
                self.while_waiting()
            for connection in self._connections:
                if connection.socket in ready:
                    connection.receive()
                elif connection.monitor in ready:
                    error = connection.lost()
                    # A server may exit as soon as it has answered the job's last request.
                    if not any(answer.fields.get("last") for answer in connection.answers.values()):
                        raise error
                    self._poller.unregister(connection.monitor)
        answer = answers[ticket.request]
        return answer if answer.fields.get("last") else answers.pop(ticket.request)

    def ask(self, server: int, message: Message) -> Message:
        return self.wait(self.send(server, message))

    def ask_each(self, messages: Mapping[int, Message]) -> list[Message]:
        """The servers work at the same time."""
        tickets = [self.send(server, message) for server, message in messages.items()]
        return [self.wait(ticket) for ticket in tickets]

    def ask_all(self, message: Message) -> list[Message]:
        return self.ask_each(dict.fromkeys(range(len(self)), message))

    def close(self, failure: BaseException | None = None) -> None:
        """Tells the servers of a failure, so that the other trainers learn its cause."""
        for connection in self._connections:
            if failure:
                cause = str(failure) or type(failure).__name__
                with suppress(BadMessage):
                    connection.send(
                        Message({"op": "abort", "cause": cause, "lost": isinstance(failure, LostPeer)})
                    )
            connection.close()
        self._context.term()

    def _connect(self, name: str, address: Address) -> None:
        resolved, refusals = Address(resolve(address.host), address.port), 0
        while True:
            patience = min(self._peer_timeout, max(self._deadline - time.monotonic(), _RETRY_SECONDS))
            if (mechanism := mechanism_at(resolved, patience)) is None:
                refusals = 0
            elif self._shake_hands(name, resolved, _encrypts(name, resolved, mechanism)):
                return
            elif (refusals := refusals + 1) == _REFUSALS:
                raise self._wrong_key(name, bracketed(address.host))
            self._check_deadline(name)
            time.sleep(_RETRY_SECONDS)

    def _shake_hands(self, name: str, address: Address, encrypted: bool) -> bool:
        """Keeps the connection if ZeroMQ's handshake succeeds."""
        socket = open_socket(self._context, zmq.DEALER, self._peer_timeout)
        socket.routing_id = secrets.token_hex(16).encode()
        socket.rcvhwm = socket.handshake_ivl = 0
        socket.ipv6 = is_ipv6(address.host)
        offer_key(socket, self._key, encrypted)
        connection = Connection(name, socket, self._peer_timeout)
        self._connections.append(connection)
        socket.connect(f"tcp://{address}")
        while not connection.monitor.poll(_IDLE_MILLISECONDS):
            self._check_deadline(name)
        if recv_monitor_message(connection.monitor)["event"] != zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self._connections.pop().close(0)
            return False
        self._poller.register(connection.socket, zmq.POLLIN)
        self._poller.register(connection.monitor, zmq.POLLIN)
        return True

    def _check_deadline(self, name: str) -> None:
        if time.monotonic() > self._deadline:
            raise LostPeer(
                f"{name} did not answer within --start_timeout={self._start_timeout}; "
                "check that it runs, and its --port and --nics or --host"
            )

    def _wrong_key(self, name: str, host: str) -> ClusterError:
        return ClusterError(
            f"{name} does not have the job key in {self._key.path}. Give every host the same key, as with "
            f"`scp -p {host}:.config/paddle-lite/job.key {self._key.path}`, or name one with --key_file"
        )


def _encrypts(name: str, address: Address, mechanism: bytes) -> bool:
    """A server that listens on every interface encrypts on loopback too."""
    if mechanism not in (b"CURVE", b"PLAIN"):
        raise ClusterError(
            f"{name} is another program, or another version of paddle-lite; check --pservers and --port, and "
            "run the same version on every host"
        )
    if mechanism == b"PLAIN" and not is_loopback(address.host):
        raise ClusterError(
            f"{name} listens on its loopback, so it does not encrypt, but it is reached over the network; "
            "start it with --nics= to encrypt on all interfaces"
        )
    return mechanism == b"CURVE"
