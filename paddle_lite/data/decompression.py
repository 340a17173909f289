"""Reads a file in blocks, and decompresses it as its first bytes say."""

import io
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from paddle_lite.data.files import STANDARD_INPUT, display_name
from paddle_lite.errors import DataError

_MARKS = {
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)},
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"PK\x03\x04": "zip",
}


def read_blocks(path: str, size: int) -> Iterator[bytes]:
    name, method = display_name(path), None
    try:
        with open(0 if path == STANDARD_INPUT else path, "rb", closefd=path != STANDARD_INPUT) as file:
            start = file.read(max(map(len, _MARKS)))
            method = next((method for mark, method in _MARKS.items() if start.startswith(mark)), None)
            if method == "zip":
                raise DataError(f"{name} is a zip archive or a workbook; unpack it, or save it as CSV")
            if method in (None, "gzip"):
                blocks = chain([start], iter(partial(file.read, size), b""))
                yield from _gunzip(blocks, size) if method else blocks
            else:
                yield from _decompress(_Rewound(start, file), method, size)
    except EOFError:
        raise DataError(f"{name}: the {method} data is truncated; copy or compress the file again") from None
    except (OSError, zlib.error) as error:
        if reason := getattr(error, "strerror", None):
            raise DataError(f"cannot read {name}: {reason}") from None
        raise DataError(f"{name}: the {method} data is damaged ({error})") from None


class _Rewound(io.RawIOBase):
    """A file with its first bytes put back, which a pipe cannot do by seeking."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._start.read(size) or self._rest.read(size)


def _decompress(file: Any, method: str, size: int) -> Iterator[bytes]:
    import bz2
    import lzma

    if method in ("bz2", "xz"):
        stream: Any = bz2.open(file) if method == "bz2" else lzma.open(file)  # noqa: SIM115
    else:
        import pyarrow

        stream = pyarrow.CompressedInputStream(pyarrow.PythonFile(file, "r"), method)
    with stream:
        try:
            yield from iter(partial(stream.read, size), b"")
        except lzma.LZMAError as error:
            raise OSError(error) from None


def _gunzip(blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
    """The gzip module works in small steps, and would wait for the GIL after each."""
    member = zlib.decompressobj(wbits=31)
    for block in blocks:
        while block:
            if member.eof:  # `cat` joins gzip files, and tapes pad them
                block = block.lstrip(b"\0")
                if not block:
                    break
                member = zlib.decompressobj(wbits=31)
            yield member.decompress(block, size)
            block = member.unused_data if member.eof else member.unconsumed_tail
    if not member.eof:
        raise EOFError
