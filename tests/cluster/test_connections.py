"""Who can connect to a server, and over what kind of link."""

import resource
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import zmq
from support.cluster import JOIN_ALONE, TIMEOUT, contents
from support.command import COMMAND, as_flags

from paddle_lite.cluster.addresses import LOOPBACK, Address, server_addresses
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.errors import ClusterError, LostPeer
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import MAX_FRAME_BYTES, Message

JOIN = Message(JOIN_ALONE)

# Sends 200 MiB by each mechanism, and waits until the server has answered or hung up.
SEND_WITHOUT_THE_KEY = """
import sys, zmq
from paddle_lite.cluster.job_key import JobKey
guess = JobKey("other.key")
public, secret = guess.curve_keys()
curve = {"curve_serverkey": public, "curve_publickey": public, "curve_secretkey": secret}
for options in (
    {},
    {"plain_username": b"trainer", "plain_password": guess.password()},
    curve,
    curve | {"curve_serverkey": JobKey().curve_keys()[0]},
):
    peer = zmq.Context.instance().socket(zmq.DEALER)
    for name, value in options.items():
        setattr(peer, name, value)
    poller = zmq.Poller()
    poller.register(peer, zmq.POLLIN)
    poller.register(peer.get_monitor_socket(zmq.EVENT_DISCONNECTED), zmq.POLLIN)
    peer.connect(f"tcp://{sys.argv[1]}")
    try:
        peer.send_multipart([bytes(1 << 20)] * 200, zmq.NOBLOCK, copy=False)
    except zmq.Again:  # it has hung up already
        pass
    assert peer not in dict(poller.poll())
    peer.close(0)
"""


def address_of(server):
    return server_addresses(server.address, 0)[0]


@contextmanager
def listening(serve):
    """A port on loopback, which gives each connection to `serve` in a thread."""

    def run(work, *arguments):
        with suppress(OSError):
            work(*arguments)

    def accept():
        while True:
            peer = stack.enter_context(listener.accept()[0])
            threading.Thread(target=run, args=[serve, peer], daemon=True).start()

    with ExitStack() as stack, socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=run, args=[accept], daemon=True).start()
        try:
            yield Address(*listener.getsockname())
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def forward(peer, target, bytes_a_second=1e9):
    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
                time.sleep(len(data) / bytes_a_second)
            sink.shutdown(socket.SHUT_WR)

    with socket.create_connection(target) as server:
        threading.Thread(target=copy, args=[server, peer], daemon=True).start()
        copy(peer, server)


@pytest.mark.parametrize("host", [LOOPBACK, "10.9.9.9"])
def test_a_peer_without_the_key_gets_no_message_in(inside, host):
    Path("other.key").write_text("another key, long enough")
    inside("ip", "address", "add", "10.9.9.9/32", "dev", "lo").ends()
    server = inside(COMMAND, "pserver", f"--host={host}")
    address, idle = server.address, server.megabytes("VmHWM")
    inside(sys.executable, "-P", "-c", SEND_WITHOUT_THE_KEY, address).ends()
    server.until(f"Refused a peer on {host}")
    assert server.megabytes("VmHWM") < idle + 10


def test_a_frame_within_the_handshake_is_limited_too(cluster):
    with socket.create_connection(address_of(cluster.servers(1)[0]), 20) as peer:
        peer.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"PLAIN".ljust(52, b"\0"))
        peer.sendall(b"\x06" + (2 * MAX_FRAME_BYTES).to_bytes(8))  # announces a command of that size
        with suppress(ConnectionResetError):
            while peer.recv(100):  # times out unless the server hangs up
                pass


def test_a_message_may_take_longer_than_the_peer_timeout(cluster):
    target, values = address_of(cluster.servers(1, peer_timeout=3)[0]), np.arange(1 << 20)
    with listening(lambda peer: forward(peer, target, values.nbytes / 3)) as slow:
        connections = Connections([slow], JobKey(), 3, TIMEOUT)
        connections.ask(0, JOIN)
        answer = connections.ask(0, Message({"op": "gather"}, {"values": values}))
        connections.close()
    np.testing.assert_array_equal(answer.arrays["0/values"], values)


def test_a_server_that_freezes_under_a_large_message_is_lost(cluster, monkeypatch):
    # As at the default timeout, a frame is more than TCP's buffers can take.
    monkeypatch.setattr("paddle_lite.cluster.connections.frame_size", lambda _: MAX_FRAME_BYTES)
    (server,) = cluster.servers(1)
    connections = Connections([address_of(server)], JobKey(), 3, TIMEOUT)
    connections.ask(0, JOIN)
    deadline = time.monotonic() + 30

    def give_up():
        assert time.monotonic() < deadline

    connections.while_waiting = give_up
    server.popen.send_signal(signal.SIGSTOP)
    with pytest.raises(LostPeer, match="lost server 0"):
        connections.ask(0, Message({"op": "gather"}, {"values": np.zeros(64 << 20, np.uint8)}))
    connections.close()


def test_a_trainer_waits_for_the_server_behind_a_forwarder(cluster):
    target, too_early = address_of(cluster.servers(1)[0]), iter([True] * 8)
    with listening(lambda peer: peer.close() if next(too_early, False) else forward(peer, target)) as port:
        Connections([port], JobKey(), 60, TIMEOUT).close()
    assert not list(too_early)


@pytest.mark.parametrize("serve", [socket.socket.close, id], ids=["hangs up", "stays silent"])
def test_a_port_with_no_server_is_given_up(serve):
    with listening(serve) as port, pytest.raises(LostPeer, match="did not answer within --start_timeout=1"):
        Connections([port], JobKey(), peer_timeout=60, start_timeout=1)


def test_another_program_on_the_port_is_named():
    with (
        listening(lambda peer: peer.sendall(b"220 ready\r\n")) as port,
        zmq.Context() as context,
        context.socket(zmq.ROUTER) as other,
    ):
        for address in (port, Address(LOOPBACK, other.bind_to_random_port(f"tcp://{LOOPBACK}"))):
            with pytest.raises(ClusterError, match="is another program, or another version"):
                Connections([address], JobKey(), 60, TIMEOUT)


def test_the_password_is_never_sent_off_loopback(inside, model):
    inside("ip", "address", "add", "10.9.9.9/32", "dev", "lo").ends()
    serve = (
        "import sys, time, zmq; server = zmq.Context().socket(zmq.ROUTER); server.plain_server = True\n"
        "server.bind('tcp://10.9.9.9:7164'); time.sleep(900)"
    )
    inside(sys.executable, "-c", serve)
    trainer = inside(COMMAND, "train", *as_flags(config=model, local=0, pservers="10.9.9.9:7164"))
    assert "does not encrypt, but it is reached over the network" in trainer.ends(1)


def with_open_files(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


def test_400_connections_under_a_low_soft_limit_on_files(cluster):
    server = cluster.start(COMMAND, "pserver", "--port=0", **with_open_files(256, 2048))
    connect = f"""
from paddle_lite.cluster.connections import Address, Connections, JobKey
Connections([{address_of(server)!r}] * 400, JobKey(), 60, 100).close()
"""
    cluster.start(sys.executable, "-P", "-c", connect, **with_open_files(256, 2048)).ends()


def test_a_hard_limit_on_files_is_named(cluster, model):
    limits, pservers = with_open_files(256, 256), ",".join(f"{LOOPBACK}:{port}" for port in range(1, 100))
    server = cluster.start(COMMAND, "pserver", "--port=0", **limits)
    for process in (
        cluster.start(COMMAND, "train", *as_flags(config=model, local=0, pservers=pservers), **limits),
        cluster.start(COMMAND, "launch", *as_flags(config=model, trainers=200), **limits),
        *cluster.trainers(1, [server], config=model, num_gradient_servers=300),
    ):
        assert "open files, but the system allows 256; raise the limit" in process.ends(1)


@pytest.mark.parametrize("variant", ["rows=1000", "keyed=1,min_count=2"])
def test_the_size_of_frames_changes_no_byte(cluster, model, variant):
    rows = np.random.default_rng(0).integers(0, 200, (300, 2))
    Path("data.csv").write_text("a,b,label\n" + "".join(f"x{a},y{b},{int(a > b)}\n" for a, b in rows))
    arguments = f"{variant},batch_size=50,width=3000"
    for peer_timeout in (3, 60):  # frames of 32 rows, and of all
        job = {"config": model, "config_args": arguments, "peer_timeout": peer_timeout, "num_passes": 1}
        servers = cluster.servers(1, peer_timeout=peer_timeout)
        cluster.train_each(2, servers, [job | {"save_dir": f"out{peer_timeout}"}])
    assert contents("out3/pass-00000") == contents("out60/pass-00000")
