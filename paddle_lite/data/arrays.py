"""Checks a caller's NumPy and SciPy data, and makes samples of it."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.errors import DataError
from paddle_lite.tables.arguments import checked_bags, checked_indices, shaped_numbers


def is_sparse(given: object) -> bool:
    """Whether it is one of SciPy's sparse matrices. SciPy is not imported to find out."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(given))


def batch_of_arrays(data: object, types: Mapping[str, SlotType]) -> Batch:
    """Checks the arrays, so that the kernels can trust them.

    `data` maps each data layer's name to its array. A model with one takes the bare array too.
    """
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
            sizes[name] = data[name].shape[0] if hasattr(data[name], "shape") else len(data[name])
    if len(set(sizes.values())) > 1:
        raise DataError(f"the inputs differ in their number of samples: {sizes}")
    return Batch(slots, max(sizes.values()))


def sample_of_record(record: Mapping[str, Any], types: Mapping[str, SlotType]) -> Batch:
    """Like `batch_of_arrays`, for a dict with one sample's value for each data layer."""
    slots: dict[str, Slot] = {}
    for name, kind in types.items():
        if name not in record:
            raise DataError(f"the record needs a value for each of {', '.join(map(repr, types))}")
        if kind.depth or kind.kind in ("dense", "index"):
            slots |= batch_of_arrays([record[name]], {name: kind}).slots
        elif isinstance(given := record[name], Mapping):
            values = _finite(repr(name), shaped_numbers(repr(name), list(given.values()), (len(given),)))
            bags = checked_bags(list(given), [0, len(given)], values, kind.dim or None)
            slots[name] = Slot(bags.weights, bags.ids, bags.offsets)
        else:
            raise DataError(f"{name!r} is sparse, so it takes a dict from index to value")
    return Batch(slots, 1)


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
        return Slot(ids=checked_indices(name, _plain(given), kind.dim))
    if kind.dim == 1 and getattr(given, "ndim", 2) == 1:
        given = np.asarray(given)[:, None]
    matrix = given if is_sparse(given) else shaped_numbers(name, _plain(given), (None, None))
    if matrix.ndim != 2 or kind.dim not in (0, matrix.shape[1]):
        advice = "" if kind.kind == "dense" else "; column i is feature i, and indices are never shifted"
        raise DataError(f"{name} must have {kind.dim} columns, but has the shape {matrix.shape}{advice}")
    if kind.kind == "dense":
        return Slot(_finite(name, given.toarray() if is_sparse(given) else matrix))

    from scipy.sparse import csr_array

    rows = given.tocsr() if is_sparse(given) else csr_array(_finite(name, matrix))
    values = None if (rows.data == 1).all() else _finite(name, rows.data, rows)
    bags = checked_bags(rows.indices, rows.indptr, values, kind.dim or None)
    return Slot(bags.weights, bags.ids, bags.offsets)


def _plain(given: Any) -> Any:
    return given.to_numpy() if hasattr(given, "to_numpy") else given  # a data frame, or a column of one


def _finite(name: str, array: Array, sparse: Any = None) -> Floats:
    """`sparse` is the CSR matrix whose values the array holds."""
    with np.errstate(over="ignore"):
        values = np.array(shaped_numbers(name, array, array.shape), np.float32, order="C")
    if not (finite := np.isfinite(values)).all():
        at = int(finite.argmin())
        place: Any = np.unravel_index(at, array.shape)
        if sparse is not None:
            place = sparse.indptr.searchsorted(at, "right") - 1, sparse.indices[at]
        where = f", in row {place[0]} and column {place[1]}" if len(place) == 2 else ""
        raise DataError(f"{name} holds {array.flat[at]}, which is not a finite float32 number{where}")
    return values
