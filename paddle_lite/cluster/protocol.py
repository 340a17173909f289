"""A message is a JSON header, then one raw frame for each array that the header lists."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import zmq

from paddle_lite.arrays import Array
from paddle_lite.cluster.errors import BadMessage

VERSION = 1
MAX_HEADER_BYTES = 16 << 20
MAX_MESSAGE_BYTES = 2 << 30
_DTYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<i8", "|u1")}

Socket = zmq.Socket[bytes]
Value = TypeVar("Value")


@dataclass(slots=True)
class Message:
    """Its methods give a field or an array only if it is what the receiver expects."""

    fields: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def value(self, name: str, kind: type[Value]) -> Value:
        value = self.fields.get(name)
        if type(value) is not kind:
            raise BadMessage(f"field {name!r} must be of type {kind.__name__}, not {value!r:.60}")
        return value

    def number(self, name: str, lowest: int = 0, highest: int = 2**63 - 1) -> int:
        if not lowest <= (number := self.value(name, int)) <= highest:
            raise BadMessage(f"field {name!r} is {number!r:.60}, outside {lowest} to {highest}")
        return number

    def names(self, name: str, known: Mapping[str, object]) -> list[str]:
        names = self.value(name, list)
        if not all(isinstance(each, str) and each in known for each in names):
            raise BadMessage(f"field {name!r} names something unknown: {names!r:.100}")
        return names

    def array(self, name: str, dtype: type, *shape: int | None) -> Array:
        """None in `shape` allows any size."""
        array = self.arrays.get(name)
        if (
            array is None
            or (array.dtype, array.ndim) != (np.dtype(dtype), len(shape))
            or any(size not in (None, found) for size, found in zip(shape, array.shape, strict=True))
        ):
            raise BadMessage(f"array {name!r} must hold {np.dtype(dtype)} in the shape {shape}")
        return array


@dataclass(frozen=True, slots=True)
class Request:
    """A trainer's message as a server sees it. The answer may be given later."""

    trainer: int
    message: Message
    answer: Callable[[Message], None]


def encode(message: Message) -> list[Any]:
    """The frames share the arrays' memory, which must not change until they are sent."""
    arrays = {name: np.asarray(array, order="C") for name, array in message.arrays.items()}
    layout = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    header = json.dumps({"version": VERSION, "fields": message.fields, "arrays": layout}).encode()
    _check_size(len(header), {name: array.nbytes for name, array in arrays.items()})
    return [header, *arrays.values()]


def decode(frames: Sequence[zmq.Frame]) -> Message:
    _check_size(len(frames[0]), {"arrays": sum(map(len, frames[1:]))})
    try:
        header = json.loads(frames[0].bytes)
        if header["version"] != VERSION:
            raise BadMessage(
                f"protocol version {header['version']!r:.20} met version {VERSION}; "
                "every host must run the same version"
            )
        described = zip(header["arrays"].items(), frames[1:], strict=True)
        return Message(
            dict(header["fields"]), {name: _array(frame, *layout) for (name, layout), frame in described}
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise BadMessage(f"malformed message ({type(error).__name__}: {error!s:.100})") from None


def _array(frame: zmq.Frame, dtype: str, shape: list[int]) -> Array:
    array = np.frombuffer(frame.buffer, _DTYPES[dtype]).reshape(shape)
    if array.size != math.prod(shape):  # NumPy fills in a size of -1
        raise ValueError(f"{shape} is not a shape")
    return array if array.flags.aligned else array.copy()  # small frames lie anywhere in a shared buffer


def _check_size(header_bytes: int, array_bytes: Mapping[str, int]) -> None:
    if header_bytes > MAX_HEADER_BYTES:
        raise BadMessage(f"a header of {header_bytes:,} bytes is over the limit of {MAX_HEADER_BYTES:,}")
    if (total := sum(array_bytes.values())) > MAX_MESSAGE_BYTES:
        largest = max(array_bytes, key=array_bytes.__getitem__)
        raise BadMessage(
            f"a message of {total:,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}, and {largest!r} takes "
            f"{array_bytes[largest]:,} of them; use more servers or a smaller batch_size"
        )


def open_socket(context: zmq.Context[Socket], kind: int, peer_timeout: int) -> Socket:
    """ZeroMQ's own thread answers heartbeats, so a peer that is only busy is never taken for lost."""
    socket = context.socket(kind)
    milliseconds = min(peer_timeout * 1000, 2**31 - 1)
    socket.heartbeat_ivl, socket.heartbeat_timeout = milliseconds // 10, milliseconds * 7 // 10
    socket.maxmsgsize = MAX_MESSAGE_BYTES + 1024  # encryption adds a few bytes to a frame
    socket.linger = 1000  # milliseconds for last words to leave
    return socket
