"""A message is a JSON header, then the raw bytes of each array that the header lists.

Each of these takes one frame, or several if it is large. A newline ends each header frame but the last.
"""

import json
import math
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import field
from typing import Any, TypeVar

import numpy as np
import zmq

from paddle_lite.arrays import Array
from paddle_lite.cluster.errors import BadMessage
from paddle_lite.records import mutable_record, record

VERSION = 2
MAX_FRAME_BYTES = 8 << 20
MAX_HEADER_BYTES = 16 << 20
MAX_MESSAGE_BYTES = 2 << 30
_FRAME_BYTES_A_SECOND = 128 << 10  # of --peer_timeout
_DTYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<i8", "|u1")}

Socket = zmq.Socket[bytes]
Value = TypeVar("Value")


def end_to_end(parts: Sequence[Array]) -> Array:
    """Concatenates the arrays, without a copy if there is only one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class _Received(UserDict[str, Any]):
    """Keeps each array as the blocks of rows that its frames held, until it is wanted whole."""

    def __getitem__(self, name: str) -> Array:
        return end_to_end(self.data[name])


@mutable_record(slots=True)
class Message:
    """Its methods give a field or an array only if it is what the receiver expects."""

    fields: dict[str, Any] = field(default_factory=dict)
    arrays: MutableMapping[str, Array] = field(default_factory=dict)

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
        return end_to_end(self.blocks(name, dtype, *shape))

    def blocks(self, name: str, dtype: type, *shape: int | None) -> list[Array]:
        """Gives `array` in blocks of rows, which saves a copy for a caller that joins them anyway."""
        if name in self.arrays:
            blocks = self.arrays.data[name] if isinstance(self.arrays, _Received) else [self.arrays[name]]
            found = blocks[0].shape and (sum(map(len, blocks)), *blocks[0].shape[1:])
            if (blocks[0].dtype, len(found)) == (np.dtype(dtype), len(shape)) and all(
                wanted in (None, size) for wanted, size in zip(shape, found, strict=True)
            ):
                return blocks
        raise BadMessage(f"array {name!r} must hold {np.dtype(dtype)} in the shape {shape}")


@record(slots=True)
class Request:
    """A trainer's message as a server sees it. The answer may be given later."""

    trainer: int
    message: Message
    answer: Callable[[Message], None]


def frame_size(peer_timeout: int) -> int:
    """Only a whole frame is a sign of life, so one must cross a slow link within the timeout.

    Frames are no smaller than that demands, because joining them may cost the receiver a copy.
    """
    return min(peer_timeout * _FRAME_BYTES_A_SECOND, MAX_FRAME_BYTES)


def encode(message: Message, frame_bytes: int = MAX_FRAME_BYTES) -> list[Any]:
    """The frames share the arrays' memory, which must not change until they are sent."""
    arrays = {name: np.asarray(array, order="C") for name, array in message.arrays.items()}
    layout = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    header = json.dumps({"version": VERSION, "fields": message.fields, "arrays": layout}).encode()
    _check_size(len(header), {name: array.nbytes for name, array in arrays.items()})
    *leading, last = _split(header, frame_bytes)
    frames = [*(piece + b"\n" for piece in leading), last]
    for array in arrays.values():
        if array.nbytes <= frame_bytes:
            frames.append(array)
        else:
            rows = array if array[0].nbytes <= frame_bytes else array.ravel()
            frames += _split(rows, frame_bytes // rows[0].nbytes)
    return frames


def _split(data: bytes | Array, size: int) -> list[Any]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def decode(frames: Sequence[zmq.Frame]) -> Message:
    """Checks a message's version, size and layout, and raises BadMessage for anything amiss."""
    unread = iter(frames)
    try:
        pieces = [next(unread).bytes]
        while pieces[-1].endswith(b"\n"):
            pieces.append(next(unread).bytes)
        text = b"".join(piece.removesuffix(b"\n") for piece in pieces)
        _check_size(len(text), {"arrays": sum(map(len, frames[len(pieces) :]))})
        header = json.loads(text)
        if header["version"] != VERSION:
            raise BadMessage(
                f"protocol version {header['version']!r:.20} met version {VERSION}; "
                "every host must run the same version"
            )
        arrays = _Received({name: _blocks(unread, *layout) for name, layout in header["arrays"].items()})
        if next(unread, None) is not None:
            raise ValueError("the header does not list every frame")
        return Message(dict(header["fields"]), arrays)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, StopIteration) as error:
        raise BadMessage(f"malformed message ({type(error).__name__}: {error!s:.100})") from None


def _blocks(frames: Iterator[zmq.Frame], dtype: str, shape: list[int]) -> list[Array]:
    if not all(type(size) is int and size >= 0 for size in shape):  # NumPy would fill in a size of -1
        raise ValueError(f"{shape} is not a shape")
    pieces: list[Array] = []
    missing, row_size = math.prod(shape), math.prod(shape[1:])
    while missing > 0 or not pieces:
        piece = np.frombuffer(next(frames).buffer, _DTYPES[dtype])
        pieces.append(piece if piece.flags.aligned else piece.copy())  # small frames lie anywhere in a buffer
        missing -= len(piece)
    if len(pieces) == 1 or missing or not shape or any(len(piece) % row_size for piece in pieces):
        return [end_to_end(pieces).reshape(shape)]
    return [piece.reshape(-1, *shape[1:]) for piece in pieces]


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
    # No heartbeat can follow a frame that a lost peer never takes, so TCP must give up too.
    socket.tcp_maxrt = socket.heartbeat_timeout
    socket.maxmsgsize = MAX_FRAME_BYTES + 1024  # encryption adds a few bytes to a frame
    socket.linger = 1000  # milliseconds for a final message to leave
    return socket
