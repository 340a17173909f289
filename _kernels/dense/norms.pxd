# The sums behind clipping by norm. They are doubles, in which no float32's square overflows.

from libc.math cimport sqrt


cdef inline double with_squares(double total, const float* values, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    """Adds each row's squares in turn. Eight running sums vectorise, and round alike on every processor."""
    cdef double sums[8]
    cdef Py_ssize_t row, block, j
    for row in range(rows):
        for j in range(8):
            sums[j] = 0
        for block in range(width // 8):
            for j in range(8):
                sums[j] += <double>values[8 * block + j] * values[8 * block + j]
        for j in range(width - width % 8, width):
            total += <double>values[j] * values[j]
        total += ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
        values += width
    return total


cdef inline float scale_to(double limit, double squares) noexcept nogil:
    """What brings gradients with that sum of squares to a norm of at most `limit`."""
    return <float>(limit / sqrt(squares) if sqrt(squares) > limit else 1)
