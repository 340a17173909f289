"""Reads CSV, TSV and the like into blocks of cells."""

import logging
from collections.abc import Iterator

import numpy as np

from paddle_lite._kernels.delimited import split
from paddle_lite.data.bad_lines import BadLine
from paddle_lite.data.blocks import Block
from paddle_lite.data.delimited_layout import HEAD_ROWS, MOST_FIELDS, Layout, Wanted, find_layout
from paddle_lite.data.files import display_name
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.text_blocks import Parsed, parse_file
from paddle_lite.errors import DataError

log = logging.getLogger(__name__)

_HEAD_LINES = 8 * HEAD_ROWS  # room for blank lines


def read_delimited(path: str, wanted: Wanted, skip_rows: int, noted: set[str]) -> Iterator[Block]:
    """`noted` holds the files whose layout has been logged."""
    source = display_name(path)
    layout: Layout | None = None

    def parse(text: bytes, first_line: int, last: bool) -> Parsed[Block | None]:
        nonlocal layout
        skipped = start = 0
        if layout is None:
            lines = text.splitlines(keepends=True)
            if (skipped := min(skip_rows + 1 - first_line, len(lines))) > 0:
                start = sum(map(len, lines[:skipped]))
            if len(lines) < skipped + _HEAD_LINES and not last:
                return Parsed(None, skipped, start)
            _require_text(text, source)
            layout = find_layout(text[start:], wanted, source)
            if layout.guess and path not in noted:
                noted.add(path)
                log.warning("%s: took %r for a header or a title, not data", source, layout.guess)
            skipped += layout.first_line
            start = sum(map(len, lines[:skipped]))
        block, line_count, used = _split(text[start:], layout, source, first_line + skipped, last)
        return Parsed(block, skipped + line_count, start + used)

    with prefetched(parse_file(path, parse), ahead=2) as blocks:  # splits while the caller hashes
        yield from filter(None, blocks)


def _require_text(text: bytes, source: str) -> None:
    if text.startswith(b"PAR1") and b"\0" in text:
        raise DataError(f"{source} is Parquet, which cannot be read from a pipe or compressed again")
    if b"\0" in text[:200]:
        raise DataError(f"{source} holds NUL bytes; if it is UTF-16 text, save it again as UTF-8")


def _split(text: bytes, layout: Layout, source: str, first_line: int, last: bool) -> tuple[Block, int, int]:
    cells, bounds, firsts, counts, lines, used, line_count = split(
        text, layout.separator.encode(), layout.quoting, last
    )
    lines += first_line

    def raw(row: int) -> list[bytes]:
        spans = bounds[firsts[row] : firsts[row] + min(abs(counts[row]), MOST_FIELDS)].tolist()
        return [cells[begin:end] for begin, end in spans]

    def bad_line(row: int) -> BadLine:
        values, line = raw(row), int(lines[row])
        for place, value in enumerate(values, 1):
            if not _is_utf8(value):
                return BadLine(source, line, place, f"{value[:60]!r} is not UTF-8; save the file as UTF-8")
        shown = layout.separator.encode().join(values[:61]).decode()[:60]
        if counts[row] < 0:
            problem = (
                f'the quotes in {shown!r} do not pair up; set quoting=False if " is an ordinary character'
            )
        else:
            problem = f"expected {layout.width} fields, got {counts[row]}: {shown!r}"
        return BadLine(source, line, None, problem)

    good = counts == layout.width
    if not _is_utf8(text):
        good &= [all(map(_is_utf8, raw(row))) for row in range(len(good))]
    others = np.flatnonzero(~good).tolist()
    unsplit = (bad_line(row) for row in others if counts[row] > MOST_FIELDS or b"".join(raw(row)).strip())
    block = Block(source, cells, bounds, firsts[good], layout.width, layout.places, lines[good], unsplit)
    return block, line_count, used


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
