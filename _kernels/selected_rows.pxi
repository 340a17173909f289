# Merging repeated rows, and applying rows to a dense matrix.

cdef enum:
    ASSIGN, ADD, SUB, SUB_BY, MUL, DIV, DIV_BY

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
        sum_chain(merging.out + merging.places[part.earlier + i] * merging.width, part, part.firsts[i],
                  merging.grouping.bags.weights, merging.values, merging.width)


def merge(Plan plan not None, const float[:, ::1] by_bag, const int64_t[::1] places, float[:, ::1] out):
    """Writes the sum for the plan's i-th distinct row to out[places[i]]."""
    if not out.shape[0] * out.shape[1]:
        return
    cdef Merging merging = Merging(&plan.grouping, &by_bag[0, 0], &out[0, 0], out.shape[1], &places[0], ASSIGN)
    run_parts(merge_part, &merging, plan.part_count)


cdef inline float combine(int operation, float target, float source) noexcept nogil:
    if operation == ADD:
        return target + source
    if operation == SUB:
        return target - source
    if operation == SUB_BY:
        return source - target
    if operation == MUL:
        return target * source
    if operation == DIV:
        return target / source
    return source / target if operation == DIV_BY else source


cdef inline void combine_rows(int operation, lanes target, const_lanes source, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        target[j] = combine(operation, target[j], source[j])


cdef inline void scatter_chains(const Merging* merging, const Part* part, int operation) noexcept nogil:
    cdef Py_ssize_t i, width = merging.width
    cdef int32_t link
    for i in range(part.distinct):
        prefetch(merging.out + part.rows[part.firsts[min(i + 8, part.distinct - 1)]] * width)
        link = part.firsts[i]
        while link:
            combine_rows(operation, merging.out + part.rows[link] * width,
                         merging.values + part.occurrences[link].bag * width, width)
            link = part.following[link]


cdef void scatter_part(const void* task, int index, int count) noexcept nogil:
    cdef const Merging* merging = <const Merging*>task
    cdef int operation
    for operation in range(DIV_BY + 1):  # unrolled by the compiler, so that each loop has one operation
        if operation == merging.operation:
            scatter_chains(merging, &merging.grouping.parts[index], operation)


def scatter(Plan plan not None, const float[:, ::1] values, float[:, ::1] target, str operation):
    """Combines each row of `values` with its row of `target`, repeats in their order."""
    if not values.shape[0] * values.shape[1]:
        return
    cdef Merging merging = Merging(&plan.grouping, &values[0, 0], &target[0, 0], target.shape[1], NULL,
                                   SCATTER_OPERATIONS.index(operation))
    run_parts(scatter_part, &merging, plan.part_count)
