"""Arranges each row's keys as a bag, as fields or as a sequence."""

from collections.abc import Sequence

import numpy as np

from paddle_lite._kernels.columns import key_of
from paddle_lite._kernels.gather import gather_rows
from paddle_lite.arrays import Floats, Indices
from paddle_lite.data.batch import Slot
from paddle_lite.data.samples import running_total
from paddle_lite.job.columns import Columns, Feature
from paddle_lite.tables.bags import Bags, join_by_batch


def slot_of_keys(parts: Sequence[tuple[Indices, Indices]], columns: Columns) -> Slot:
    """`parts` has the keys and offsets of all the features together, or for pooled fields of each."""
    if columns.combine == "fields":
        return _pooled_fields([_field(*part, x) for part, x in zip(parts, columns.features, strict=True)])
    ((keys, offsets),) = parts
    if columns.steps:
        return _sequences(keys, offsets, columns.steps)
    if columns.combine == "sum":
        return Slot(None, keys, offsets)
    return Slot(_shares(np.diff(offsets), 1.0 if columns.combine == "mean" else 0.5), keys, offsets)


def _shares(counts: Indices, power: float) -> Floats:
    return (np.maximum(counts, 1) ** -power).astype(np.float32).repeat(counts)


def _field(keys: Indices, offsets: Indices, feature: Feature) -> Bags:
    """The weights show where each bag ends, so none may be empty."""
    if feature.gives_one_key:
        return Bags(keys)
    is_empty = (counts := np.diff(offsets)) == 0
    empty_key = np.uint64(key_of(b"", key_of(feature.key_space.encode()))).astype(np.int64)
    keys, counts = np.insert(keys, offsets[:-1][is_empty], empty_key), counts + is_empty
    return Bags(keys, running_total(counts), _shares(counts, 1.0))


def _pooled_fields(fields: Sequence[Bags]) -> Slot:
    joined = (
        join_by_batch(fields, len(fields[0])) if len(fields[0]) else Bags(fields[0].ids, np.zeros(1, int))
    )
    assert joined.offsets is not None
    return Slot(joined.weights, joined.ids, joined.offsets[:: len(fields)].copy())


def _sequences(keys: Indices, offsets: Indices, steps: int) -> Slot:
    """Each row is cut in two, and the second part is kept."""
    cuts = np.column_stack([offsets[:-1], np.maximum(offsets[:-1], offsets[1:] - steps)])
    starts, keys, _ = gather_rows(np.append(cuts, len(keys)), keys, None, np.arange(1, cuts.size, 2))
    return Slot(None, keys, np.arange(len(keys) + 1), starts)
