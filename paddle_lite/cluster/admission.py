"""Checks the job key within ZeroMQ's own handshake, before which ZeroMQ takes in no message.

A later check would be too late: ZeroMQ limits the size of a frame, but buffers any number of frames until
their message is whole. The mechanism is CURVE, which also encrypts, or on loopback PLAIN, which is faster.
"""

import hmac
import socket as sockets
import threading
from collections.abc import Callable
from contextlib import suppress

import zmq
from zmq.utils import z85

from paddle_lite.cluster.addresses import Address
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Socket

_USER = b"trainer"
# A ZMTP 3 greeting (ZeroMQ's RFC 23) begins with a signature and the major version.
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03"
_MECHANISM = slice(12, 32)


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
    """For the server's next `bind`. A listener keeps the options that it was bound with."""
    if encrypted:
        socket.curve_secretkey, socket.curve_server = key.curve_keys()[1], True
    else:
        socket.plain_server = True


def offer_key(socket: Socket, key: JobKey, encrypted: bool) -> None:
    """For the trainer's `connect`."""
    if encrypted:
        public, secret = key.curve_keys()
        socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = public, public, secret
    else:
        socket.plain_username, socket.plain_password = _USER, key.password()


def mechanism_at(address: Address, seconds: float) -> bytes | None:
    """The one that the peer's greeting names, empty if it is not ZeroMQ's, or None if there is no greeting.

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
