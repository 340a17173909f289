"""Looks at a table before a model is made for it: at its header, its columns' values and its labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.files import (
    PARQUET,
    describe,
    display_name,
    entries_of,
    files_of,
    is_stream,
    starts_with,
)
from paddle_lite.data.items import Numbering
from paddle_lite.data.tabular import fasttext
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.delimited import TOP_BYTES
from paddle_lite.data.tabular.encoding import distinct_texts, label_codes
from paddle_lite.data.tabular.formats import read_cells
from paddle_lite.data.tabular.layout import FileSpec, first_row
from paddle_lite.data.tabular.odd_rows import Form, form_of
from paddle_lite.data.text.formats import FASTTEXT, JSON_LINES, VOWPAL_WABBIT, format_of, refusal
from paddle_lite.data.text.lines import peek
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource
from paddle_lite.job.entries import InMemory
from paddle_lite.records import mutable_record

if TYPE_CHECKING:
    from paddle_lite.data.tabular.arrow import ArrowColumns

# A survey reads the first number of rows, and goes on to the second while it may yet learn something.
_USUAL_ROWS, _MOST_ROWS = 100_000, 1_000_000
_FEWEST_ROWS = 1000  # to tell by that values seldom repeat
# A column is nearly distinct if under 5% of all rows have a value that four earlier ones had. Where more rows
# follow the first million, under 1% of those may have one that any earlier row had.
_OFTEN, _LEAST_OFTEN, _LEAST_REPEATED = 4, 0.05, 0.01
_MOST_SAMPLED_NUMBERS = 1 << 23  # of all the columns together
_MOST_LABELS = 100_000
_TEXTS_TRIED = 100
# A number as people write it, with marks between thousands, a currency or a per cent sign.
_AMOUNT = re.compile(r"[-+]?[$€£¥]?\s?(\d+|\d{1,3}([,.'\s]\d{3})+)([.,]\d+)?\s?[%€]?")


def header_of(source: DataSource) -> tuple[list[str], str | None]:
    """The first file's column names, or its first row if it has none; and its separator if it has one."""
    path = files_of(source)[0]
    if isinstance(path, InMemory) or starts_with(path, PARQUET):
        from paddle_lite.data.tabular.arrow import stored_names

        return stored_names(path, entries_of(source)[0]), None
    top = peek(path, 4 * TOP_BYTES, keep=is_stream(path))[0][: 4 * TOP_BYTES]
    if (format := format_of(top)) == FASTTEXT:
        return list(fasttext.COLUMNS), None
    if format == JSON_LINES:
        from paddle_lite.data.tabular.json_lines import keys_in

        return keys_in(top), None
    if format and not (format == VOWPAL_WABBIT and source.options["separator"] == "|"):
        raise refusal(display_name(path), format)
    return first_row(top, source.options["separator"], source.options["skip_rows"], display_name(path))


def _blocks(
    source: DataSource, columns: Sequence[str], separator: str, numeric: Collection[str] = (), label: str = ""
) -> Iterator[CellBlock]:
    """Of a pipe, only the top. Bad lines are left for training to report."""
    options = source.options
    spec = FileSpec(
        columns=columns,
        names=options["names"],
        droppable=(),
        numeric=numeric,
        missing=options["missing"],
        label=label or None,
        class_count=0,
        is_label=lambda cell: False,
        separator=options["separator"],
        decimal=options.get("decimal"),
        header=options["header"],
        quoting=options["quoting"],
        skip_rows=options["skip_rows"],
        scoring=False,
        known=None,
        several_labels=True,
    )

    def arrow_columns() -> "ArrowColumns":
        from paddle_lite.data.tabular.arrow import ArrowColumns

        return ArrowColumns(columns, dict.fromkeys(columns, separator), {}, canonical=True)

    for path in files_of(source):
        yield from (x for x in read_cells(path, spec, arrow_columns, keep=True) if len(x.firsts))


@mutable_record
class Column:
    """What the surveyed rows of one column hold."""

    has_lists: bool = False
    is_numeric: bool = True
    has_fractions: bool = False
    is_nearly_distinct: bool = False
    obstacle: str = ""  # a value that keeps a column of amounts from being read as numbers
    samples: list[Array] = field(default_factory=list)  # of its numbers
    codes: list[Indices] | None = field(default_factory=list)  # of its values, until enough have repeated

    def repeats(self, times: int) -> float:
        """The share of the rows whose value that many earlier ones have too."""
        if not self.codes:
            return 1.0
        self.codes[:] = [codes := np.sort(np.concatenate(self.codes))]
        return np.count_nonzero(codes[times:] == codes[:-times]) / max(len(codes), 1)

    def boundaries(self, rows: int) -> list[float]:
        """They make buckets of about equal counts. A common value has one of its own, as 0 often needs."""
        values, counts = np.unique(
            np.concatenate([np.empty(0, np.float32), *self.samples]), return_counts=True
        )
        buckets, weights = max(8, round(rows ** (1 / 3))), counts.astype(np.float64)
        for _ in range(8 if len(values) > buckets else 0):
            np.minimum(counts, weights.sum() / buckets, out=weights)
        if len(values) > buckets:
            middles = (weights.cumsum() - weights / 2) * buckets / weights.sum()
            values = values[np.flatnonzero(np.diff(middles.astype(int), prepend=-1))]
        return [float(str(value)) for value in values[1:]]  # Text gives 0.1 for the float32 nearest to it.


def survey_columns(
    source: DataSource, names: Sequence[str], numbers: Collection[str], separator: str
) -> tuple[dict[str, Column], int]:
    """Each of those columns, and the count of rows that were read. `numbers` are known to be numeric."""
    columns, missing = {name: Column() for name in names}, source.options["missing"]
    with_commas = {
        name
        for block in islice(_blocks(source, names, separator), 1)
        for name in (names if b"," in block.text else ())
        if _has_decimal_commas(
            block.keeping(np.arange(len(block.firsts))[:_TEXTS_TRIED]).values(name), missing
        )
    }
    rows, is_whole = 0, not any(map(is_stream, files_of(source)))
    next_look = _FEWEST_ROWS
    for block in _blocks(source, names, separator, {*numbers, *with_commas}):
        rows += len(block.firsts)
        for name, column in columns.items():
            if (
                not column.has_lists
                and separator.encode() in block.text
                and rows <= _USUAL_ROWS + len(block.firsts)
            ):
                column.has_lists = any(separator in value for value in block.values(name))
            if column.is_numeric:
                _add_numbers(column, block, name, missing, name in numbers, rows * len(names))
            if column.codes is not None:
                column.codes.append(label_codes(block, name)[block.filled(name)])
                if rows >= next_look and column.repeats(_OFTEN) >= _LEAST_OFTEN:
                    column.codes = None
        next_look = 2 * rows if rows >= next_look else next_look
        is_open = any(x.codes or x.has_fractions or name in numbers for name, x in columns.items())
        if rows >= (_MOST_ROWS if is_open else _USUAL_ROWS):
            is_whole = False
            break
    times, least = (_OFTEN, _LEAST_OFTEN) if is_whole else (1, _LEAST_REPEATED * rows / _MOST_ROWS)
    for column in columns.values():
        is_known = column.codes is not None and sum(map(len, column.codes)) >= _FEWEST_ROWS
        column.is_nearly_distinct = is_known and column.repeats(times) < least
    return columns, rows


def _has_decimal_commas(values: Sequence[str], missing: Collection[str]) -> bool:
    forms = {form_of(value, missing) for value in values}
    return forms <= {Form.EMPTY, Form.NUMBER} and any("," in value for value in values)


def _add_numbers(
    column: Column, block: CellBlock, name: str, missing: Sequence[str], is_named: bool, cells_so_far: int
) -> None:
    cells = block.cells(missing)
    values = cells.numbers(np.array([block.places[name]]), False, np.nan)[:, 0]
    if cells.has_faults() and not is_named:
        column.is_numeric = column.has_fractions = False
        column.samples.clear()
        column.obstacle = _obstacle(block, name, missing)
        return
    values = values[~np.isnan(values)]
    column.has_fractions |= bool((values != np.floor(values)).any())
    column.samples.append(values[:: 1 + cells_so_far // _MOST_SAMPLED_NUMBERS].copy())


def _obstacle(block: CellBlock, name: str, missing: Collection[str]) -> str:
    """Empty unless the column is mostly amounts, of which some are more than digits."""
    top = block.keeping(np.flatnonzero(block.filled(name))[:_TEXTS_TRIED]).values(name)
    given = [value for value in top if form_of(value, missing) != Form.EMPTY]
    amounts = list(filter(_AMOUNT.fullmatch, given))
    if len(amounts) < 0.8 * len(given) or all(value.lstrip("-").isdecimal() for value in amounts):
        return ""
    values = [value for value in block.values(name) if value and value not in missing]
    return min(values, key=lambda value: (form_of(value, ()) == Form.NUMBER, "," not in value))


def survey_counts(source: DataSource, names: Sequence[str]) -> tuple[int, list[int]]:
    """The number of rows, and that of different values in each of those columns."""
    rows, numberings = 0, [Numbering() for _ in names]
    for block in _blocks(source, names, "|"):
        rows += len(block.firsts)
        for name, numbering in zip(names, numberings, strict=True):
            numbering.add(label_codes(block, name))
    if not rows:
        raise DataError(f"the training data is empty: there are no samples in {describe(files_of(source))}")
    return rows, list(map(len, numberings))


def survey_labels(source: DataSource, column: str, separator: str) -> Counter[str]:
    """How many rows have each label's text, until there are too many. `separator` joins Arrow's lists."""
    counts: Counter[str] = Counter()
    first: list[Any] = []  # the label of a first row that may be a header with other names
    for block in _blocks(source, [column], separator, label=column):
        is_first = not counts and block.by_position and source.options["header"] is not False
        if is_first and max(form_of(cell, ()) for cell in block.row(0)) < Form.SENTENCE:
            first = [block.value(0, block.places[column])]
        texts, places = distinct_texts(block, column)
        counts.update(dict(zip(texts, np.bincount(places).tolist(), strict=True)))
        if len(counts) > _MOST_LABELS:
            break
    is_header = first and counts[first[0]] == 1 and counts.total() > 10 * len(counts)
    for text in ["", *source.options["missing"], *(first if is_header else ())]:
        del counts[text]
    return counts
