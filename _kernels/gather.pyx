"""Gathers, cuts and joins the arrays of batches, and makes memory ready for them."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from common.intrinsics cimport prefetch
from common.parallel cimport reclaim_gil, release_gil_for
from common.waiting cimport atomic_add

cdef enum:
    ROWS_AHEAD = 8
    SHORT_ROWS_AHEAD = 48
    TILE_ROWS = 32  # which stay in the cache while their columns are copied
    IDS_AHEAD = 64  # of a row; the processor follows a longer one by itself


cdef void copy_rows(const int64_t[::1] firsts, const int64_t[::1] ids, const float[::1] values,
                    const int64_t[::1] new_offsets, int64_t[::1] new_ids, float[::1] new_values,
                    bint weighted) noexcept nogil:
    cdef Py_ssize_t i, count = firsts.shape[0], coming
    cdef Py_ssize_t ahead = SHORT_ROWS_AHEAD if new_offsets[count] <= 8 * count else ROWS_AHEAD
    cdef int64_t first, length, line
    for i in range(count):
        coming = min(i + ahead, count - 1)
        first, length = firsts[coming], min(new_offsets[coming + 1] - new_offsets[coming], IDS_AHEAD)
        for line in range(first, first + length - 1, 8):
            prefetch(&ids[0] + line)
        prefetch(&ids[0] + first + length - 1)
        if weighted:
            prefetch(&values[0] + first)
        first, length = firsts[i], new_offsets[i + 1] - new_offsets[i]
        if length == 1:
            new_ids[new_offsets[i]] = ids[first]
        else:
            memcpy(&new_ids[0] + new_offsets[i], &ids[0] + first, length * sizeof(int64_t))
        if weighted:
            memcpy(&new_values[0] + new_offsets[i], &values[0] + first, length * sizeof(float))


def gather_rows(const int64_t[::1] offsets, const int64_t[::1] ids, const float[::1] values, const int64_t[::1] rows):
    """Returns the offsets, ids and values of `rows`, in that order of rows. `values` may be None."""
    cdef Py_ssize_t i, count = rows.shape[0]
    out_offsets = np.empty(count + 1, np.int64)
    cdef int64_t[::1] new_offsets = out_offsets, firsts = np.empty(count, np.int64)
    cdef int64_t total = 0
    state = release_gil_for(8 * count)
    for i in range(count):
        prefetch(&offsets[rows[min(i + SHORT_ROWS_AHEAD, count - 1)]])
        new_offsets[i], firsts[i] = total, offsets[rows[i]]
        total += offsets[rows[i] + 1] - offsets[rows[i]]
    new_offsets[count] = total
    reclaim_gil(state)
    out_ids = np.empty(new_offsets[count], np.int64)
    out_values = np.empty(new_offsets[count], np.float32) if values is not None else None
    if new_offsets[count] == 0:
        return out_offsets, out_ids, out_values
    cdef int64_t[::1] new_ids = out_ids
    cdef float[::1] new_values = out_values
    state = release_gil_for(new_offsets[count] + 8 * count)
    copy_rows(firsts, ids, values, new_offsets, new_ids, new_values, values is not None)
    reclaim_gil(state)
    return out_offsets, out_ids, out_values


def split_columns(const int64_t[::1] ids, list counts):
    """For rows of `sum(counts)` ids: the first `counts[0]` of each row, then the next `counts[1]`, and so on."""
    cdef const int64_t[::1] widths = np.array(counts, np.int64)
    cdef Py_ssize_t width = sum(counts), rows = ids.shape[0] // width, tile, part, first, row, j
    result = np.empty(ids.shape[0], np.int64)
    cdef int64_t[::1] out = result
    with nogil:
        for tile in range((rows + TILE_ROWS - 1) // TILE_ROWS):
            first = 0
            for part in range(widths.shape[0]):
                for j in range(widths[part]):
                    for row in range(tile * TILE_ROWS, min(rows, (tile + 1) * TILE_ROWS)):
                        out[first * rows + row * widths[part] + j] = ids[row * width + first + j]
                first += widths[part]
    ends = (np.cumsum(widths) * rows).tolist()
    return [result[end - count * rows : end] for end, count in zip(ends, counts)]


def offsets_of_means(const float[::1] weights):
    """The offsets of bags that are not empty, in which each of n ids has the weight 1/n."""
    result = np.empty(weights.shape[0] + 1, np.int64)
    cdef int64_t[::1] offsets = result
    cdef Py_ssize_t count = 0, position = 0, size = weights.shape[0]
    while position < size:
        offsets[count] = position
        position += 1 if weights[position] == 1 else max(1, <Py_ssize_t>(1 / <double>weights[position] + 0.5))
        count += 1
    offsets[count] = size
    return result[: count + 1]


# NumPy lets go of the GIL in every call on more than 500 numbers, and for each part that it joins. A reader that does
# so often takes it back from the training loop as often, and each time both may sleep.

def rebased(const int64_t[::1] bounds, Py_ssize_t start, Py_ssize_t stop):
    """Returns the bounds of spans `start` to `stop`, counted from 0, and the range that they cover."""
    result = np.empty(stop + 1 - start, np.int64)
    cdef int64_t[::1] out = result
    cdef int64_t first = bounds[start]
    cdef Py_ssize_t i
    for i in range(out.shape[0]):
        out[i] = bounds[start + i] - first
    return result, first, bounds[stop]


def join_bounds(list parts):
    """The bounds of all their spans, end to end."""
    result = np.empty(sum([len(each) - 1 for each in parts]) + 1, np.int64)
    cdef int64_t[::1] out = result
    cdef const int64_t[::1] part
    cdef Py_ssize_t i, at = 0
    cdef int64_t shift
    out[0] = 0
    for part in parts:
        shift = out[at] - part[0]
        for i in range(1, part.shape[0]):
            out[at + i] = part[i] + shift
        at += part.shape[0] - 1
    return result


def join_bytes(list parts, uint8_t[::1] out):
    cdef const uint8_t[::1] part
    cdef size_t[:, ::1] spans = np.empty((len(parts), 2), np.uintp)
    cdef Py_ssize_t i, at = 0
    for i, part in enumerate(parts):
        spans[i, 0], spans[i, 1] = <size_t>&part[0] if part.shape[0] else 0, part.shape[0]
    with nogil:
        for i in range(spans.shape[0]):
            if spans[i, 1]:
                memcpy(&out[at], <const void*>spans[i, 0], spans[i, 1])
            at += spans[i, 1]


def touch_pages(uint8_t[::1] memory, Py_ssize_t page):
    """Writes to each page, and changes nothing, even while another thread writes there. It starts on a page."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(memory.shape[0] // page):
            atomic_add(<int64_t*>&memory[i * page], 0)
