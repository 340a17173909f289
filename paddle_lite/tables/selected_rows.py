"""Matrices that are zero outside a few rows. They lie on a GPU if their rows or values do."""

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
    shaped_numbers,
    thread_count,
    whole_number,
)
from paddle_lite.tables.devices import HOST, device_of


def merge_rows(rows: ArrayLike, values: ArrayLike, *, threads: int | None = None) -> tuple[Indices, Floats]:
    """The distinct rows, ascending, and for each the float32 sum of its values, in their given order.

    On a GPU, a row that occurs 32 times or more is summed in pieces.
    """
    device = device_of(values, rows)
    rows = checked_indices("rows", rows, LARGEST_INDEX + 1, device)
    values = checked_floats("values", values, (len(rows), None), device)
    return device.merge(rows, values, safe_threads(thread_count(threads)))


class SelectedRows:
    """A [height, width] matrix whose row rows[i] is value[i]. Rows may be unsorted; repeats add up."""

    __array_ufunc__ = None  # makes a NumPy scalar times this call __rmul__

    def __init__(self, rows: ArrayLike, value: ArrayLike, height: int) -> None:
        self.height = whole_number("height", height, 0)
        device = device_of(value, rows)
        self.rows = device.upload(checked_indices("rows", rows, self.height, device))
        self.value = device.upload(checked_floats("value", value, (len(self.rows), None), device))

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the whole matrix."""
        return self.height, self.value.shape[1]

    def merge(self) -> "SelectedRows":
        """The same matrix with ascending, distinct rows."""
        return SelectedRows(*merge_rows(self.rows, self.value), self.height)

    def _matching_value(self, other: "SelectedRows") -> Floats:
        if other.shape != self.shape:
            raise DataError(f"the shapes {self.shape} and {other.shape} differ")
        device, other_device = device_of(self.value), device_of(other.value)
        if device is not other_device:
            raise DataError(f"one side is on {device.name}, and the other on {other_device.name}")
        if not device.xp.array_equal(other.rows, self.rows):
            raise DataError(
                "values are combined by position, so both sides must list the same rows in one order"
            )
        return other.value

    def __add__(self, other: "SelectedRows") -> "SelectedRows":
        if not isinstance(other, SelectedRows):
            return NotImplemented
        with device_of(self.value).active():
            return SelectedRows(self.rows, self.value + self._matching_value(other), self.height)

    def __mul__(self, other: "SelectedRows | float") -> "SelectedRows":
        """By a scalar, or by position. For the product of the two matrices, merge both first."""
        if not isinstance(other, SelectedRows | Real):
            return NotImplemented
        with device_of(self.value).active():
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
        device = device_of(tensor)
        if hasattr(tensor, "__dlpack__"):
            tensor = shaped_numbers("tensor", tensor, (None, None), device)
        if not (
            isinstance(tensor, device.xp.ndarray)
            and tensor.dtype == np.float32
            and (tensor.flags.carray if device is HOST else tensor.flags.c_contiguous)
        ):
            raise DataError(
                "tensor must be a writeable, C-contiguous float32 array, because it changes in place"
            )
        rows = checked_indices("rows", self.rows, self.height, device)  # the attributes may have been changed
        value = device.upload(checked_floats("value", self.value, (len(rows), None), device))
        if tensor.shape != (shape := (self.height, value.shape[1])):
            raise DataError(f"tensor must have the shape {shape}, not {tensor.shape}")
        with device.active():
            value = value.copy() if device.xp.may_share_memory(value, tensor) else value
        device.scatter(rows, value, tensor, operation, safe_threads(thread_count(None)))

    def to_dense(self) -> Floats:
        """The whole matrix, with repeated rows added up, on the device that holds the values."""
        device = device_of(self.value)
        with device.active():
            dense: Floats = device.xp.zeros(self.shape, np.float32)
        self.update_tensor("add", dense)
        return dense

    def __repr__(self) -> str:
        return f"SelectedRows(rows={self.rows!r}, value={self.value!r}, height={self.height})"
