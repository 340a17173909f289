# The checks that bags from outside must pass, which NumPy is slow to start on.
#
# This file uses scratch.pxi.

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from numpy cimport NPY_FLOAT32, NPY_INT64, PyArray_CheckExact, PyArray_Copy, PyArray_DIM

from common.arrays cimport data_of, is_plain, length_of
from common.intrinsics cimport bits_of, u64
from common.parallel cimport run_sized, share_start, team_for


cdef enum:
    MOST_USUAL_IDS = 1 << 30  # Beyond this, `Bags.check_size` must have its say.


cpdef bint all_below(ids, uint64_t limit) except -1:
    """Whether every id is at least 0 and below `limit`."""
    cdef const int64_t* first = <int64_t*>data_of(ids, NPY_INT64, 1)
    cdef Py_ssize_t i
    cdef uint64_t signs = 0
    for i in range(length_of(ids)):
        signs |= u64(first[i]) | (limit - 1 - u64(first[i]))
    return not signs >> 63


cpdef bint rises_to(offsets, int64_t count) except -1:
    """Whether the offsets go from 0 to `count` without falling."""
    cdef const int64_t* first = <int64_t*>data_of(offsets, NPY_INT64, 1)
    cdef Py_ssize_t i, last = length_of(offsets) - 1
    cdef int64_t falls = 0
    for i in range(last):
        falls |= first[i + 1] < first[i]
    return last >= 0 and first[0] == 0 and first[last] == count and not falls


cdef class UsualBags:
    """What the loops read of a `Bags`. It is quicker to make."""

    cdef readonly object ids, offsets, weights, distinct
    cdef Py_ssize_t count


cpdef UsualBags usual_bags(ids, offsets, limit):
    """Copies of both, if they need no conversion and pass the checks above; or else None. Keys have no `limit`."""
    if not (is_exactly(ids, NPY_INT64, 1) and (offsets is None or is_exactly(offsets, NPY_INT64, 1))):
        return None
    cdef UsualBags bags = UsualBags.__new__(UsualBags)
    bags.count = length_of(ids) if offsets is None else length_of(offsets) - 1
    if max(bags.count, length_of(ids)) > MOST_USUAL_IDS:
        return None
    bags.ids, bags.offsets = PyArray_Copy(ids), offsets if offsets is None else PyArray_Copy(offsets)
    if limit is not None and not all_below(bags.ids, limit):
        return None
    return bags if offsets is None or rises_to(bags.offsets, length_of(bags.ids)) else None


cpdef bint is_usual_gradient(values, Py_ssize_t rows, Py_ssize_t width, int threads) except -1:
    """Whether it needs no conversion, has that shape and is finite."""
    if not is_exactly(values, NPY_FLOAT32, 2) or length_of(values) != rows or PyArray_DIM(values, 1) != width:
        return False
    return are_finite(<float*>data_of(values, NPY_FLOAT32, 2), rows * width, threads)


cdef inline bint is_exactly(given, int dtype, int dimensions):
    """A subclass, such as a masked array, may mean more than its memory holds."""
    return PyArray_CheckExact(given) and is_plain(given, dtype, dimensions)


cdef struct Scan:
    const float* values
    Py_ssize_t count
    uint8_t* failed  # one for each part


cdef void scan_part(const void* task, int index, int count) noexcept nogil:
    cdef Scan scan = (<const Scan*>task)[0]
    cdef Py_ssize_t i
    cdef uint32_t carries = 0
    for i in range(share_start(scan.count, index, count), share_start(scan.count, index + 1, count)):
        carries |= (bits_of(scan.values[i]) & 0x7F800000U) + 0x800000U  # only a full exponent carries into the sign
    scan.failed[index] = carries >> 31


def all_finite(const float[::1] values, int threads):
    return not values.shape[0] or are_finite(&values[0], values.shape[0], threads)


cdef bint are_finite(const float* values, Py_ssize_t size, int threads) except -1:
    cdef Py_ssize_t work = size // 8
    cdef int index, count = team_for(work, threads)
    cdef Scan scan = Scan(values, size, scratch_memory(count))
    run_sized(scan_part, &scan, count, work)
    for index in range(count):
        if scan.failed[index]:
            return False
    return True
