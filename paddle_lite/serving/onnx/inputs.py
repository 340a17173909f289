"""The graph's inputs: rectangular arrays, in which lists of ids are padded. This needs no ONNX library."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np

from paddle_lite._kernels.gather import gather_rows, offsets_of_means
from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.job.columns import Columns, columns_of
from paddle_lite.nn.slots import dense
from paddle_lite.records import record

PADDING = -1


@record
class Input:
    """One array that the graph takes.

    numbers  float32 [samples, size]
    id       int64 [samples]
    keys     int64 [samples, size]
    list     int64 [samples, any length], padded
    values   float32, one for each id of the layer's list
    """

    name: str
    layer: str
    form: Literal["numbers", "id", "keys", "list", "values"]
    description: str
    size: int = 0
    field: int | None = None  # its place among the pooled fields of its layer

    @property
    def dtype(self) -> type:
        return np.float32 if self.form in ("numbers", "values") else np.int64

    @property
    def shape(self) -> list[int | str]:
        padded = f"{self.layer if self.form == 'values' else self.name}.length"
        return ["samples"] if self.form == "id" else ["samples", self.size or padded]


def inputs_of(job: Job, slots: Mapping[str, SlotType]) -> list[Input]:
    """Those of the data layers in `slots`."""
    declared = columns_of(job)
    return [
        each
        for name, kind in slots.items()
        for each in (_of_columns(name, declared[name]) if name in declared else _of_slot(name, kind))
    ]


def _of_columns(name: str, columns: Columns) -> Iterator[Input]:
    titles = ", ".join(columns.names or [feature.title for feature in columns.features])
    if columns.role == "group":
        yield Input(name, name, "keys", f"The key of {titles}", 1)
    elif columns.role != "keys":
        change = ", then each x as sign(x)·ln(1 + |x|)" if columns.log else ""
        description = f"{titles}, with {columns.fill:g} for a missing value{change}"
        yield Input(name, name, "numbers", description, len(columns.names))
    elif columns.steps:
        yield Input(name, name, "list", f"The last {columns.steps} keys of {titles}, then {PADDING}")
    elif all(feature.gives_one_key for feature in columns.features):
        yield Input(name, name, "keys", f"A key for each of {titles}", len(columns.features))
    elif columns.combine != "fields":
        yield Input(name, name, "list", f"The keys of {titles}, then {PADDING}")
    else:
        for field, feature in enumerate(columns.features):
            if feature.gives_one_key:
                yield Input(f"{name}.{field}", name, "keys", f"The key of {feature.title}", 1, field)
            else:
                description = f"The keys of {feature.title}, or that of the empty text, then {PADDING}"
                yield Input(f"{name}.{field}", name, "list", description, 0, field)


def _of_slot(name: str, kind: SlotType) -> Iterator[Input]:
    if kind.depth > (kind.kind == "index"):
        raise ConfigError(
            f"data layer {name!r} has no ONNX form: of sequences, only those of one id a step have one"
        )
    if kind.kind == "dense":
        yield Input(name, name, "numbers", "A vector", kind.dim)
    elif kind.kind == "index" and not kind.depth:
        yield Input(name, name, "id", "An id")
    else:
        yield Input(name, name, "list", f"Ids, then {PADDING}")
    if kind.kind == "sparse_float":
        yield Input(f"{name}.values", name, "values", f"The value of each id in {name}")


def arrays_of(inputs: list[Input], batch: Batch) -> dict[str, Array]:
    """The samples, as the graph takes them."""
    return {each.name: _array(each, batch.slots[each.layer], batch.size) for each in inputs}


def _array(given: Input, slot: Slot, samples: int) -> Array:
    if slot.ids is None:
        return dense(slot)
    if given.form == "id":
        return slot.ids
    ids, offsets = slot.ids, slot.offsets if slot.starts is None else slot.starts
    assert offsets is not None
    if given.field is not None:
        offsets = np.arange(len(ids) + 1) if slot.values is None else offsets_of_means(slot.values)
        bags = np.arange(len(offsets) - 1).reshape(samples, -1)[:, given.field].copy()
        offsets, ids, _ = gather_rows(offsets, ids, None, bags)
    if given.form == "values":
        return _padded(np.ones(len(ids), np.float32) if slot.values is None else slot.values, offsets, 0)
    return ids.reshape(samples, given.size) if given.form == "keys" else _padded(ids, offsets, PADDING)


def _padded(values: Array, offsets: Indices, padding: int) -> Array:
    lengths = np.diff(offsets)
    padded = np.full((len(lengths), lengths.max(initial=1)), padding, values.dtype)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = values
    return padded
