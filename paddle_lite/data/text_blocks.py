"""Streams a text file, plain or gzip, through a parser of whole lines."""

import codecs
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

from paddle_lite.data.files import STANDARD_INPUT, display_name
from paddle_lite.data.prefetch import prefetched
from paddle_lite.errors import DataError

Parsed = TypeVar("Parsed")

BLOCK_BYTES = 1 << 20
LONGEST_LINE = 16 << 20
_GZIP_MARK = b"\x1f\x8b"


def parse_file(path: str, parse: Callable[[bytes, int], tuple[Parsed, int]]) -> Iterator[Parsed]:
    """Calls `parse(whole lines, the first one's number)`, which returns its result and its count of lines.

    Another thread reads and decompresses meanwhile.
    """
    line, unfinished = 1, b""
    with prefetched(_read_blocks(path), ahead=2) as blocks:
        for block in blocks:
            # A CR ends a line by itself, but the last byte's LF may be in the next block.
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if len(unfinished) + len(block) > LONGEST_LINE:
                _check_length(unfinished + block, path, line)
            if not end:
                unfinished += block
                continue
            text, unfinished = b"".join([unfinished, memoryview(block)[:end]]), block[end:]
            parsed, lines = parse(text.removeprefix(codecs.BOM_UTF8) if line == 1 else text, line)
            line += lines
            yield parsed
    if unfinished:
        yield parse(unfinished.removeprefix(codecs.BOM_UTF8) if line == 1 else unfinished, line)[0]


def _check_length(text: bytes, path: str, line: int) -> None:
    if all(text.find(ending, 0, LONGEST_LINE + 1) < 0 for ending in (b"\n", b"\r")):
        raise DataError(
            f"{display_name(path)}, line {line}: the line is longer than the limit of "
            f"{LONGEST_LINE >> 20} MiB; is this text with one sample a line?"
        )


def _read_blocks(path: str) -> Iterator[bytes]:
    name = display_name(path)
    try:
        with open(0 if path == STANDARD_INPUT else path, "rb", closefd=path != STANDARD_INPUT) as file:
            mark = file.read(len(_GZIP_MARK))
            blocks = chain([mark], iter(partial(file.read, BLOCK_BYTES), b""))
            yield from _gunzip(blocks) if mark == _GZIP_MARK else blocks
    except OSError as error:
        raise DataError(f"cannot read {name}: {error.strerror}") from None
    except EOFError:
        raise DataError(f"{name}: the gzip data is truncated; copy or compress the file again") from None
    except zlib.error as error:
        raise DataError(f"{name}: the gzip data is damaged ({error})") from None


def _gunzip(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The gzip module works in small steps, and would wait for the GIL after each."""
    member = zlib.decompressobj(wbits=31)
    for block in blocks:
        while block:
            if member.eof:  # `cat` joins gzip files, and tapes pad them
                block = block.lstrip(b"\0")
                if not block:
                    break
                member = zlib.decompressobj(wbits=31)
            yield member.decompress(block, BLOCK_BYTES)
            block = member.unused_data if member.eof else member.unconsumed_tail
    if not member.eof:
        raise EOFError
