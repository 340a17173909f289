"""Matrices that are zero outside a few rows."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from paddle_lite._kernels import tables as kernels
from paddle_lite.arrays import Floats, Indices
from paddle_lite.errors import DataError
from paddle_lite.machine import safe_threads
from paddle_lite.tables.arguments import (
    LARGEST_INDEX,
    checked_floats,
    checked_indices,
    thread_count,
    whole_number,
)
from paddle_lite.tables.bags import Bags


def merge_rows(rows: ArrayLike, values: ArrayLike, *, threads: int | None = None) -> tuple[Indices, Floats]:
    """The distinct rows, ascending, and for each the float32 sum of its values, in their given order."""
    rows = checked_indices("rows", rows, LARGEST_INDEX + 1)
    values = checked_floats("values", values, (len(rows), None))
    plan = Bags(rows).plan(values.shape[1], safe_threads(thread_count(threads)))
    distinct = np.empty(plan.distinct, np.int64)
    plan.write_rows(distinct)
    order = np.argsort(distinct)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    merged = np.empty((len(order), values.shape[1]), np.float32)
    kernels.merge(plan, values, places, merged)
    return distinct[order], merged


class SelectedRows:
    """A [height, width] matrix whose row rows[i] is value[i]. Rows may be unsorted; repeats add up."""

    __array_ufunc__ = None  # makes a NumPy scalar times this call __rmul__

    def __init__(self, rows: ArrayLike, value: ArrayLike, height: int) -> None:
        self.height = whole_number("height", height, 0)
        self.rows = checked_indices("rows", rows, self.height)
        self.value = checked_floats("value", value, (len(self.rows), None))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.value.shape[1]

    def merge(self) -> "SelectedRows":
        """The same matrix with ascending, distinct rows."""
        return SelectedRows(*merge_rows(self.rows, self.value), self.height)

    def _matching_value(self, other: "SelectedRows") -> Floats:
        if other.shape != self.shape:
            raise DataError(f"the shapes {self.shape} and {other.shape} differ")
        if not np.array_equal(other.rows, self.rows):
            raise DataError(
                "values are combined by position, so both sides must list the same rows in one order"
            )
        return other.value

    def __add__(self, other: "SelectedRows") -> "SelectedRows":
        if not isinstance(other, SelectedRows):
            return NotImplemented
        return SelectedRows(self.rows, self.value + self._matching_value(other), self.height)

    def __mul__(self, other: "SelectedRows | float") -> "SelectedRows":
        """By a scalar, or by position. For the product of the two matrices, merge both first."""
        if not isinstance(other, SelectedRows | Real):
            return NotImplemented
        factor = self._matching_value(other) if isinstance(other, SelectedRows) else np.float32(other)
        return SelectedRows(self.rows, self.value * factor, self.height)

    __rmul__ = __mul__

    def update_tensor(self, operation: str, tensor: Floats) -> None:
        """Replaces each listed row d of `tensor`, given its value s. Repeats apply one after another.

        assign: s   add: d + s   sub: d − s   subby: s − d   mul: d·s   div: d/s   divby: s/d
        """
        if operation not in kernels.SCATTER_OPERATIONS:
            raise DataError(
                f"operation must be one of {', '.join(kernels.SCATTER_OPERATIONS)}, not {operation!r}"
            )
        if not isinstance(tensor, np.ndarray) or tensor.dtype != np.float32 or not tensor.flags.carray:
            raise DataError(
                "tensor must be a writeable, C-contiguous float32 array, because it changes in place"
            )
        checked = SelectedRows(self.rows, self.value, self.height)  # the attributes may have been changed
        if tensor.shape != checked.shape:
            raise DataError(f"tensor must have the shape {checked.shape}, not {tensor.shape}")
        value = checked.value.copy() if np.may_share_memory(checked.value, tensor) else checked.value
        plan = Bags(checked.rows).plan(value.shape[1], safe_threads(thread_count(None)))
        kernels.scatter(plan, value, tensor, operation)

    def to_dense(self) -> Floats:
        dense = np.zeros(self.shape, np.float32)
        self.update_tensor("add", dense)
        return dense

    def __repr__(self) -> str:
        return f"SelectedRows(rows={self.rows!r}, value={self.value!r}, height={self.height})"
