"""Streams a text file, compressed or not, through a parser of whole lines."""

import codecs
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from paddle_lite.data.files import display_name, is_stream
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.text.decompression import read_blocks
from paddle_lite.errors import DataError
from paddle_lite.records import record

Result = TypeVar("Result", covariant=True)

BLOCK_BYTES = 1 << 20
LONGEST_LINE = 16 << 20
_KEPT: dict[str, tuple[Iterator[bytes], list[bytes]]] = {}  # by pipe: its blocks to come, and those read


@record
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
    blocks: Iterator[bytes] | None = None,
) -> Iterator[Result]:
    """Calls `parse(whole lines, the first one's number, whether it must use them all)`.

    Another thread reads and decompresses meanwhile. `blocks` are the file's, if it is open already.
    """
    line, unused, unfinished = 1, b"", b""

    def run(text: bytes, last: bool) -> Parsed[Result]:
        nonlocal line, unused
        text = text.removeprefix(codecs.BOM_UTF8) if line == 1 else text
        parsed = parse(text, line, last)
        line, unused = line + parsed.lines, text[parsed.used :]
        return parsed

    with prefetched(blocks or read_blocks(path, block_bytes or BLOCK_BYTES), ahead=2) as ready:
        for block in ready:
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


def peek(path: str, count: int, enlarged: int = 1, keep: bool = False) -> tuple[bytes, Iterator[bytes]]:
    """At least `count` bytes if the file has them, and all its blocks, since a pipe is read only once.

    With `keep`, a pipe's blocks are only the whole lines read so far, and the next call starts afresh.
    """
    blocks, first = _KEPT.pop(path, (read_blocks(path, enlarged * BLOCK_BYTES, starts_small=not keep), []))
    while sum(map(len, first)) < count and (block := next(blocks, None)) is not None:
        first.append(block)
    if keep and is_stream(path):
        _KEPT[path], top = (blocks, first), b"".join(first)
        return top, iter([top[: max(top.rfind(b"\n"), top.rfind(b"\r")) + 1] or top])

    def again() -> Iterator[bytes]:
        yield from first
        yield from blocks

    return b"".join(first), again()


def with_line_feeds(text: bytes) -> bytes:
    """Each line, the last too, ends in a line feed alone."""
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    return text if text.endswith(b"\n") else text + b"\n"


def is_utf8(text: bytes) -> bool:
    """Whether the bytes are text."""
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False


def _check_length(text: bytes, path: str, line: int) -> None:
    if all(text.find(ending, 0, LONGEST_LINE + 1) < 0 for ending in (b"\n", b"\r")):
        raise DataError(
            f"{display_name(path)}, line {line}: the line is longer than the limit of "
            f"{LONGEST_LINE >> 20} MiB; is this text with one sample a line?"
        )
