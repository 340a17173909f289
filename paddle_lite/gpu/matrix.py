"""A view of a GPU's memory that is lighter than a CuPy array, and cuBLAS's product of two."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

import numpy as np

from paddle_lite.records import record

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)  # cuBLAS takes their addresses.


@record
class Steps:
    """A matrix's shape in memory, as a constant of a kernel."""

    columns: int
    row_step: int
    column_step: int

    def at(self, element: Any) -> Any:
        """Where that element lies, if they are counted row by row."""
        if self.column_step == 1 and self.row_step == self.columns:
            return element
        return element // self.columns * self.row_step + element % self.columns * self.column_step


@record(slots=True)
class Matrix:
    """A kernel sees it as a flat array that begins at its first element. A step of 0 broadcasts."""

    holder: Any = field(compare=False)  # the CuPy array that it lies in
    address: int
    rows: int
    columns: int
    row_step: int
    column_step: int
    dtype: np.dtype[Any] = _ONE.dtype

    @classmethod
    def of(cls, array: Any) -> "Matrix":
        """Views a CuPy array of two dimensions."""
        row_step, column_step = (stride // array.itemsize for stride in array.strides)
        rows, columns = array.shape
        return cls(array, array.data.ptr, rows, columns, row_step, column_step, array.dtype)

    @property
    def size(self) -> int:
        return self.rows * self.columns

    @property
    def extent(self) -> int:
        """The elements from its first to its last."""
        return (self.rows - 1) * self.row_step + (self.columns - 1) * self.column_step + 1 if self.size else 0

    @property
    def steps(self) -> Steps:
        """They are equal for all contiguous matrices, whose kernels are then compiled once."""
        by_rows = self.rows <= 1 or self.row_step == self.columns
        if by_rows and (self.columns == 1 or self.column_step == 1):
            return Steps(1, 1, 1)
        return Steps(self.columns, self.row_step, self.column_step)

    def broadcast(self, like: "Matrix") -> "Matrix":
        """Repeats a row, a column or a number, to the shape of `like`."""
        row_step, column_step = self.row_step * (self.rows > 1), self.column_step * (self.columns > 1)
        return replace(self, rows=like.rows, columns=like.columns, row_step=row_step, column_step=column_step)

    def has_elements_of(self, other: "Matrix") -> bool:
        """Whether both have the same elements in the same order."""
        return (self.address, self.size, self.steps) == (other.address, other.size, other.steps)

    def may_overlap(self, other: "Matrix") -> bool:
        """For two in one holder. It tells apart ranges of rows, and ranges of columns."""
        first, second = sorted((self, other), key=lambda each: each.address)
        distance = (second.address - first.address) // first.dtype.itemsize
        if distance >= first.extent:
            return False
        if first.row_step == second.row_step and first.column_step == second.column_step == 1:
            return not first.columns <= distance <= first.row_step - second.columns
        return True


def _for_blas(matrix: Matrix) -> tuple[int, int]:
    """Whether cuBLAS must transpose it, and its leading dimension."""
    if matrix.columns == 1 or matrix.column_step == 1:
        return 0, max(matrix.row_step, matrix.columns)
    return 1, max(matrix.column_step, matrix.rows)


def bound_product(a: Matrix, b: Matrix, out: Matrix) -> Callable[[int], None]:
    """Given a cuBLAS handle, the result queues out = a·b. None of the three may be empty."""
    from cupy.cuda import cublas

    # cuBLAS keeps matrices column by column, so it is asked for outᵀ = bᵀ·aᵀ.
    (turns_a, a_leading), (turns_b, b_leading) = _for_blas(a), _for_blas(b)
    factors = _ONE.ctypes.data, b.address, b_leading, a.address, a_leading
    result = _ZERO.ctypes.data, out.address, out.columns
    arguments = turns_b, turns_a, out.columns, out.rows, a.columns, *factors, *result
    return lambda handle: cublas.sgemm(handle, *arguments)
