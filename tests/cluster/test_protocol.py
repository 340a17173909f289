import json
import re
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zmq
from support.cluster import JOIN_ALONE

from paddle_lite.cluster import protocol
from paddle_lite.cluster.admission import offer_key
from paddle_lite.cluster.errors import BadMessage
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.placement import check_dense_size, place
from paddle_lite.cluster.protocol import Message, decode, encode
from paddle_lite.errors import ConfigError
from paddle_lite.job import Init, Job, Parameter
from paddle_lite.job.json import job_to_json
from paddle_lite.optim import Momentum

PULL = {"op": "pull", "training": True, "dense": []}
PUSH = PULL | {"op": "push", "samples": 1}
READ = {"op": "checkpoint", "method": "read", "name": "table", "section": "rows", "start": 0, "stop": 4}
IDS, ONES = {"ids/table": np.array([1, 3])}, np.ones((2, 2), np.float32)


class Peer:
    """A bare socket to the test's own server. It has the password, but has yet to prove the key."""

    def __init__(self, context, server):
        self.socket, self.requests = context.socket(zmq.DEALER), 0
        self.socket.rcvtimeo = 300_000
        offer_key(self.socket, JobKey(), encrypted=False)
        self.socket.connect(f"tcp://{server.address}")

    def send(self, frames):
        self.socket.send_multipart(frames)
        while not (answer := decode(self.socket.recv_multipart(copy=False))).fields:
            pass
        return answer

    def ask(self, fields, arrays=None):
        self.requests += 1
        return self.send(encode(Message({"id": self.requests} | fields, arrays or {})))

    def prove(self, key):
        nonce = self.ask({"op": "hello", "nonce": "n"}).fields["nonce"]
        return self.ask({"op": "prove", "proof": key.proof("trainer", "n", nonce)}).fields["proof"]


@pytest.fixture
def connect(cluster):
    (server,), context = cluster.servers(1), zmq.Context()
    yield lambda: Peer(context, server)
    context.destroy(0)


@pytest.fixture
def trainer(connect):
    """It is in a job with a table of zeros, and has pulled rows 1 and 3."""
    peer, table = connect(), Parameter("table", 4, 2, Init(), Momentum(learning_rate=1))
    assert peer.prove(JobKey())
    peer.ask(JOIN_ALONE)
    create = {
        "op": "create",
        "job": job_to_json(Job((), (table,), (), (), 1)),
        "tables": ["table"],
        "seed": 1,
    }
    peer.ask(create | {"samples": 0, "passes": 0, "shared_data": False, "servers": 1, "server": 0})
    assert not peer.ask(PULL, IDS).arrays["table"].any()
    return peer


def assert_one_step_works(trainer):
    trainer.ask(PUSH, {"gradient/table": ONES})
    repeated = trainer.ask(PUSH | {"id": trainer.requests}, {"gradient/table": ONES})
    assert "not applied again" in repeated.fields["error"]
    assert trainer.ask(READ).arrays["rows"][:, 0].tolist() == [0, -1, 0, -1]


def test_a_peer_with_only_the_password_reads_and_changes_nothing(connect, trainer):
    Path("other.key").write_text("another key, long enough")
    keyless, wrong = connect(), connect()
    assert not wrong.prove(JobKey("other.key"))
    abort = {"op": "abort", "cause": "", "lost": False}
    for peer in (keyless, wrong):
        for fields in (READ, PULL, PUSH, abort, {"op": "join"}, {"op": "prove", "proof": ""}):
            answer = peer.ask(fields, {"gradient/table": ONES})
            assert (answer.fields["error"], answer.arrays) == ("prove the job key first", {})
    assert_one_step_works(trainer)


def test_a_large_message_before_the_proof_is_refused_unread(connect, trainer):
    frames = encode(Message({"id": 1, "op": "hello", "nonce": "n"}, {"rows": np.zeros(1 << 20, np.uint8)}))
    assert connect().send(frames).fields["error"] == "prove the job key first"
    assert_one_step_works(trainer)


def test_bad_messages_get_an_error_and_the_job_goes_on(trainer):
    def header(**parts):
        return json.dumps({"version": protocol.VERSION, "fields": PULL, "arrays": {}} | parts).encode()

    for frames, error in [
        ([b""], "malformed"),
        ([b"[" * 100_000], "malformed"),
        ([header(version=1)], "protocol version 1"),
        ([header(), b"unlisted"], "malformed"),
        ([header(arrays={"ids/table": ["|O", [1]]}), bytes(8)], "malformed"),
        ([header(arrays={"ids/table": ["<i8", [2]]}), bytes(8)], "malformed"),
        ([header(arrays={"ids/table": ["<i8", [2]]}), bytes(8), bytes(16)], "malformed"),
        ([header(arrays={"ids/table": ["<i8", [-1]]}), bytes(8)], "malformed"),
        ([header() + b"\n"], "malformed"),
        ([b" " * protocol.MAX_FRAME_BYTES + b"\n"] * 2 + [header()], "over the limit"),
    ]:
        assert error in trainer.send(frames).fields["error"]
    write = READ | {"method": "write"}
    for fields, arrays, error in [
        ({"op": "format"}, {}, "unknown"),
        (PULL, {"ids/table": np.array([4])}, "outside"),
        (PULL, {"ids/table": np.array([-1])}, "outside"),
        (PULL, {"ids/table": np.ones(1)}, "must hold int64"),
        (PULL, {"ids/other": np.array([0])}, "no parameter 'other'"),
        (PULL | {"dense": ["table"]}, {}, "unknown"),
        (PUSH, {"gradient/table": ONES[:1]}, "shape (2, 2)"),
        (PUSH, {"gradient/table": ONES, "ids/table": np.array([9])}, "outside"),
        (PUSH | {"samples": -1}, {"gradient/table": ONES}, "outside"),
        (READ | {"stop": 5}, {}, "outside"),
        (write | {"start": 3}, {"rows": ONES}, "outside"),
    ]:
        assert error in trainer.ask(fields, arrays).fields["error"]
    assert_one_step_works(trainer)


@pytest.mark.parametrize("values", [0, 1, 15, 16, 17, 32, 100])
def test_a_message_of_any_size_comes_back_from_small_frames(values):
    arrays = {"ids": np.arange(values), "rows": np.arange(values * 3, dtype=np.float32).reshape(-1, 3)}
    arrays |= {"wide": arrays["rows"].T, "scalar": np.array(1.5)}
    frames = [zmq.Frame(bytes(frame)) for frame in encode(Message({"text": "é\n" * values}, arrays), 64)]
    assert max(map(len, frames)) <= 64 + len("\n")
    message = decode(frames)
    assert message.fields == {"text": "é\n" * values}
    for name, array in arrays.items():
        np.testing.assert_array_equal(message.arrays[name], array, strict=True)


def test_too_much_is_refused_before_it_is_sent():
    with pytest.raises(BadMessage, match=r"over the limit.*'rows' takes"):
        encode(Message({}, {"rows": np.empty(protocol.MAX_MESSAGE_BYTES + 1, np.uint8)}))


def test_a_wrong_key_or_setting_is_refused_with_the_remedy(cluster, model):
    Path("other.key").write_text("another key, long enough")
    servers = cluster.servers(1, num_gradient_servers=1)
    wrong_key = cluster.trainers(1, servers, config=model, key_file="other.key")[0]
    wrong_count = cluster.trainers(1, servers, config=model, num_gradient_servers=2)[0]
    assert "scp -p" in wrong_key.ends(1)
    assert "--num_gradient_servers is 2 on the trainer, but 1 on the server" in wrong_count.ends(1)
    assert JobKey().secret.decode() not in servers[0].log + wrong_key.log + wrong_count.log


def test_the_key_is_made_once_and_is_private():
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: JobKey().secret, range(8)))) == 1
    (path,) = Path("config/paddle-lite").iterdir()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    Path("copy").write_bytes(b"\xef\xbb\xbf" + JobKey().secret + b"\r\n")
    assert JobKey("copy").secret == JobKey().secret
    Path("copy").write_text("short")
    with pytest.raises(ConfigError, match="must hold 16"):
        JobKey("copy")


def test_dense_parameters_that_no_message_could_carry_are_refused_by_name():
    dense = [Parameter(name, rows, 2**14, Init(), None) for name, rows in [("small", 2), ("wide", 2**15)]]
    check_dense_size(dense, place(dense, [], servers=2))
    with pytest.raises(ConfigError, match="use more servers, or make 'wide' smaller"):
        check_dense_size(dense, place(dense, [], servers=1))


def test_a_batch_whose_rows_pass_the_limit_names_its_table(cluster, model):
    with_low_limit = (
        "from paddle_lite.cluster import protocol; protocol.MAX_MESSAGE_BYTES = 50000\n"
        "from paddle_lite.cli.main import main; main()"
    )
    server = cluster.start(sys.executable, "-P", "-c", with_low_limit, "pserver", "--port=0")
    (trainer,) = cluster.trainers(1, [server], config=model, config_args="batch_size=100,width=512")
    assert re.search(r"over the limit of 50,000, and 'table' takes .* smaller batch_size", trainer.ends(1))
