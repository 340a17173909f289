"""Targets: the frames of a message, and edited requests that go on into a served job, with no socket."""

import copy
from functools import cache
from itertools import dropwhile
from unittest.mock import Mock

import numpy as np
import zmq

from fuzz.inputs import Choices
from fuzz.small_model import JOB, TABLES, new_store, small_heap, train
from paddle_lite.cluster.errors import BadMessage
from paddle_lite.cluster.protocol import Message, Request, decode, encode
from paddle_lite.cluster.server.job import ServedJob
from paddle_lite.job.json import job_to_json
from paddle_lite.training.flags import ClusterFlags

_FRAME_END = b"|#|"
_SETTINGS = {"--num_gradient_servers": 2, "--ports_num": 1}
_JOIN = Message({"op": "join", "trainer": 0, "start_timeout": 600, "settings": _SETTINGS})


def received(frames):
    return decode([zmq.Frame(bytes(frame)) for frame in frames])


def frames(data):
    message = received(data.split(_FRAME_END))
    _, *after_header = dropwhile(lambda frame: frame.endswith(b"\n"), data.split(_FRAME_END))
    assert b"".join(array.tobytes() for array in message.arrays.values()) == b"".join(after_header)


@cache
def _script():
    store, steps = new_store(), []
    train(store, [0, 1, 1], [1, 2], [3, 3, 4])

    def add(operation, trainers=(0,), arrays=None, **fields):
        steps.extend((each, Message({"op": operation} | fields, arrays or {})) for each in trainers)

    def call(method, name, arrays=None, section="rows", **fields):
        add("checkpoint", (0,), arrays, method=method, name=name, section=section, **fields)

    place = {"servers": 1, "server": 0, "shared_data": True}
    add("create", job=job_to_json(JOB), tables=TABLES, seed=1, samples=0, passes=0, **place)
    for name, section in (("table", "rows"), ("keyed", "rows"), ("keyed", "waiting")):
        state = store.parameter(name).read_state(section, 0, store.parameter(name).state_length(section))
        call("write_state", name, {"rows": state}, section, start=0)
    for name in ("table", "keyed"):
        call(
            "restore",
            name,
            {"rows": store.parameter(name).step_rates},
            scalars=store.parameter(name).scalars(),
        )
    ones, ids = np.ones((3, 2), np.float32), {f"ids/{name}": np.array([0, 2, 5]) for name in TABLES}
    call("write", "half", {"rows": ones}, start=3)
    call("write", "keyed", {"rows": ones, "keys": np.array([7, 8, 9])})
    add("round", (0, 1), samples=1, digest=1, stop=False)
    add("pull", (0, 1), ids, training=True, dense=["dense"])
    gradients = {f"gradient/{name}": ones for name in (*TABLES, "dense")} | {"counts/keyed": np.arange(1, 4)}
    add("push", (0, 1, 0, 1), ids | gradients, training=True, dense=["dense"], samples=1)
    add("finish_pass", (0, 1))
    add("gather", (0, 1), {"sums": ones}, value=1)
    add("pull", (1,), ids, training=False, dense=["dense"])
    for method in ("describe", "history", "read", "read_keys", "read_state"):
        call(method, "keyed", start=0, stop=2)
    call("read", "table", start=1, stop=6)
    add("stopping", stop=True)
    add("leave", (0, 1))
    return steps


def script():
    """A whole valid job of two trainers, as (trainer, message), to edit."""
    return [(trainer, Message(copy.deepcopy(each.fields), dict(each.arrays))) for trainer, each in _script()]


def serve(steps):
    """Returns the refusals, after which a job goes on."""
    job, refusals = ServedJob(_JOIN, ClusterFlags(), 1, Mock()), []
    for trainer in (0, 1):
        job.join(Request(trainer, _JOIN, encode))
    for trainer, message in steps:
        arrays = {
            name: array.view(np.uint8).reshape(*array.shape, array.itemsize) if array.dtype.names else array
            for name, array in message.arrays.items()
        }
        try:
            message = received(encode(Message(message.fields, arrays)))
            job.handle(message.value("op", str), Request(trainer, message, encode))
        except BadMessage as refusal:
            refusals.append(str(refusal))
    return refusals


def served_job(data):
    choices, steps = Choices(data[:24]), script()
    while choices:
        place, way = choices.one_of([0] * 8 + list(range(len(steps)))), choices.byte() % 8
        trainer, message = steps[place]
        if way < 3:
            choices.edit_json(message.fields)
        elif way == 3:
            steps.insert(choices.byte() % len(steps), (trainer ^ choices.byte() % 2, message))
        elif way == 4:
            del steps[place]
        elif message.arrays:
            name = choices.one_of(message.arrays)
            message.arrays[name] = choices.edited_array(message.arrays[name])
            if choices.byte() == 1:
                del message.arrays[name]
    with small_heap():
        refusals = serve(steps)
    assert data or not refusals


_PULL = Message({"op": "pull", "id": 1}, {"ids/table": np.array([1, 3]), "rows": np.ones((1, 2), np.float32)})
SEEDS = {frames: [_FRAME_END.join(map(bytes, encode(_PULL, size))) for size in (8, 1024)], served_job: [b""]}
