"""Turns a caller's NumPy and SciPy data into a Batch that the kernels can trust."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.errors import DataError
from paddle_lite.nn.slots import row_count
from paddle_lite.tables.arguments import checked_bags, checked_indices, shaped_numbers


def batch_of_arrays(data: object, types: Mapping[str, SlotType]) -> Batch:
    """`data` maps each data layer's name to its array. A model with one takes the bare array too."""
    if not isinstance(data, Mapping) and len(types) == 1:
        data = dict.fromkeys(types, data)
    if not isinstance(data, Mapping) or not data.keys() >= types.keys():
        raise DataError(f"the data must be a dict with an array for each of {', '.join(map(repr, types))}")
    slots, sizes = {}, {}
    for name, kind in types.items():
        if kind.depth:
            slots[name], sizes[name] = _sequences(repr(name), data[name], kind)
        else:
            slots[name] = _slot(repr(name), data[name], kind)
            sizes[name] = row_count(slots[name])
    if len(set(sizes.values())) > 1:
        raise DataError(f"the inputs differ in their number of samples: {sizes}")
    return Batch(slots, max(sizes.values()))


def _sequences(name: str, given: Any, kind: SlotType) -> tuple[Slot, int]:
    if kind.depth > 1 or kind.kind not in ("index", "dense"):
        raise DataError(f"{name} takes nested or sparse sequences; score them with `paddle-lite predict`")
    try:
        starts = np.cumsum([0, *map(len, given)])
        filled = [each for each in given if len(each)]
        nothing = np.empty((0, kind.dim) if kind.kind == "dense" else 0)
        steps = np.concatenate(filled) if filled else nothing
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a list with a sequence for each sample: {error}") from None
    slot = _slot(name, steps, kind)
    return Slot(slot.values, slot.ids, starts=starts), len(starts) - 1


def _slot(name: str, given: Any, kind: SlotType) -> Slot:
    if kind.kind == "index":
        return Slot(ids=checked_indices(name, given, kind.dim))
    is_sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(given)
    matrix = given if is_sparse else shaped_numbers(name, given, (None, None))
    if matrix.ndim != 2 or kind.dim not in (0, matrix.shape[1]):
        advice = "" if kind.kind == "dense" else "; column i is feature i, and indices are never shifted"
        raise DataError(f"{name} must have {kind.dim} columns, but has the shape {matrix.shape}{advice}")
    if kind.kind == "dense":
        return Slot(_finite(name, given.toarray() if is_sparse else matrix))

    from scipy.sparse import csr_array

    rows = given.tocsr() if is_sparse else csr_array(_finite(name, matrix))
    values = None if (rows.data == 1).all() else _finite(name, rows.data)
    bags = checked_bags(rows.indices, rows.indptr, values, kind.dim or None)
    return Slot(bags.weights, bags.ids, bags.offsets)


def _finite(name: str, array: Array) -> Floats:
    with np.errstate(over="ignore"):
        values = np.array(shaped_numbers(name, array, array.shape), np.float32, order="C")
    if not (finite := np.isfinite(values)).all():
        raise DataError(f"{name} holds {array.flat[finite.argmin()]}, which is not a finite float32 number")
    return values
