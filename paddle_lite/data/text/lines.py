"""Streams a text file, compressed or not, through a parser of whole lines."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from paddle_lite.data.files import display_name
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.text.decompression import read_blocks
from paddle_lite.errors import DataError

Result = TypeVar("Result", covariant=True)

BLOCK_BYTES = 1 << 20
LONGEST_LINE = 16 << 20


@dataclass(frozen=True)
class Parsed(Generic[Result]):
    """What a parser made of some text, and how much of the text it took."""

    result: Result
    lines: int
    used: int  # bytes; the rest is offered again, with more after it


def parse_file(
    path: str,
    parse: Callable[[bytes, int, bool], Parsed[Result]],
    block_bytes: int | None = None,
    *,
    enlarged: int = 1,
) -> Iterator[Result]:
    """Calls `parse(whole lines, the first one's number, whether it must use them all)`.

    Another thread reads and decompresses meanwhile.
    """
    line, unused, unfinished = 1, b"", b""

    def run(text: bytes, last: bool) -> Parsed[Result]:
        nonlocal line, unused
        text = text.removeprefix(codecs.BOM_UTF8) if line == 1 else text
        parsed = parse(text, line, last)
        line, unused = line + parsed.lines, text[parsed.used :]
        return parsed

    with prefetched(read_blocks(path, block_bytes or enlarged * BLOCK_BYTES), ahead=2) as blocks:
        for block in blocks:
            # A CR ends a line by itself, but the last byte's LF may be in the next block.
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if len(unfinished) + len(block) > LONGEST_LINE:
                _check_length(unfinished + block, path, line + len(unused.splitlines()))
            if not end:
                unfinished += block
                continue
            text, unfinished = b"".join([unused, unfinished, memoryview(block)[:end]]), block[end:]
            yield run(text, len(unused) > LONGEST_LINE).result
    if unused or unfinished:
        yield run(unused + unfinished, True).result


def _check_length(text: bytes, path: str, line: int) -> None:
    if all(text.find(ending, 0, LONGEST_LINE + 1) < 0 for ending in (b"\n", b"\r")):
        raise DataError(
            f"{display_name(path)}, line {line}: the line is longer than the limit of "
            f"{LONGEST_LINE >> 20} MiB; is this text with one sample a line?"
        )
