"""Large matrix products, split over our own threads so that no second pool spins beside them."""

from cython.parallel cimport prange

import numpy as np

include "intrinsics.pxi"
include "sgemm.pxi"

cdef struct Operand:
    float* first
    Py_ssize_t row_step, column_step
    char transposed
    int leading


cdef Operand _operand(const float[:, :] matrix):
    cdef Operand operand
    operand.first = <float*>&matrix[0, 0]
    operand.row_step = matrix.strides[0] // 4
    operand.column_step = matrix.strides[1] // 4
    # NumPy gives an axis of length 1 any stride.
    if matrix.shape[1] == 1 or (operand.column_step == 1 and matrix.shape[0] > 1):
        operand.transposed, operand.leading = b"N", max(operand.row_step, matrix.shape[1])
    else:
        operand.transposed, operand.leading = b"T", max(operand.column_step, matrix.shape[0])
    return operand


cdef void _multiply_block(
    Operand a, Operand b, float* out, int leading, Py_ssize_t row, int rows, Py_ssize_t column, int columns,
    int depth,
) noexcept nogil:
    cdef uint64_t mode = flush_denormals()
    multiply(
        a.transposed, a.first + row * a.row_step, a.leading, b.transposed, b.first + column * b.column_step,
        b.leading, 0, out + row * leading + column, leading, rows, columns, depth,
    )
    set_float_mode(mode)


def product(const float[:, :] a, const float[:, :] b, int threads):
    """a·b. Neither is empty, and each has contiguous rows or columns. BLAS must be pinned to one thread.

    Each thread computes its own band of the result, across the longer side. A weight's gradient, which has little
    depth, goes by rows, as its update will: that keeps it in the cache of the core that needs it.
    """
    cdef int rows = a.shape[0], depth = a.shape[1], columns = b.shape[1]
    result = np.empty((rows, columns), np.float32)
    cdef float[:, ::1] out = result
    cdef Operand left = _operand(a), right = _operand(b)
    cdef bint by_rows = rows >= columns or rows >= 2 * depth
    cdef Py_ssize_t longer = rows if by_rows else columns, band, start
    cdef Py_ssize_t size = ((longer + threads - 1) // threads + 7) // 8 * 8  # whole vectors
    for band in prange((longer + size - 1) // size, nogil=True, schedule="static", num_threads=threads):
        start = band * size
        if by_rows:
            _multiply_block(left, right, &out[0, 0], columns, start, min(size, rows - start), 0, columns, depth)
        else:
            _multiply_block(left, right, &out[0, 0], columns, 0, rows, start, min(size, columns - start), depth)
    return result
