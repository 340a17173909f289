"""Reading the `Slot`s that pass between layers: their values, sequences and labels."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.records import record
from paddle_lite.tables.bags import Bags


@record(slots=True)
class FedSlot(Slot):
    """Ids in a step that is being recorded. `feed` has a function of them computed for every batch."""

    feed: Callable[[Callable[[Slot], Array]], Array] = field(kw_only=True)


def from_ids(xp: Any, slot: Slot, compute: Callable[[Slot], Array]) -> Array:
    """`compute(slot)` on the device. It runs on the host, and gives a row for each of the slot's rows."""
    array: Array = slot.feed(compute) if isinstance(slot, FedSlot) else xp.asarray(compute(slot))
    return array


def dense(slot: Slot) -> Floats:
    """The `[rows, size]` values of a slot that is known to be dense."""
    assert slot.values is not None
    return slot.values


def holds_ids(slot: Slot) -> bool:
    """Whether each row is one id, and not a bag or a vector."""
    return slot.ids is not None and slot.offsets is None


def with_values(slot: Slot, values: Floats) -> Slot:
    """Dense `values` in the same sequences as `slot`."""
    return Slot(values, None, None, slot.starts, slot.sub_starts, slot.sub_offsets)


def row_count(slot: Slot) -> int:
    """The number of samples, or of all their steps if they are sequences."""
    if slot.offsets is not None:
        return len(slot.offsets) - 1
    return len(dense(slot) if slot.ids is None else slot.ids)


def sample_starts(slot: Slot) -> Indices:
    """The first row of each sample, then the row count, whether or not the samples are sequences."""
    return np.arange(row_count(slot) + 1) if slot.starts is None else slot.starts


def bag_offsets(bags: Bags) -> Indices:
    """The bags' offsets as in CSR, even where each holds one id and none are stored."""
    return np.arange(len(bags.ids) + 1) if bags.offsets is None else bags.offsets


def owners(starts: Indices) -> Indices:
    """For each position, the number of the range of `starts` that it lies in."""
    return np.arange(len(starts) - 1).repeat(np.diff(starts))


def check_aligned(place: str, names: Sequence[str], slots: Sequence[Slot]) -> None:
    """Inputs that meet row by row need the same number of rows in each sample."""
    for name, slot in zip(names[1:], slots[1:], strict=True):
        if slot.starts is slots[0].starts:
            continue
        expected, found = np.diff(sample_starts(slots[0])), np.diff(sample_starts(slot))
        if (differing := np.flatnonzero(expected != found)).size:
            raise DataError(
                f"{place}: a sample has {expected[differing[0]]} step(s) in {names[0]!r} but "
                f"{found[differing[0]]} in {name!r}; give them equal lengths, or pool the sequences first"
            )


def check_label_type(place: str, name: str, label: SlotType, width: int) -> None:
    """Refuses a label that is neither ids nor vectors of that width."""
    if not label.dim and label.kind != "index":
        raise ConfigError(f"{place}: {name!r} holds keys; it needs integers or vectors of {width}")
    if label.kind != "index" and label.dim != width:
        raise ConfigError(
            f"{place}: {name!r} holds vectors of {label.dim} values; it needs integers or vectors of {width}"
        )


def class_ids(place: str, label: Slot, classes: int) -> Indices:
    """The label's ids, once each is known to lie from 0 to `classes` − 1."""
    ids = label.ids
    assert ids is not None
    unsigned = ids.view(np.uint64)  # so that negative ids count too
    if ids.size and int(unsigned[unsigned.argmax()]) >= classes:  # argmax starts up faster than max
        raise DataError(
            f"{place}: the label {ids[(ids < 0) | (ids >= classes)][0]} is outside the prediction's "
            f"{classes} classes, 0 to {classes - 1}; correct the labels or widen the prediction"
        )
    return ids


def label_matrix(xp: Any, place: str, label: Slot, width: int, *, binary: bool = False) -> Floats:
    """Any kind of label as [rows, width], not to be written to.

    An id becomes a one-hot row. At width 1 it is the value itself, which `binary` confines to 0 and 1.
    """
    if label.ids is None:
        return dense(label)
    return from_ids(xp, label, lambda slot: _matrix_of_ids(place, slot, width, binary))


def _matrix_of_ids(place: str, label: Slot, width: int, binary: bool) -> Floats:
    assert label.ids is not None
    if label.offsets is None and width == 1:
        return (class_ids(place, label, 2) if binary else label.ids).astype(np.float32)[:, None]
    matrix = np.zeros((row_count(label), width), np.float32)
    if label.offsets is None:
        matrix[np.arange(len(matrix)), class_ids(place, label, width)] = 1
    elif label.values is None and binary:
        matrix[owners(label.offsets), label.ids] = 1
    else:
        places = owners(label.offsets), label.ids
        np.add.at(matrix, places, 1 if label.values is None else label.values)
        if binary and label.values is not None:  # As above, repeating an index cannot take it beyond 1.
            ceilings = np.ones_like(matrix)
            np.maximum.at(ceilings, places, label.values)
            np.minimum(matrix, ceilings, out=matrix)
    return matrix
