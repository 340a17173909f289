"""The two checks of the job key.

The first is within ZeroMQ's own handshake, before which ZeroMQ takes in no message. A later check would be
too late: ZeroMQ limits the size of a frame, but buffers any number of frames until their message is whole.
The mechanism is CURVE, which also encrypts, or on loopback PLAIN, which is faster.

Then a trainer and a server prove the key to each other, over a fresh nonce from each. The password that
admits a trainer on loopback is not enough: it says nothing about the server, and whatever listens on the
port is shown it.
"""

import hmac
import secrets
import socket as sockets
import threading
from collections.abc import Callable
from contextlib import suppress

import zmq
from zmq.utils import z85

from paddle_lite.cluster.addresses import Address
from paddle_lite.cluster.errors import BadMessage
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Message, Socket
from paddle_lite.training.flags import MAX_TRAINERS

_USER = b"trainer"
# A ZMTP 3 greeting (ZeroMQ's RFC 23) begins with a signature and the major version.
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03"
_MECHANISM = slice(12, 32)
KEY_FIRST = "prove the job key first"
_MAX_CHALLENGES = 4 * MAX_TRAINERS


def check_peers(context: zmq.Context[Socket], key: JobKey, on_refusal: Callable[[str], None]) -> None:
    """Answers ZeroMQ's questions about each peer (ZAP, its RFC 27) until the context ends.

    It has a thread of its own, so that a busy server does not let a handshake expire.
    """
    expected = {b"PLAIN": _USER + key.password(), b"CURVE": z85.decode(key.curve_keys()[0])}
    handler = context.socket(zmq.REP)
    handler.linger = 0
    handler.bind("inproc://zeromq.zap.01")

    def answer() -> None:
        with handler, suppress(zmq.ContextTerminated):
            while True:
                version, request, _, host, _, mechanism, *credentials = handler.recv_multipart()
                admitted = hmac.compare_digest(b"".join(credentials), expected[mechanism])
                if not admitted:
                    on_refusal(host.decode())
                handler.send_multipart([version, request, b"200" if admitted else b"400", b"", b"", b""])

    threading.Thread(target=answer, name="paddle-lite admission", daemon=True).start()


def demand_key(socket: Socket, key: JobKey, encrypted: bool) -> None:
    """Sets up the server's next `bind`. A listener keeps the options that it was bound with."""
    if encrypted:
        socket.curve_secretkey, socket.curve_server = key.curve_keys()[1], True
    else:
        socket.plain_server = True


def offer_key(socket: Socket, key: JobKey, encrypted: bool) -> None:
    """Sets up the trainer's next `connect` to show the key."""
    if encrypted:
        public, secret = key.curve_keys()
        socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = public, public, secret
    else:
        socket.plain_username, socket.plain_password = _USER, key.password()


def mechanism_at(address: Address, seconds: float) -> bytes | None:
    """The mechanism in the peer's greeting: empty if it is not ZeroMQ's, or None if there is no greeting.

    ZeroMQ reports a CURVE server that refuses our key just as it does a port forwarder with no server
    behind it. Only the server greets.
    """
    with suppress(OSError), sockets.create_connection(address, seconds) as peer, peer.makefile("rb") as reply:
        peer.sendall(_GREETING)
        if reply.peek(1)[:1] not in (b"", _GREETING[:1]):
            return b""
        if len(greeting := reply.read(_MECHANISM.stop)) == _MECHANISM.stop:
            return greeting[_MECHANISM].rstrip(b"\0")
    return None


def server_has_key(key: JobKey, ask: Callable[[Message], Message]) -> bool:
    """Proves the key to a server, and checks that server's proof."""
    ours = secrets.token_hex(16)
    theirs = ask(Message({"op": "hello", "nonce": ours})).value("nonce", str)
    verdict = ask(Message({"op": "prove", "proof": key.proof("trainer", ours, theirs)}))
    return key.is_proof(verdict.value("proof", str), "server", ours, theirs)


class Challenges:
    """A server's side of the proofs, which `server_has_key` asks for."""

    def __init__(self, key: JobKey) -> None:
        self._key = key
        self._nonces: dict[bytes, tuple[str, str]] = {}  # by connection: the trainer's, and ours

    def answer(self, identity: bytes, message: Message) -> tuple[Message, bool | None]:
        """Returns the answer, and whether that peer has the key, once that is known."""
        operation, nonces = message.fields.get("op"), self._nonces
        if operation == "hello":
            ours = secrets.token_hex(16)
            nonces[identity] = message.value("nonce", str), ours
            if len(nonces) > _MAX_CHALLENGES:
                del nonces[next(iter(nonces))]
            return Message({"nonce": ours}), None
        if operation == "prove" and (both := nonces.pop(identity, None)):
            proven = self._key.is_proof(message.value("proof", str), "trainer", *both)
            return Message({"proof": self._key.proof("server", *both) if proven else ""}), proven
        raise BadMessage(KEY_FIRST)
