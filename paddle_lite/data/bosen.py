"""Petuum Bösen's data files.

The option "counts" says how many samples to take from the start of each file, or "count" for any file.
"""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from paddle_lite._kernels import libsvm
from paddle_lite._kernels.gather import gather_rows
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.bad_lines import BadLine, Report, Skipper
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.data.file_reader import Reading, Rows
from paddle_lite.data.files import files_of
from paddle_lite.data.indexed_reader import IndexedReader, MappedArrays
from paddle_lite.data.reader import layer_size
from paddle_lite.data.samples import running_total
from paddle_lite.data.text.labelled_lines import Syntax, read_lines
from paddle_lite.data.text.lines import Parsed, parse_file
from paddle_lite.data.text.numbers import Numbers
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource, Job

_SECOND_FIELD = re.compile(rb"(?:^|(?<=[\r\n]))[ \t]*\S+[ \t]+(?=\d+(?:\s|$))")
_POINTS_AT_ONCE = 256


class _BosenReader(IndexedReader):
    def __init__(self, source: DataSource, job: Job, reading: Reading) -> None:
        super().__init__(source, job, reading)
        self._width = layer_size(job, "features")
        self.slots = {"features": SlotType("dense", self._width)}
        if reading.labelled:
            self.slots |= self._label_slots(job)
            self.label = "label" if "label" in self.slots else None
        self.read_ahead()

    @abstractmethod
    def _label_slots(self, job: Job) -> dict[str, SlotType]: ...

    def _count(self, path: str) -> int | None:
        count: int | None = self.options.get("counts", {}).get(path, self.options.get("count"))
        return count if self.reading.labelled else None

    def _check_count(self, path: str, found: int) -> None:
        if found < (count := self._count(path) or 0):
            raise DataError(f"{path} ends after {found:,} of its {count:,} samples; correct the count")


class _DenseReader(_BosenReader):
    @cached_property
    def _columns(self) -> MappedArrays:
        batches = (rows.batch for rows in self.rows())
        chunks = ([s.values if s.ids is None else s.ids for s in batch.slots.values()] for batch in batches)
        return self.unpack(chunks, self.slots, list(map(self._count, self.paths)), self.options.get("labels"))  # type: ignore[arg-type]

    def sample_count(self) -> int:
        return len(self._columns[0])

    def gather(self, samples: Indices, rng: np.random.Generator) -> Batch:
        return _batch(*(column.take(samples, axis=0) for column in self._columns))


def _batch(features: Array, labels: Array | None = None) -> Batch:
    slots = {"features": Slot(values=features.astype(np.float32, copy=False))}
    return Batch(
        slots | ({} if labels is None else {"label": Slot(ids=labels.astype(np.int64))}), len(features)
    )


class LabelledRowsReader(_DenseReader):
    """On each line, a class from 0 and then the values."""

    def _label_slots(self, job: Job) -> dict[str, SlotType]:
        return {"label": SlotType("index", layer_size(job, "label"))}

    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        classes, count, done = self.slots["label"].dim if self.label else 0, self._count(path), 0
        for lines in read_lines(path, Syntax(width=self._width)):
            taken = len(lines.labels) if count is None else min(len(lines.labels), count - done)
            labels, done = lines.labels[:taken], done + taken
            valid = (labels >= 0) & (labels < classes) & (labels % 1 == 0) | (not self.label)
            for bad in lines.unparsed:
                if done != count or bad.line < lines.numbers[taken - 1]:
                    report(bad)
            for row in np.flatnonzero(~valid):
                problem = f"label {labels[row]:.15g} is not a whole number from 0 to {classes - 1}"
                report(BadLine(path, int(lines.numbers[row]), 1, problem))
            assert lines.features.values is not None
            yield Rows(_batch(lines.features.values[:taken][valid], labels[valid] if self.label else None))
            if done == count:
                return
        self._check_count(path, done)


class BinaryRowsReader(_DenseReader):
    """Bare values, of which any above 0 is 1. The option "labels" names a file with a number for each row."""

    def _label_slots(self, job: Job) -> dict[str, SlotType]:
        return {"label": SlotType("index", 0)} if self.options.get("labels") else {}

    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        labels, done = None, 0
        if labels_path := self.label and self.options["labels"]:
            whole = Numbers("a whole number", lambda numbers: (numbers % 1 == 0) & (abs(numbers) < 2**53))
            labels = np.concatenate([np.empty((0, 1)), *whole.rows(labels_path, 1, self._count(path))])[:, 0]
        for values in Numbers("a number", np.isfinite).rows(path, self._width, self._count(path)):
            done += len(values)
            if labels is not None and done > len(labels):
                break
            yield Rows(_batch(values > 0, None if labels is None else labels[done - len(values) : done]))
        if labels is not None and done != len(labels):
            raise DataError(
                f"{labels_path} has {len(labels):,} labels, which is not one for each row of {path}"
            )


class PairsReader(_BosenReader):
    """Differences of points, half of similar pairs and half of dissimilar ones. For scoring, the points.

    The option "pairs" has the path and count of the similar ones, then of the others.
    """

    def _label_slots(self, job: Job) -> dict[str, SlotType]:
        return {"similar": SlotType("index", 2)}

    @cached_property
    def _points(self) -> tuple[Indices, Indices, Floats]:
        chunks = (chunk for path in self.paths for chunk in self._read_points(path, Skipper(0)))
        self._held = lengths, ids, values = self.unpack(
            chunks, self._width, list(map(self._count, self.paths))
        )
        return running_total(lengths), ids, values

    @cached_property
    def _pairs(self) -> Array:
        points = len(self._points[0]) - 1
        numbers = Numbers(
            f"the number of a point, from 0 to {points - 1}",
            lambda n: (n >= 0) & (n < points) & (n % 1 == 0),
            row_on_each_line=True,
        )
        stamps = [
            os.path.getmtime(path) for path in files_of(DataSource("", tuple(dict(self.options["pairs"]))))
        ]
        rows = (rows for path, count in self.options["pairs"] for rows in numbers.rows(path, 2, count))
        return self.unpack(([each.astype(np.int64)] for each in rows), self.options["pairs"], stamps)[0]

    def sample_count(self) -> int:
        return len(self._pairs)

    def draw(self, count: int, rng: np.random.Generator) -> Indices:
        """The kinds take turns, so that each trainer's share of a batch has half of each."""
        similar, samples = self.options["pairs"][0][1], np.empty(count, np.int64)
        samples[0::2] = rng.integers(similar, size=len(samples[0::2]))
        samples[1::2] = rng.integers(similar, self.sample_count(), size=count // 2)
        return samples

    def gather(self, samples: Indices, rng: np.random.Generator) -> Batch:
        pairs = self._pairs[samples]
        left, right = (self._dense(*gather_rows(*self._points, side.copy())) for side in pairs.T)
        similar = (samples < self.options["pairs"][0][1]).astype(np.int64)
        return Batch({"features": Slot(values=left - right), "similar": Slot(ids=similar)}, len(samples))

    def _dense(self, offsets: Indices, ids: Indices, values: Floats | None) -> Floats:
        points = np.zeros((len(offsets) - 1, self._width), np.float32)
        points.put(ids + np.repeat(np.arange(0, points.size, self._width), np.diff(offsets)), values)  # type: ignore[arg-type]
        return points

    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        for lengths, ids, values in self._read_points(path, report):
            offsets = running_total(lengths)
            for rows in np.split(
                np.arange(len(lengths)), range(_POINTS_AT_ONCE, len(lengths), _POINTS_AT_ONCE)
            ):
                yield Rows(_batch(self._dense(*gather_rows(offsets, ids, values, rows))))

    def _read_points(self, path: str, report: Report) -> Iterator[Sequence[Array]]:
        """Each point's number of items, then all their ids and values."""
        count, done = self._count(path), 0

        def parse(text: bytes, first_line: int, last: bool) -> Parsed[Sequence[Array]]:
            # With "0:" before it, the count of items reads as one more item of a libsvm line.
            marked = _SECOND_FIELD.sub(lambda match: match[0] + b"0:", text)
            _, lines, offsets, ids, values, line_count, *_, faults = libsvm.parse(marked, self._width - 1)
            assert ids is not None
            values = np.ones(len(ids), np.float32) if values is None else values
            taken = len(lines) if count is None else min(len(lines), count - done)
            offsets, texts = offsets[: taken + 1], text.splitlines()
            lengths, end = np.diff(offsets) - 1, lines[taken - 1] if done + taken == count else line_count
            miscounted = (
                n for n, size in zip(lines, lengths, strict=False) if not _has_count(texts[n], size)
            )
            for line in sorted({*(line for _, line, _ in faults if line < end), *miscounted}):
                problem = (
                    f"expected a label, a count, then that many id:value items with ids from 0 to "
                    f"{self._width - 1}, not {texts[line][:60].decode(errors='replace')!r}"
                )
                report(BadLine(path, first_line + int(line), None, problem))
            items = np.ones(offsets[-1], bool)
            items[offsets[:-1][lengths >= 0]] = False
            columns = np.maximum(lengths, 0), ids[: len(items)][items], values[: len(items)][items]
            return Parsed(columns, line_count, len(text))

        for columns in parse_file(path, parse):
            yield columns
            if (done := done + len(columns[0])) == count:
                return
        self._check_count(path, done)


def _has_count(line: bytes, count: int) -> bool:
    return line.split(maxsplit=2)[1:2] == [b"%d" % count]
