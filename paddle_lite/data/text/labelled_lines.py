"""What libsvm, libffm and SimpleData files share: lines that begin with a label."""

import heapq
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from paddle_lite._kernels import libsvm
from paddle_lite.arrays import Array, Indices
from paddle_lite.data.bad_lines import BadLine, Report
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.files import display_name, is_stream
from paddle_lite.data.samples import take
from paddle_lite.data.text.formats import TELLING_BYTES, format_of, refusal
from paddle_lite.data.text.lines import Parsed, parse_file, peek
from paddle_lite.errors import DataError
from paddle_lite.records import record

ANY_INDEX = 2**64 - 1
_LONGEST_QUOTE = 60
_MOST_BLOCKS_SEARCHED = 256  # for the largest index, once one is out of range


@record
class Syntax:
    """What follows the label on each line."""

    last_index: int = 0
    width: int = 0  # of plain values; 0 for index:value pairs
    fields: bool = False  # field:index:value
    needs_label: bool = True
    keys_by_field: bool = False  # an id is the hash of its field and its index


@record
class Lines:
    """Some consecutive samples of a file."""

    source: str
    numbers: Indices  # each sample's line
    labels: Array  # float64, as written
    groups: Indices | None  # the key of `qid:`, or 0
    features: Slot
    fields: Array | None  # libffm's, of each id
    unparsed: Iterator[BadLine]  # the lines between them

    def rows(
        self, slots: dict[str, Slot], valid: Array, problem: Callable[[int], str], report: Report
    ) -> Rows:
        """Reports every bad line in order, and keeps the `valid` samples."""
        invalid = (
            BadLine(self.source, int(self.numbers[i]), 1, problem(int(i))) for i in np.flatnonzero(~valid)
        )
        for bad in heapq.merge(self.unparsed, invalid, key=lambda bad: bad.line):
            report(bad)
        batch = Batch(slots, len(valid))
        return Rows(batch if valid.all() else take(batch, np.flatnonzero(valid)))


def read_lines(path: str, syntax: Syntax) -> Iterator[Lines]:
    """Streams a file's samples, with the bad lines between them."""
    source = display_name(path)
    needed = cache(lambda: _features_needed(path, syntax))

    def parse(text: bytes, first_line: int, last: bool) -> Parsed[Lines]:
        labels, lines, offsets, ids, values, line_count, groups, fields, faults = libsvm.parse(
            text, syntax.last_index, syntax.width, syntax.fields, syntax.needs_label, syntax.keys_by_field
        )
        if syntax.width and values is not None:
            features = Slot(values=values.reshape(-1, syntax.width))
        else:
            features = Slot(values, ids, offsets)
        unparsed = (
            BadLine(source, first_line + line, *_explain(fault, text, position, syntax, needed))
            for fault, line, position in faults
        )
        return Parsed(
            Lines(source, first_line + lines, labels, groups, features, fields, unparsed),
            line_count,
            len(text),
        )

    top, blocks = peek(path, TELLING_BYTES)
    if format := format_of(top):
        raise refusal(source, format)
    yield from parse_file(path, parse, blocks=blocks)


def _explain(
    fault: str, text: bytes, position: int, syntax: Syntax, needed: Callable[[], tuple[int, bool]]
) -> tuple[int | None, str]:
    """The number of the field at `position`, and what is wrong with it."""
    line_start = text.rfind(b"\n", 0, position) + 1
    line_start = text.rfind(b"\r", line_start, position) + 1 or line_start
    place = len(text[line_start:position].split()) + 1
    raw = re.split(rb"[ \t\r\n]", text[position : position + _LONGEST_QUOTE])[0]
    field = raw.decode(errors="replace")
    if b"\0" in raw or "\ufffd" in field:
        return place, f"{raw!r} is not text; the file must be ASCII or UTF-8"
    if fault == "width":
        return None, f"expected a label and {syntax.width} values (feat_dim), got {place - 2} values"
    if fault == "label":
        return place, f"the label {field!r} is not a number; a line has one label, and spaces between fields"
    if fault == "pair":
        form = "field:index:value" if syntax.fields else "index:value"
        return place, f"expected {form} with a whole index of 0 or more, got {field!r}"
    if fault == "value":
        libffm = (
            "; is this a libffm file?"
            if field.count(":") == 2 and not (syntax.fields or syntax.width)
            else ""
        )
        return place, f"the value in {field!r} is not a finite float32 number{libffm}"
    index = int([*field.split(":"), "0"][syntax.fields] or 0)
    if index <= syntax.last_index:
        return place, f"the index in {field!r} has more than 20 digits"
    if index > ANY_INDEX:
        return place, f"the index in {field!r} is beyond 64 bits"
    largest, certain = needed()
    return place, (
        f"the index in {field!r} is beyond the model's last feature, {syntax.last_index}; "
        f"this data needs features={max(largest, index)}{'' if certain else ' or more'}"
    )


def _features_needed(path: str, syntax: Syntax) -> tuple[int, bool]:
    """The largest index, so that one correction is enough, and whether the whole file was searched."""
    largest = 0
    if is_stream(path):
        return largest, False
    with suppress(DataError):
        for block, lines in enumerate(read_lines(path, replace(syntax, last_index=ANY_INDEX))):
            assert lines.features.ids is not None
            largest = int(lines.features.ids.view(np.uint64).max(initial=largest))
            if block == _MOST_BLOCKS_SEARCHED or next(lines.unparsed, None):
                break
        else:
            return largest, True
    return largest, False
