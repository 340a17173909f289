"""Reads a job's data without training, and reports on it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from paddle_lite.data.bad_lines import BadLine
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.labels import Classes, label_text
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.data.sources import open_for_checking, open_source
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import DataSource, Job
from paddle_lite.machine import format_bytes, memory_limit
from paddle_lite.reports.distinct import SAMPLE_SIZE, DistinctKeys
from paddle_lite.reports.memory import project, working_bytes
from paddle_lite.reports.text import aligned, printable
from paddle_lite.serving.jobs import label_layer
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.training.step import Step

_BAD_LINES_SHOWN = 10
_CLASSES_SHOWN = 30


def check_data(job: Job) -> Iterator[str]:
    """The report, a section at a time. After it, a DataError says if training would stop at a bad line."""
    if job.train_data is None:
        raise ConfigError("there is no training data; pass --train_data, or name it in the config")
    surveys = [training := _Survey(job.train_data, job, None)]
    yield from training.sections()
    if job.test_data:
        surveys.append(_Survey(job.test_data, job, training.reader))
        yield from surveys[-1].sections()
    yield training.memory_section()
    for survey in surveys:
        survey.require_usable()


class _Labels:
    def __init__(self) -> None:
        self._counts = np.zeros(0, np.int64)
        self._lowest, self._highest, self._sum, self._size = np.inf, -np.inf, 0.0, 0

    def add(self, slot: Slot) -> None:
        if slot.ids is not None:
            counts = np.bincount(slot.ids[slot.ids >= 0], minlength=len(self._counts))
            counts[: len(self._counts)] += self._counts
            self._counts = counts
        elif slot.values is not None:
            self._lowest = slot.values.min(initial=self._lowest)
            self._highest = slot.values.max(initial=self._highest)
            self._sum += float(slot.values.sum(dtype=np.float64))
            self._size += slot.values.size

    def section(self, classes: Classes | None) -> str:
        if self._size:
            return (
                f"Labels run from {self._lowest:g} to {self._highest:g}, with mean {self._sum / self._size:g}"
            )
        names = list(map(label_text, classes or range(max(len(self._counts), 2))))
        counts = np.pad(self._counts, (0, len(names) - len(self._counts)))
        shown = np.sort(np.argsort(-counts, kind="stable")[:_CLASSES_SHOWN])
        rows = [(names[i], int(counts[i]), f"{counts[i] / max(counts.sum(), 1):6.1%}") for i in shown]
        rarer = f"\nand {len(names) - len(shown):,} rarer classes" if len(names) > len(shown) else ""
        return aligned([("Label", "Samples", " Share"), *rows]) + rarer


class _Survey:
    """One pass over a source."""

    def __init__(self, source: DataSource, job: Job, train_data: Reader | None) -> None:
        """`train_data` is None if this is the training data."""
        training = train_data is None
        classes, layout = (train_data.classes, train_data.layout) if train_data else (None, None)
        self._job, self._allowed_bad = job, source.options.get("skip_bad_lines", 0)
        self._samples = self._data_bytes = self._bad_count = 0
        self._first_bad: list[BadLine] = []
        self._labels, self._label = _Labels(), label_layer(job)
        self._by_column: dict[tuple[str, str], DistinctKeys] = defaultdict(
            partial(DistinctKeys, counts_occurrences=False)
        )
        self._by_table: dict[str, DistinctKeys] = defaultdict(DistinctKeys)
        self._keyed = {parameter.name for parameter in job.parameters if parameter.keyed}
        self.reader: Reader
        pieces: Iterator[Rows]
        if source.format in ("provider", "legacy_provider", "generated_clicks"):
            self.reader = open_source(source, job, training=training, seed=1, classes=classes)
            self._shuffles_file, pieces = False, map(Rows, self.reader.batches(0))
        else:
            self.reader = files = open_for_checking(
                source, job, self._add_bad_line, training=training, classes=classes, layout=layout
            )
            self._shuffles_file, pieces = True, files.rows()
        no_parameters = LocalStore((), (), seed=1, threads=1)  # the model may be too large to make
        self._step = Step(job, self.reader.slots, lambda _: no_parameters, threads=1, seed=1)
        with prefetched(pieces, ahead=2) as ready:
            for rows in ready:
                self._add(rows)

    def _add_bad_line(self, bad: BadLine) -> None:
        self._bad_count += 1
        if len(self._first_bad) < _BAD_LINES_SHOWN:
            self._first_bad.append(bad)

    def _add(self, rows: Rows) -> None:
        self._samples += rows.batch.size
        if self._label:
            self._labels.add(rows.batch.slots[self._label])
        if not self.reader.training:
            return
        self._data_bytes += _bytes_in(rows.batch)
        indexes = {
            (name, name): slot.ids
            for name, slot in rows.batch.slots.items()
            if slot.ids is not None and slot.offsets is None and name != self._label
        }
        for column, keys in (rows.keys() | indexes).items():
            self._by_column[column].add(keys)
        for name, bags in self._step.lookups(rows.batch):
            if name in self._keyed:
                self._by_table[name].add(bags.ids)

    def sections(self) -> Iterator[str]:
        role = "Training" if self.reader.training else "Test"
        summary = f"{self._samples:,} samples, {self._bad_count:,} bad line(s)"
        unshown = self._bad_count - len(self._first_bad)
        lines = [*self._first_bad, *([f"and {unshown:,} more"] if unshown else [])]
        yield "\n  ".join(
            map(printable, [f"{role} data: {self.reader.description}", summary, *map(str, lines)])
        )
        if self._label and self._samples:
            yield self._labels.section(self.reader.classes)
        if counts := [(*column, keys.count()) for column, keys in self._by_column.items()]:
            rows = [(*row, "estimated" if row[-1] > SAMPLE_SIZE else "") for row in counts]
            yield aligned([("Layer", "Column", "Distinct keys", ""), *rows])

    def memory_section(self) -> str:
        projections = [
            project(parameter, parameter.name in self._step.tables, self._by_table.get(parameter.name))
            for parameter in self._job.parameters
        ]
        model = sum(each.size for each in projections)
        working = working_bytes(self._job, self._data_bytes if self._shuffles_file else 0, model)
        rows: list[tuple[object, ...]] = [
            (each.parameter.name, each.rows, each.parameter.width, format_bytes(each.size))
            for each in projections
        ]
        rows.append(("Python and buffers", "", "", format_bytes(working)))
        total = working + model
        ages = any(each.keyed and each.keyed.max_age for each in self._job.parameters)
        return (
            aligned([("Parameter", "Rows", "Width", "Memory"), *rows])
            + f"\nProjected memory: {format_bytes(total)}{', or less as keys age out' if ages else ''}"
            + f" (this machine has {'only ' if total > memory_limit() else ''}{format_bytes(memory_limit())})"
        )

    def require_usable(self) -> None:
        if self._bad_count > self._allowed_bad:
            raise DataError(
                f"training would stop at a bad line of {self.reader.description}; correct the data, "
                f"or give its source skip_bad_lines={self._bad_count}"
            )
        if not self._samples:
            raise self.reader.empty_error()


def _bytes_in(batch: Batch) -> int:
    arrays = (array for slot in batch.slots.values() for array in (slot.values, slot.ids, slot.offsets))
    return sum(array.nbytes for array in arrays if array is not None)
