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
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.decimal_marks import DecimalMark
from paddle_lite.data.tabular.layout import (
    MOST_FIELDS,
    TOP_ROWS,
    FileLayout,
    FileSpec,
    find_layout,
    refuse_nul_bytes,
)
from paddle_lite.data.tabular.odd_rows import Form, form_of, is_heading, is_total
from paddle_lite.data.tabular.quotes import quotes_everything, swallows_rows
from paddle_lite.data.tabular.shifted_columns import check_label_is_absent
from paddle_lite.data.text.lines import Parsed, is_utf8, parse_file
from paddle_lite.errors import DataError

# The layout is found from this much of a file, whatever the size of its blocks.
TOP_BYTES = 1 << 16
_TOP_LINES = 24

_NEIGHBOURS = 20  # the rows that a first or last row is compared with
_SUMMED_ROWS = 200  # those that a total is compared with

# It is told a file's name and layout, the digest of what `skip_rows` passed over, and its decimal mark.
OnLayout = Callable[[str, FileLayout, str, str | None], None]


def read_delimited(
    path: str, spec: FileSpec, on_layout: OnLayout | None = None, chunks: Iterator[bytes] | None = None
) -> Iterator[CellBlock]:
    """Streams the rows below the file's header. Each block also carries the bad lines among its rows."""
    file = _DelimitedFile(display_name(path), spec, on_layout)
    parsed = parse_file(path, file.parse, blocks=chunks)
    with prefetched(parsed, ahead=2) as blocks:  # It splits while the caller hashes.
        yield from file.with_last_row_checked(filter(None, blocks))


def read_layout(path: str, spec: FileSpec, on_layout: OnLayout) -> None:
    """Reads only as much of the file as shows its layout."""
    file = _DelimitedFile(display_name(path), spec, on_layout)
    next(filter(None, parse_file(path, file.parse, TOP_BYTES)), None)


class _DelimitedFile:
    def __init__(self, source: str, spec: FileSpec, on_layout: OnLayout | None) -> None:
        self._source, self._spec, self._on_layout = source, spec, on_layout
        self._skip_rows, self._skipped_digest = spec.skip_rows, ""
        self._layout: FileLayout | None = None
        self._decimal_mark = DecimalMark(".", ())
        self._has_rows = self._has_begun = False

    def parse(self, text: bytes, first_line: int, last: bool) -> Parsed[CellBlock | None]:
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
        if self._on_layout:
            self._on_layout(self._source, self._layout, self._skipped_digest, self._decimal_mark.mark)
            self._on_layout = None
        if not self._has_rows and len(block.firsts):
            self._has_rows, block = True, self._with_first_row_checked(self._layout, block)
        return Parsed(block, skipped + line_count, start + used)

    def _settle_skipping(self, lines: list[bytes]) -> None:
        """Scoring passes over only the very lines that training did, since any other may be a row."""
        skipped = b"\n".join(line.strip() for line in lines[: min(self._skip_rows, TOP_ROWS)])
        self._skipped_digest, known = xxhash.xxh3_64_hexdigest(skipped), self._spec.known
        if self._spec.scoring and known and self._skipped_digest not in known.skipped:
            self._skip_rows = 0

    def _find_layout(self, top: bytes) -> FileLayout:
        spec = self._spec
        refuse_nul_bytes(top, self._source)
        layout = find_layout(top, spec, self._source)
        is_raw = not layout.quoting and layout.separator and (spec.known or not spec.scoring)
        if is_raw and quotes_everything(layout):
            raise DataError(
                f"{self._source} has every value in quotes, but the config reads them as ordinary "
                "characters; save it without them, or set quoting=True"
            )
        check_label_is_absent(self._source, layout, spec)
        self._decimal_mark = DecimalMark(
            spec.decimal or ("." if layout.separator in (",", "") else None),
            [name for name in layout.places if name in spec.numeric],
            expects_comma=bool(spec.known and layout.separator in spec.known.with_decimal_commas),
        )
        return layout

    def _split(
        self, layout: FileLayout, text: bytes, first_line: int, last: bool
    ) -> tuple[CellBlock, int, int]:
        source, width, is_first = self._source, len(layout.names), not self._has_rows
        # In one column, a blank line between rows is a row with a missing value.
        blank_rows = self._spec.scoring and width == 1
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
                if not is_utf8(value):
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
        if not is_utf8(text):
            good &= [all(map(is_utf8, raw(row))) for row in range(len(good))]
        if layout.quoting and b'"' in text:
            long_rows = [
                (row, values)
                for row in np.flatnonzero(good & spans_lines).tolist()
                if len(b"".join(values := raw(row)).splitlines()) > 1
            ]
            is_exceptional = len(long_rows) == 1 and len(good) > _NEIGHBOURS
            for row, values in long_rows:
                texts = [value.decode() for value in values]
                good[row] = not swallows_rows(texts, layout, self._spec, is_exceptional=is_exceptional)
        if blank_rows and not self._has_begun:
            leading = next((row for row in range(len(good)) if b"".join(raw(row)).strip()), len(good))
            good[:leading], self._has_begun = False, leading < len(good)
        others = np.flatnonzero(~good).tolist()
        unsplit = (bad_line(row) for row in others if counts[row] > MOST_FIELDS or b"".join(raw(row)).strip())
        block = CellBlock(source, cells, bounds, firsts[good], width, layout.places, lines[good], unsplit)
        return replace(block, by_position=layout.by_position), line_count, used

    def _with_first_row_checked(self, layout: FileLayout, block: CellBlock) -> CellBlock:
        spec = self._spec
        (row, first), *below = _filled(block, range(len(block.firsts))) or [(0, [])]
        label = dict(zip(layout.names, first, strict=False)).get(spec.label or "", "")
        if not first or spec.header is False or spec.is_label(label):
            return block
        # With header=True, only a number shows that a file which is scored has none.
        is_expected = (
            spec.header and not layout.first_line and all(form_of(x, ()) < Form.NUMBER for x in first)
        )
        if not (is_expected or is_heading(first, [cells for _, cells in below], layout.names, spec.missing)):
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

    def with_last_row_checked(self, blocks: Iterator[CellBlock]) -> Iterator[CellBlock]:
        """Holds each block back until the next one shows that it is not the last."""
        held: list[CellBlock] = []
        for block in blocks:
            if _filled(block, range(len(block.firsts)), most=1):
                yield from held
                held.clear()
            held.append(block)
        if held and (last := _filled(held[0], range(len(held[0].firsts))[::-1], most=1)):
            row, cells = last[0]
            above = (held[0].row(each) for each in range(max(row - _SUMMED_ROWS, 0), row))
            if is_total(cells, filter(any, above), self._spec.missing):
                problem = "looks like a total, not a sample; delete it. If it is data, move it further up"
                held[0] = held[0].rejecting({row: f"{' '.join(filter(None, cells))[:60]!r} {problem}"})
        yield from held


def _filled(block: CellBlock, rows: range, most: int = _NEIGHBOURS + 1) -> list[tuple[int, list[str]]]:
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
