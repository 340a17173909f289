"""Reads a file in blocks, and decompresses it as its first bytes say."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, repeat, takewhile
from typing import IO, Any, cast

from paddle_lite.data.files import display_name, opened
from paddle_lite.errors import DataError

_MARKS = {
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)},
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"PK\x03\x04": "zip",
}
_MARK_BYTES = max(map(len, _MARKS))
# zstd and lz4 files may begin with frames that hold no data: a mark, a length and that many bytes.
_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
_MOST_XZ_MEMORY = 512 << 20  # a header can ask for 4 GiB; xz -9 needs 65 MiB


def read_blocks(path: str, size: int, *, starts_small: bool = False) -> Iterator[bytes]:
    """The decompressed bytes, about `size` at a time. Truncation and damage raise DataError.

    With `starts_small` the blocks double up to that size, for a caller that may want only the first.
    """
    name, method = display_name(path), None

    def sizes() -> Iterator[int]:
        return chain((max(1, size >> halvings) for halvings in range(4 * starts_small, 0, -1)), repeat(size))

    try:
        with opened(path) as (file, check):
            start = file.read(_MARK_BYTES)
            while _SKIPPABLE_FRAME.match(start):
                method = "zstd"
                start = _after_frame(start, file)
            method = next((method for mark, method in _MARKS.items() if start.startswith(mark)), method)
            if method == "zip":
                raise DataError(f"{name} is a zip archive or a workbook; unpack it, or save it as CSV")
            if method in (None, "gzip", "bz2", "xz"):
                blocks: Iterator[bytes] = chain([start], takewhile(bool, map(file.read, sizes())))
                blocks = _decompress(blocks, method, sizes()) if method else blocks
            else:
                blocks = _decompress_with_arrow(_Rewound(start, file), method, size)
            for block in blocks:
                check()
                yield block
    except EOFError:
        raise DataError(f"{name}: the {method} data is truncated; copy or compress the file again") from None
    except OSError as error:
        if reason := getattr(error, "strerror", None):
            raise DataError(f"cannot read {name}: {reason}") from None
        raise DataError(f"{name}: the {method} data is damaged ({error})") from None


def _after_frame(start: bytes, file: IO[bytes]) -> bytes:
    """The first bytes after the skippable frame that `start` begins."""
    length = 8 + int.from_bytes(start[4:8], "little")
    left = length - len(start)
    while left > 0:
        if not (skipped := file.read(min(left, 1 << 16))):
            raise EOFError
        left -= len(skipped)
    return start[length:] + file.read(_MARK_BYTES - len(start[length:]))


class _Rewound(io.RawIOBase):
    """A file with its first bytes put back, which a pipe cannot do by seeking."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._start.read(size) or self._rest.read(size)


def _decompress_with_arrow(file: Any, method: str, size: int) -> Iterator[bytes]:
    import pyarrow

    with pyarrow.CompressedInputStream(pyarrow.PythonFile(file, "r"), method) as stream:
        yield from iter(partial(stream.read, size), b"")


def _decompressor(method: str) -> tuple[Callable[[], Any], type[Exception]]:
    """How to begin a member, and what damage raises. A Python may be built without bz2 or lzma."""
    if method == "gzip":
        from zlib_ng import zlib_ng  # twice as fast as zlib

        return partial(zlib_ng.decompressobj, wbits=31), cast(type[Exception], zlib_ng.error)
    if method == "bz2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    import lzma

    return partial(lzma.LZMADecompressor, memlimit=_MOST_XZ_MEMORY), lzma.LZMAError


def _decompress(blocks: Iterator[bytes], method: str, sizes: Iterator[int]) -> Iterator[bytes]:
    """The modules' file classes work in small steps, and would wait for the GIL after each.

    Those of bz2 and lzma also take a member with a damaged start for the end of the data.
    """
    new_member, damage = _decompressor(method)
    member, held, size = new_member(), bytearray(), next(sizes)
    for block in blocks:
        while block or not (member.eof or getattr(member, "needs_input", True)):
            if member.eof:  # `cat` joins compressed files, and tapes pad them
                block = block.lstrip(b"\0")
                if not block:
                    break
                member = new_member()
            try:
                piece = member.decompress(block, size)
            except damage as error:
                raise OSError(error) from None
            block = member.unused_data if member.eof else getattr(member, "unconsumed_tail", b"")
            if member.eof and len(held) + len(piece) < size:  # logs may have a member for each line
                held += piece
                continue
            if held:
                yield bytes(held)
                held.clear()
            yield piece
            size = next(sizes)
    yield bytes(held)
    if not member.eof:
        raise EOFError
