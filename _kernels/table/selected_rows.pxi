# Merging repeated rows, and applying rows to a dense matrix.
#
# This file uses plan.pxi.

from libc.stdint cimport int64_t

from common.bags cimport prefetch_row
from common.intrinsics cimport const_lanes, lanes
from common.parallel cimport run_parts
from portable.scatter cimport ASSIGN, DIV_BY, combine
from table.structs cimport Part

SCATTER_OPERATIONS = ("assign", "add", "sub", "subby", "mul", "div", "divby")


cdef struct Merging:
    const Grouping* grouping
    const float* values
    float* out
    Py_ssize_t width
    const int64_t* places
    int operation


cdef void merge_part(const void* task, int index, int count) noexcept nogil:
    cdef const Merging* merging = <const Merging*>task
    cdef const Part* part = &merging.grouping.parts[index]
    cdef Py_ssize_t i
    for i in range(part.distinct):
        sum_occurrences(merging.out + merging.places[part.earlier + i] * merging.width, part, i,
                        merging.values, merging.width)


def merge(RowPlan plan not None, const float[:, ::1] by_bag, const int64_t[::1] places, float[:, ::1] out):
    """Writes the sum for the plan's i-th distinct row to out[places[i]]."""
    if not out.shape[0] * out.shape[1]:
        return
    cdef Merging merging = Merging(&plan.grouping, &by_bag[0, 0], &out[0, 0], out.shape[1], &places[0], ASSIGN)
    run_parts(merge_part, &merging, plan.part_count)


cdef inline void combine_rows(int operation, lanes target, const_lanes source, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    cdef int known
    for known in range(DIV_BY + 1):  # unrolled by the compiler, so that each inner loop has one operation
        if known == operation:
            for j in range(width):
                target[j] = combine(known, target[j], source[j])


cdef void scatter_part(const void* task, int index, int count) noexcept nogil:
    cdef const Merging* merging = <const Merging*>task
    cdef Part part = merging.grouping.parts[index]
    cdef Py_ssize_t i, k, width = merging.width
    for i in range(part.distinct):
        prefetch_row(merging.out + part.rows[min(i + 8, part.distinct - 1)] * width, 4 * width, True)
        for k in range(part.starts[i], part.starts[i + 1]):
            combine_rows(merging.operation, merging.out + part.rows[i] * width,
                         merging.values + part.occurrences[k].bag * width, width)


def scatter(RowPlan plan not None, const float[:, ::1] values, float[:, ::1] target, str operation):
    """Combines each row of `values` with its row of `target`, repeats in their order."""
    if not values.shape[0] * values.shape[1]:
        return
    cdef Merging merging = Merging(&plan.grouping, &values[0, 0], &target[0, 0], target.shape[1], NULL,
                                   SCATTER_OPERATIONS.index(operation))
    run_parts(scatter_part, &merging, plan.part_count)
