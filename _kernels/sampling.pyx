"""Uniform random numbers for layers that sample their units."""

import numpy as np

include "intrinsics.pxi"
include "random.pxi"


cdef void _fill(lanes out, Py_ssize_t count, uint64_t key) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = random_unit(key, <uint32_t>i)


def uniform(Py_ssize_t rows, Py_ssize_t width, uint64_t key, uint64_t first_sample):
    """Values on (0, 1). Those of row r depend on (key, first_sample + r) alone."""
    cdef Py_ssize_t row
    result = np.empty((rows, width), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        for row in range(rows):
            _fill(&out[row, 0], width, subkey(key, first_sample + row))
    return result
