"""Gathers rows of a CSR matrix, for shuffling."""

import numpy as np

from libc.string cimport memcpy

include "intrinsics.pxi"

cdef enum:
    ROWS_AHEAD = 8
    IDS_AHEAD = 64  # of a row; the processor follows a longer one by itself


def gather_rows(const int64_t[::1] offsets, const int64_t[::1] ids, const float[::1] values, const int64_t[::1] rows):
    """Returns the offsets, ids and values of `rows`, in that order of rows. `values` may be None."""
    cdef Py_ssize_t i, count = rows.shape[0]
    cdef int64_t first, length, line
    cdef bint weighted = values is not None
    out_offsets = np.empty(count + 1, np.int64)
    cdef int64_t[::1] new_offsets = out_offsets
    new_offsets[0] = 0
    for i in range(count):
        new_offsets[i + 1] = new_offsets[i] + offsets[rows[i] + 1] - offsets[rows[i]]
    out_ids = np.empty(new_offsets[count], np.int64)
    out_values = np.empty(new_offsets[count], np.float32) if weighted else None
    if new_offsets[count] == 0:
        return out_offsets, out_ids, out_values
    cdef int64_t[::1] new_ids = out_ids
    cdef float[::1] new_values = out_values
    with nogil:
        for i in range(count):
            if i + ROWS_AHEAD < count:
                first = offsets[rows[i + ROWS_AHEAD]]
                for line in range(first, min(offsets[rows[i + ROWS_AHEAD] + 1], first + IDS_AHEAD) + 7, 8):
                    prefetch(&ids[0] + line)
                if weighted:
                    prefetch(&values[0] + first)
            first = offsets[rows[i]]
            length = new_offsets[i + 1] - new_offsets[i]
            memcpy(&new_ids[0] + new_offsets[i], &ids[0] + first, length * sizeof(int64_t))
            if weighted:
                memcpy(&new_values[0] + new_offsets[i], &values[0] + first, length * sizeof(float))
    return out_offsets, out_ids, out_values
