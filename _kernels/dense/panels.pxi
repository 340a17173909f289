# Products of a few rows with a matrix that stays the same for many of them.
#
# BLAS lays the matrix out anew in each call, which costs as much as multiplying 10 to 30 rows. Here that is done
# once, into panels of two vectors' width.

import numpy as np

from dense.elementwise cimport _copy
from dense.vectors cimport LANES, ZEROS, multiply_add, running_sum, vector

cdef enum:
    TILE_HEIGHT = 6  # with two vectors a row, the sums just fit in 16 registers beside their operands


cdef object as_panels(matrix):
    depth, width = matrix.shape
    if spare := -width % (2 * LANES):
        matrix = np.pad(matrix, ((0, 0), (0, spare)))
    return matrix.reshape(depth, -1, 2 * LANES).transpose(1, 0, 2).ravel()


cdef inline void _multiply_tile(
    float* out, const float* rows, Py_ssize_t stride, const vector* panel, Py_ssize_t depth, int height,
    Py_ssize_t columns,
) noexcept nogil:
    cdef running_sum sums[TILE_HEIGHT][2]
    cdef vector last[2]
    cdef vector left, right
    cdef Py_ssize_t k
    cdef int i
    for i in range(height):
        sums[i][0], sums[i][1] = ZEROS, ZEROS
    for k in range(depth):
        left, right = panel[2 * k], panel[2 * k + 1]
        for i in range(height):
            sums[i][0] = multiply_add(sums[i][0], left, rows[i * stride + k])
            sums[i][1] = multiply_add(sums[i][1], right, rows[i * stride + k])
    for i in range(height):
        if columns >= 2 * LANES:
            (<vector*>(out + i * stride))[0], (<vector*>(out + i * stride))[1] = sums[i][0], sums[i][1]
        else:
            last[0], last[1] = sums[i][0], sums[i][1]
            _copy(out + i * stride, <float*>last, columns)


cdef void multiply_by_panels(
    float* out, const float* rows, Py_ssize_t count, Py_ssize_t stride, const float* panels, Py_ssize_t depth,
    Py_ssize_t width,
) noexcept nogil:
    """Both `rows` and `out` have `count` rows, `stride` values apart."""
    cdef Py_ssize_t row, column = 0
    cdef const vector* panel
    while column < width:
        panel, row = <const vector*>(panels + column * depth), 0
        while row + TILE_HEIGHT <= count:
            _multiply_tile(
                out + row * stride + column, rows + row * stride, stride, panel, depth, TILE_HEIGHT, width - column
            )
            row += TILE_HEIGHT
        while row + 2 <= count:
            _multiply_tile(out + row * stride + column, rows + row * stride, stride, panel, depth, 2, width - column)
            row += 2
        if row < count:
            _multiply_tile(out + row * stride + column, rows + row * stride, stride, panel, depth, 1, width - column)
        column += 2 * LANES
