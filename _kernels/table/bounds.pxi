# The checks that bags from outside must pass, which NumPy is slow to start on.
#
# This file uses scratch.pxi.

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t

from common.intrinsics cimport bits_of, u64
from common.parallel cimport run_sized, share_start, team_for


def all_below(const int64_t[::1] ids, uint64_t limit):
    """Whether every id is at least 0 and below `limit`."""
    cdef Py_ssize_t i
    cdef uint64_t signs = 0
    for i in range(ids.shape[0]):
        signs |= u64(ids[i]) | (limit - 1 - u64(ids[i]))
    return not signs >> 63


def rises_to(const int64_t[::1] offsets, int64_t count):
    """Whether the offsets go from 0 to `count` without falling."""
    cdef Py_ssize_t i, last = offsets.shape[0] - 1
    cdef int64_t falls = 0
    for i in range(last):
        falls |= offsets[i + 1] < offsets[i]
    return last >= 0 and offsets[0] == 0 and offsets[last] == count and not falls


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
    if not values.shape[0]:
        return True
    cdef Py_ssize_t work = values.shape[0] // 8
    cdef int index, count = team_for(work, threads)
    cdef Scan scan = Scan(&values[0], values.shape[0], scratch_memory(count))
    run_sized(scan_part, &scan, count, work)
    for index in range(count):
        if scan.failed[index]:
            return False
    return True
