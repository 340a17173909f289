"""Reads CSV, TSV and the like into blocks of cells."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np
import xxhash

from paddle_lite._kernels.delimited import split
from paddle_lite.data.bad_lines import BadLine
from paddle_lite.data.files import display_name
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.tabular.blocks import Block
from paddle_lite.data.tabular.decimal_marks import DecimalMark
from paddle_lite.data.tabular.layout import MOST_FIELDS, TOP_ROWS, Layout, Wanted, find_layout
from paddle_lite.data.tabular.odd_rows import Form, form_of, is_heading, is_total
from paddle_lite.data.tabular.shifted_columns import check_label_is_absent
from paddle_lite.data.text.lines import Parsed, parse_file
from paddle_lite.errors import DataError

# The layout is found from this much of a file, whatever the size of its blocks.
TOP_BYTES = 1 << 16
_TOP_LINES = 24

_NEIGHBOURS = 20  # the rows that a first or last row is compared with
_FEWEST_UNTYPED_LINES = 8

# It is told a file's name and layout, and the digest of the lines that `skip_rows` passed over.
OnLayout = Callable[[str, Layout, str], None]


def read_delimited(path: str, wanted: Wanted, on_layout: OnLayout | None = None) -> Iterator[Block]:
    file = _File(display_name(path), wanted, on_layout)
    with prefetched(parse_file(path, file.parse), ahead=2) as blocks:  # It splits while the caller hashes.
        yield from file.with_last_row_checked(filter(None, blocks))


def read_layout(path: str, wanted: Wanted, on_layout: OnLayout) -> None:
    """Reads only as much of the file as shows its layout."""
    next(filter(None, parse_file(path, _File(display_name(path), wanted, on_layout).parse, TOP_BYTES)), None)


class _File:
    def __init__(self, source: str, wanted: Wanted, on_layout: OnLayout | None) -> None:
        self._source, self._wanted, self._on_layout = source, wanted, on_layout
        self._skip_rows, self._skipped_digest = wanted.skip_rows, ""
        self._layout: Layout | None = None
        self._decimal_mark = DecimalMark(".", ())
        self._has_rows = self._has_begun = False

    def parse(self, text: bytes, first_line: int, last: bool) -> Parsed[Block | None]:
        skipped = start = 0
        if self._layout is None:
            lines = text.splitlines(keepends=True)
            if first_line == 1 and self._skip_rows:
                if len(lines) < min(self._skip_rows, TOP_ROWS) and not last:
                    return Parsed(None, 0, 0)
                self._settle_skipping(lines)
            skipped = min(self._skip_rows + 1 - first_line, len(lines))
            start = sum(map(len, lines[:skipped]))
            ends = enumerate(accumulate(map(len, lines[skipped:])), 1)
            size = next((end for count, end in ends if count >= _TOP_LINES and end >= TOP_BYTES), None)
            if size is None and not last:
                return Parsed(None, skipped, start)
            self._layout = self._find_layout(text[start:][:size])
            self._has_begun = self._layout.first_line > 0
            skipped += self._layout.first_line
            start = sum(map(len, lines[:skipped]))
        block, line_count, used = self._split(self._layout, text[start:], first_line + skipped, last)
        block = self._decimal_mark.with_points(block)
        if not self._has_rows and len(block.firsts):
            self._has_rows, block = True, self._with_first_row_checked(self._layout, block)
        return Parsed(block, skipped + line_count, start + used)

    def _settle_skipping(self, lines: list[bytes]) -> None:
        """Scoring passes over only the very lines that training did, since any other may be a row."""
        skipped = b"\n".join(line.strip() for line in lines[: min(self._skip_rows, TOP_ROWS)])
        self._skipped_digest, known = xxhash.xxh3_64_hexdigest(skipped), self._wanted.known
        if self._wanted.scoring and known and self._skipped_digest not in known.skipped:
            self._skip_rows = 0

    def _find_layout(self, top: bytes) -> Layout:
        wanted = self._wanted
        if top.startswith(b"PAR1") and b"\0" in top:
            raise DataError(
                f"{self._source} is Parquet, which cannot be read from a pipe or compressed again"
            )
        if b"\0" in top[:200]:
            raise DataError(f"{self._source} holds NUL bytes; if it is UTF-16 text, save it again as UTF-8")
        layout = find_layout(top, wanted, self._source)
        if not layout.quoting and layout.separator and (wanted.known or not wanted.scoring):
            cells = [cell for row in layout.top_rows for cell in row]
            if cells and all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells):
                raise DataError(
                    f"{self._source} has every value in quotes, but the config reads them as ordinary "
                    "characters; save it without them, or set quoting=True"
                )
        check_label_is_absent(self._source, layout, wanted)
        if self._on_layout:
            self._on_layout(self._source, layout, self._skipped_digest)
        mark = wanted.decimal or ("." if layout.separator in (",", "") else None)
        self._decimal_mark = DecimalMark(mark, [name for name in layout.places if name in wanted.numeric])
        return layout

    def _split(self, layout: Layout, text: bytes, first_line: int, last: bool) -> tuple[Block, int, int]:
        source, width, is_first = self._source, len(layout.names), not self._has_rows
        # In one column, a blank line between rows is a row with a missing value.
        blank_rows = self._wanted.scoring and width == 1
        if blank_rows:
            text = _without_blank_end(text)
        cells, bounds, firsts, counts, lines, used, line_count = split(
            text, layout.separator.encode(), layout.quoting, last, blank_rows
        )
        spans_lines = np.diff(lines, append=line_count) > 1
        lines += first_line

        def raw(row: int) -> list[bytes]:
            spans = bounds[firsts[row] : firsts[row] + min(abs(counts[row]), MOST_FIELDS)].tolist()
            return [cells[begin:end] for begin, end in spans]

        def bad_line(row: int) -> BadLine:
            values, line = raw(row), int(lines[row])
            for place, value in enumerate(values, 1):
                if not _is_utf8(value):
                    problem = f"{value[:60]!r} is not UTF-8; save the file as UTF-8"
                    return BadLine(source, line, place, problem)
            joined = layout.separator.encode().join(values[:61]).decode()
            advice = 'set quoting=False if " is an ordinary character'
            if counts[row] < 0:
                problem = f"the quotes in {joined[:60]!r} do not pair up; {advice}"
            elif counts[row] == width:
                end = line + len(b"".join(values).splitlines()) - 1
                problem = f"a quote opens here and closes on line {end}, around what look like rows; {advice}"
            else:
                problem = f"expected {width} fields, got {counts[row]}: {joined[:60]!r}"
                if is_first and not good[:row].any():
                    problem += ". If this line is a title, delete it, or pass over it with skip_rows="
            return BadLine(source, line, None, problem)

        good = counts == width
        if not _is_utf8(text):
            good &= [all(map(_is_utf8, raw(row))) for row in range(len(good))]
        if layout.quoting and width > 1 and b'"' in text:
            for row in np.flatnonzero(good & spans_lines).tolist():
                good[row] = not self._swallows_rows(layout, layout.separator.encode().join(raw(row)))
        if blank_rows and not self._has_begun:
            leading = next((row for row in range(len(good)) if b"".join(raw(row)).strip()), len(good))
            good[:leading], self._has_begun = False, leading < len(good)
        others = np.flatnonzero(~good).tolist()
        unsplit = (bad_line(row) for row in others if counts[row] > MOST_FIELDS or b"".join(raw(row)).strip())
        block = Block(source, cells, bounds, firsts[good], width, layout.places, lines[good], unsplit)
        return replace(block, by_position=bool(layout.top_rows) and not layout.header), line_count, used

    def _swallows_rows(self, layout: Layout, row: bytes) -> bool:
        """Whether nearly all the lines of a row would be rows themselves, were its quotes ordinary."""
        wanted, lines, separator = self._wanted, row.splitlines(), layout.separator.encode()
        split_lines = [
            x.decode().split(layout.separator) for x in lines if x.count(separator) == len(layout.names) - 1
        ]
        if len(lines) < 2 or len(split_lines) < 0.9 * len(lines):
            return False
        typed = any(name in wanted.numeric or name == wanted.label for name in layout.names)
        fitting = sum(all(map(wanted.fits, layout.names, map(str.strip, cells))) for cells in split_lines)
        return fitting >= 0.9 * len(lines) and (typed or len(lines) >= _FEWEST_UNTYPED_LINES)

    def _with_first_row_checked(self, layout: Layout, block: Block) -> Block:
        wanted = self._wanted
        (row, first), *below = _filled(block, range(len(block.firsts))) or [(0, [])]
        label = dict(zip(layout.names, first, strict=False)).get(wanted.label or "", "")
        if not first or wanted.header is False or wanted.is_label(label):
            return block
        # With header=True, only a number shows that a file which is scored has none.
        is_expected = (
            wanted.header and not layout.first_line and all(form_of(x, ()) < Form.NUMBER for x in first)
        )
        if not (
            is_expected or is_heading(first, [cells for _, cells in below], layout.names, wanted.missing)
        ):
            return block
        shown = layout.separator.join(first)[:60]
        if layout.first_line:
            problem = "looks like units or a second header; delete it. If it is data, move it further down"
        else:
            problem = (
                "looks like a header or a title, but does not name the columns; put the header "
                f"{layout.separator.join(layout.names)[:200]!r} in its place. If it is data, move it further "
                "down, or set header=False"
            )
        return block.rejecting({row: f"{shown!r} {problem}"})

    def with_last_row_checked(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Holds each block back until the next one shows that it is not the last."""
        held: list[Block] = []
        for block in blocks:
            if _filled(block, range(len(block.firsts)), most=1):
                yield from held
                held.clear()
            held.append(block)
        if held and (rows := _filled(held[0], range(len(held[0].firsts))[::-1])):
            (row, cells), *above = rows
            if is_total(cells, [cells for _, cells in above], self._wanted.missing):
                problem = "looks like a total, not a sample; delete it. If it is data, move it further up"
                held[0] = held[0].rejecting({row: f"{' '.join(filter(None, cells))[:60]!r} {problem}"})
        yield from held


def _filled(block: Block, rows: range, most: int = _NEIGHBOURS + 1) -> list[tuple[int, list[str]]]:
    """The first of those rows that hold anything, each with its cells."""
    found = []
    for row in rows:
        if any(cells := block.row(row)):
            found.append((row, cells))
            if len(found) == most:
                break
    return found


def _without_blank_end(text: bytes) -> bytes:
    end = len(text.rstrip(b" \t\r\n"))
    return text[:end] + b"".join(text[end:].splitlines(keepends=True)[:1]) if end else b""


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
