"""What libsvm and SimpleData files share: lines that begin with a label."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from paddle_lite._kernels import libsvm
from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.files import describe, display_name, files_of, is_stream
from paddle_lite.data.pipeline import streamed_batches
from paddle_lite.data.reader import Reader
from paddle_lite.data.text_blocks import parse_file
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource, Job

_LONGEST_QUOTE = 60
_MOST_BLOCKS_SEARCHED = 256  # for the largest index, once one is out of range
_ANY_INDEX = 2**63


@dataclass(frozen=True)
class Lines:
    """Some consecutive samples of a file."""

    path: str
    numbers: Indices  # each sample's line
    labels: Array  # float64, as written
    features: Slot

    def require_labels(self, valid: Array, problem: str) -> None:
        if not valid.all():
            first = valid.argmin()
            place = f"{display_name(self.path)}, line {self.numbers[first]}, field 1"
            raise DataError(f"{place}: label {self.labels[first]:.15g} {problem}")


class TextFileReader(Reader):
    def __init__(self, source: DataSource, job: Job, *, training: bool, seed: int) -> None:
        super().__init__(job, training=training, seed=seed)
        self.paths = files_of(source)
        self.description = describe(self.paths)
        self.one_pass_only = any(map(is_stream, self.paths))
        self._started = False

    @abstractmethod
    def read_file(self, path: str) -> Iterator[Batch]:
        """The file's samples, in chunks."""

    def read_pass(self, rng: np.random.Generator) -> Iterator[Batch]:
        if self.one_pass_only and self._started:
            raise DataError(f"{self.description} can be read only once; save the data in a file")
        self._started = True
        paths = [self.paths[i] for i in rng.permutation(len(self.paths))] if self.training else self.paths
        chunks = (chunk for path in paths for chunk in self.read_file(path))
        return streamed_batches(chunks, self.batch_size, rng if self.training else None)


def read_lines(path: str, *, rows: int = 0, width: int = 0) -> Iterator[Lines]:
    """Reads `index:value` pairs whose indices are below `rows`, or else `width` plain values a line."""

    def parse(text: bytes, first_line: int) -> tuple[Lines, int]:
        try:
            labels, lines, offsets, ids, values, line_count = libsvm.parse(text, rows, width)
        except libsvm.BadLine as bad:
            fault, line, position = bad.args
            problem = _explain(fault, text, position, rows, width, path)
            raise DataError(f"{display_name(path)}, line {first_line + line}{problem}") from None
        if width and values is not None:
            features = Slot(values=values.reshape(-1, width))
        else:
            features = Slot(values, ids, offsets)
        return Lines(path, first_line + lines, labels, features), line_count

    return parse_file(path, parse)


def _explain(fault: str, text: bytes, position: int, rows: int, width: int, path: str) -> str:
    """What is wrong with the field at `position`, worded to follow the line's number."""
    line_start = max(text.rfind(b"\n", 0, position), text.rfind(b"\r", 0, position)) + 1
    fields_before = len(text[line_start:position].split())
    raw = re.split(rb"[ \t\r\n]", text[position : position + _LONGEST_QUOTE])[0]
    field = raw.decode(errors="replace")
    place = f", field {fields_before + 1}: "
    if b"\0" in raw or "\ufffd" in field:
        return f"{place}{raw!r} is not text; the file must be ASCII or UTF-8, plain or in gzip"
    if fault == "width":
        return f": expected a label and {width} values (feat_dim), got {fields_before - 1} values"
    if fault == "label":
        return f"{place}the label {field!r} is not a number; a line has one label, and spaces between fields"
    if fault == "pair":
        return f"{place}expected index:value with a whole index of 0 or more, got {field!r}"
    if fault == "value":
        return f"{place}the value in {field!r} is not a finite float32 number"
    index = int(field.partition(":")[0])
    if index < rows:
        return f"{place}the index in {field!r} has more than 19 digits"
    needed = (
        _features_needed(path, index) if index < _ANY_INDEX and not is_stream(path) else f"{index} or more"
    )
    return (
        f"{place}the index in {field!r} is beyond the model's last feature, {rows - 1}; "
        f"this data needs features={needed}"
    )


def _features_needed(path: str, largest: int) -> str:
    """The largest index, so that one correction is enough. A long or faulty file gives a lower bound."""
    with suppress(DataError):
        for block, lines in enumerate(read_lines(path, rows=_ANY_INDEX)):
            assert lines.features.ids is not None
            largest = int(lines.features.ids.max(initial=largest))
            if block == _MOST_BLOCKS_SEARCHED:
                break
        else:
            return str(largest)
    return f"{largest} or more"
