"""Training and test data in a caller's NumPy arrays and SciPy matrices."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.arrays import batch_of_arrays, is_sparse
from paddle_lite.data.bad_lines import Report
from paddle_lite.data.batch import SlotType
from paddle_lite.data.file_reader import FileReader, Reading, Rows
from paddle_lite.data.labels import Label, Labeller
from paddle_lite.data.reader import layer_size
from paddle_lite.data.samples import between, numbers_before
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource, Job
from paddle_lite.job.entries import InMemory

_CHUNK_SAMPLES = 1 << 14
_BRIEF_NUMBERS = 1 << 18


class ArrayReader(FileReader):
    """Reads `(X, y)`, or a dict of arrays by data layer. For a libsvm source, X is what its files hold."""

    def __init__(self, source: DataSource, job: Job, reading: Reading) -> None:
        super().__init__(source, job, reading)
        (entry,) = self.paths
        assert isinstance(entry, InMemory)
        features, self.label = source.options.get("features"), source.options["label"]
        given = _by_layer(entry, job.inputs, features, self.label)
        self.slots = {
            name: _slot_type(given[name], layer_size(job, name), name == features) for name in given
        }
        if self.label and (count := source.options["classes"]) and np.ndim(given[self.label]) == 1:
            self.slots[self.label] = SlotType("index", count)
            given[self.label] = self._class_ids(np.asarray(given[self.label]), count, source.found_labels)
        try:
            self._samples = batch_of_arrays(given, self.slots)
        except DataError as error:
            raise DataError(f"{entry}: {error}") from None
        self.is_brief = numbers_before(self._samples, self._samples.size) <= _BRIEF_NUMBERS

    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        for start in range(0, size := self._samples.size, _CHUNK_SAMPLES):
            yield Rows(between(self._samples, start, min(start + _CHUNK_SAMPLES, size)))

    def _class_ids(self, labels: Array, count: int, declared: Sequence[str]) -> Indices:
        is_text = labels.dtype.kind not in "biuf"
        if len(
            missing := np.flatnonzero([not _is_label(x) for x in labels] if is_text else ~np.isfinite(labels))
        ):
            raise self._bad_label(missing[0], f"the label is {labels[missing[0]]}")
        distinct, places = np.unique(labels.astype(str if is_text else float), return_inverse=True)
        found: list[Label] = distinct.tolist()
        self.settle_classes(count, [declared or found])
        labeller = Labeller(self.classes)
        ids: Indices = np.array(list(map(labeller.class_id, found)), np.int64)[places]
        if len(unknown := np.flatnonzero(ids < 0)):
            raise self._bad_label(unknown[0], labeller.complaint(found[places[unknown[0]]]))
        return ids

    def _bad_label(self, row: int, problem: str) -> DataError:
        return DataError(f"{self.description}: {self.label!r}[{row}]: {problem}")


def _is_label(value: object) -> bool:
    return isinstance(value, str | int | np.integer) or (isinstance(value, float) and np.isfinite(value))


def _by_layer(entry: InMemory, inputs: tuple[str, ...], features: str | None, label: str | None) -> Any:
    """A tuple has the features, the label, and then any other inputs in their order."""
    data = entry.contents
    if isinstance(data, tuple) and len(data) == 2 and isinstance(data[0], Mapping) and label:
        data = {**data[0], label: data[1]}
    if isinstance(data, Mapping) and data.keys() >= set(inputs):
        return {name: data[name] for name in inputs}
    first = features or next((name for name in inputs if name != label), None)
    order = list(dict.fromkeys(filter(None, (first, label, *inputs))))
    arrays = data if isinstance(data, tuple) else (data,)
    if len(arrays) != len(order) or isinstance(data, Mapping):
        raise DataError(
            f"{entry} must have an array for each of {', '.join(map(repr, order))}: in a tuple such as "
            "(X, y), or in a dict by those names. For a data frame, the config must declare columns"
        )
    return dict(zip(order, arrays, strict=True))


def _slot_type(given: Any, size: int, is_libsvm: bool) -> SlotType:
    if is_libsvm or is_sparse(given) or not size:
        return SlotType("sparse_float", size)
    return SlotType("index" if size > 1 and getattr(given, "ndim", 2) == 1 else "dense", size)
