# Groups the ids of a batch by row, in parts that threads can update side by side.
#
# A row is in one part, so it has one writer. Its occurrences keep the order of the batch, so sums do not depend on
# the number of parts. Threads that find the distinct rows themselves each take those in one range of a hash.
#
# This file uses distinct.pxi.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset
from numpy cimport NPY_FLOAT32

from common.arrays cimport data_of
from common.bags cimport (
    BagList, add_four, add_scaled, assign_scaled, bag_list, bag_start, prefetch_row, weight_at, without_plain_offsets,
)
from common.intrinsics cimport const_lanes, lanes, line_start, prefetch
from common.parallel cimport ELEMENTS_PER_ROW, ceil_divide, run_parts, run_sized, share_start, useful_threads
from portable.scatter cimport ASSIGN, DIV_BY, combine
from table.structs cimport Occurrence, Part

cdef enum:
    LOOKAHEAD = 16
    SUMMED = 4  # rows up to this width cost more to group than to add, so their gradients are added at once
    FEW_VALUES = 16384  # so are those of compact rows, if the batch has no more than this
    OCCURRENCES_PER_ROW = 4  # what updating a row costs


cdef struct Grouping:
    # Only `parts` is good once a plan is made.
    BagList bags
    Part* parts
    const float* by_bag  # for narrow rows
    Py_ssize_t width
    const int32_t* numbers  # if the distinct rows are known, and already in the first part


cdef inline bint owns(int64_t row, uint32_t low, uint32_t last) noexcept nogil:
    return <uint32_t>(<uint32_t>(row ^ (row >> 32)) * 0x9E3779B1U - low) <= last


cdef inline void list_occurrences(BagList bags, Occurrence* found, int64_t* ids, uint32_t low,
                                  uint32_t last) noexcept nogil:
    """Of the ids in that range of the hash, which it copies; or of all, if `ids` is NULL."""
    cdef Py_ssize_t bag, position, filled = 0
    cdef int64_t row
    for bag in range(bags.bag_count):
        for position in range(bag_start(&bags, bag), bag_start(&bags, bag + 1)):
            found[filled].bag, found[filled].weight = bag, weight_at(bags.weights, position)
            if ids:
                row = ids[filled] = bags.ids[position]
                filled += owns(row, low, last)
            else:
                filled += 1


cdef inline void sum_by_row(float* sums, const Occurrence* found, const int32_t* numbers, Py_ssize_t count,
                            const float* by_bag, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        add_scaled(sums + numbers[i] * width, by_bag + found[i].bag * width, found[i].weight, width)


cdef void sort_by_row(int32_t* starts, Occurrence* grouped, const Occurrence* found, const int32_t* numbers,
                      Py_ssize_t count, Py_ssize_t distinct) noexcept nogil:
    """A counting sort. Only its first loop waits on the counts, which a frequent id makes slow."""
    cdef Py_ssize_t i
    cdef int32_t size, total = 0
    cdef int32_t* places = starts + distinct + 1
    memset(starts, 0, 4 * (distinct + 1))
    for i in range(count):
        size = starts[numbers[i]]
        places[i], starts[numbers[i]] = size, size + 1
    for i in range(distinct + 1):
        size = starts[i]
        starts[i] = total
        total += size
    for i in range(count):
        places[i] += starts[numbers[i]]
    for i in range(count):  # in the loop above, these stores would hold up the loads that follow them
        grouped[places[i]] = found[i]
    memset(grouped + count, 0, LOOKAHEAD * sizeof(Occurrence))


cdef void group_part(const void* task, int index, int part_count) noexcept nogil:
    cdef Grouping grouping = (<const Grouping*>task)[0]
    cdef BagList bags = grouping.bags
    cdef Part* part = &grouping.parts[index]
    cdef uint32_t low = share_start(1LL << 32, index, part_count)
    cdef uint32_t last = share_start(1LL << 32, index + 1, part_count) - low - 1
    cdef Py_ssize_t position, count = bags.id_count
    cdef uint32_t owned = 0
    if part_count > 1:
        for position in range(bags.id_count):
            owned += owns(bags.ids[position], low, last)
        count = owned

    # The numbering's scratch space then holds the result, which finds it in the cache.
    cdef Py_ssize_t size = count + LOOKAHEAD, words = max(numbering_words(count), max(SUMMED, 4) * size)
    part.memory = malloc(size * (8 + sizeof(Occurrence) + 4) + 4 * words)
    if not part.memory:
        return
    cdef int64_t* rows = <int64_t*>part.memory
    cdef Occurrence* found = <Occurrence*>(rows + size)
    cdef int32_t* result = <int32_t*>(found + size)
    cdef const int32_t* numbers = grouping.numbers
    if part_count > 1:
        list_occurrences(bags, found, rows, low, last)
        bags.ids = rows
    else:
        list_occurrences(bags, found, NULL, 0, 0)
    if not numbers:
        part.rows, numbers = rows, result + words
        part.distinct = number_ids(bags.ids, count, rows, result + words, result)

    if not grouping.by_bag:
        part.occurrences, part.starts = <Occurrence*>result, result + 2 * size
        sort_by_row(result + 2 * size, <Occurrence*>result, found, numbers, count, part.distinct)
        return
    part.sums = <float*>memset(result, 0, 4 * part.distinct * grouping.width)
    if grouping.width == 1:
        sum_by_row(<float*>result, found, numbers, count, grouping.by_bag, 1)
    elif grouping.width == 2:
        sum_by_row(<float*>result, found, numbers, count, grouping.by_bag, 2)
    else:
        sum_by_row(<float*>result, found, numbers, count, grouping.by_bag, grouping.width)


cdef void sum_compact_rows(const void* task, int index, int part_count) noexcept nogil:
    """Numbers the rows first, if they are not known."""
    cdef const Grouping* grouping = <const Grouping*>task
    cdef Part* part = grouping.parts
    cdef const int32_t* numbers = grouping.numbers
    cdef Py_ssize_t count = 0 if numbers else grouping.bags.id_count
    part.memory = malloc(12 * count + 4 * max(max(part.distinct, count) * grouping.width, numbering_words(count)) + 64)
    if not part.memory:
        return
    cdef int64_t* rows = <int64_t*>part.memory
    part.sums = <float*>line_start(<int32_t*>(rows + count) + count)
    if not numbers:
        part.rows, numbers = rows, <int32_t*>(rows + count)
        part.distinct = number_ids(grouping.bags.ids, count, rows, <int32_t*>numbers, <int32_t*>part.sums)
    sum_by_number(Numbered(grouping.bags, numbers, <float*>part.sums, <float*>grouping.by_bag, grouping.width),
                  part.distinct)


cdef inline Py_ssize_t work_before(const Part* part, Py_ssize_t row) noexcept nogil:
    return row * OCCURRENCES_PER_ROW + (part.starts[row] if part.starts else 0)


cdef void split_first_part(Part* parts, int count, Py_ssize_t width) noexcept nogil:
    cdef Part whole = parts[0]
    cdef Py_ssize_t first, target, stop = 0, work = work_before(&whole, whole.distinct)
    cdef int index
    for index in range(count):
        first, target = stop, share_start(work, index + 1, count)
        if not whole.starts:
            stop = ceil_divide(target, OCCURRENCES_PER_ROW)
        while index < count - 1 and work_before(&whole, stop) < target:
            stop += 1
        parts[index].rows, parts[index].occurrences = whole.rows + first, whole.occurrences
        parts[index].distinct = (stop if index < count - 1 else whole.distinct) - first
        if whole.sums:
            parts[index].sums = whole.sums + first * width
        else:
            parts[index].starts = whole.starts + first


cdef inline void sum_occurrences(float* total, const Part* part, Py_ssize_t i, const float* by_bag,
                                 Py_ssize_t width) noexcept nogil:
    """Adds up the rows of `by_bag` for the bags that hold the part's i-th row."""
    cdef const Occurrence* at = part.occurrences + part.starts[i]
    cdef const Occurrence* end = part.occurrences + part.starts[i + 1]
    cdef float scales[4]
    cdef int k
    assign_scaled(total, by_bag + at.bag * width, at.weight, width)
    while True:
        if width > 16:  # wide gradients outgrow the nearer caches
            prefetch_row(by_bag + at[4].bag * width, 4 * width, False)
        at += 1
        if at == end:
            return
        while at + 4 < end:
            for k in range(4):
                scales[k] = at[k].weight
                prefetch(by_bag + at[k + 8].bag * width)
            add_four(total, by_bag + at[0].bag * width, by_bag + at[1].bag * width, by_bag + at[2].bag * width,
                     by_bag + at[3].bag * width, scales, width)
            at += 4
        add_scaled(total, by_bag + at.bag * width, at.weight, width)


cdef class RowPlan:
    """The distinct rows of some bags. Unless the bags know them, their order depends on the thread count.

    A plan that is given the bags' gradients is good for a table's update with those, and for nothing else.
    """

    cdef Grouping grouping
    cdef int part_count
    cdef const int64_t[::1] known_rows
    cdef readonly Py_ssize_t distinct

    def __cinit__(self, bags, Py_ssize_t width, int threads, by_bag=None):
        cdef Grouping* grouping = &self.grouping
        cdef const int32_t[::1] numbers
        grouping.bags, grouping.width = without_plain_offsets(bag_list(bags)), width
        if bags.distinct is not None and grouping.bags.id_count:
            self.known_rows, numbers = bags.distinct
            grouping.numbers = &numbers[0]
        cdef Py_ssize_t work = self.known_rows.shape[0] if grouping.numbers else grouping.bags.id_count
        cdef int index, count = useful_threads(work, width, threads), finders = 1 if grouping.numbers else count
        cdef bint by_number = is_compact(width) and (grouping.numbers != NULL or count == 1 and work * width <= FEW_VALUES)
        if by_bag is not None and grouping.bags.bag_count and (by_number or width <= SUMMED):
            grouping.by_bag = <float*>data_of(by_bag, NPY_FLOAT32, 2)
        grouping.parts = <Part*>calloc(count, sizeof(Part))
        if not grouping.parts:
            raise MemoryError
        self.part_count = count
        if grouping.numbers:
            grouping.parts[0].rows, grouping.parts[0].distinct = &self.known_rows[0], work
        if by_number and grouping.by_bag:
            run_sized(sum_compact_rows, grouping, 1, grouping.bags.id_count * width // 2)
        else:
            run_sized(group_part, grouping, finders, grouping.bags.id_count * ELEMENTS_PER_ROW)
        for index in range(finders):
            if not grouping.parts[index].memory:
                raise MemoryError
        if finders < count:
            split_first_part(grouping.parts, count, width)
        for index in range(count):
            grouping.parts[index].earlier = self.distinct
            self.distinct += grouping.parts[index].distinct

    def __dealloc__(self):
        for index in range(self.part_count):
            free(self.grouping.parts[index].memory)
        free(self.grouping.parts)

    def write_rows(self, int64_t[::1] out):
        cdef Part part
        cdef Py_ssize_t index, i
        for index in range(self.part_count):
            part = self.grouping.parts[index]
            for i in range(part.distinct):
                out[part.earlier + i] = part.rows[i]


# Merging repeated rows, and applying rows to a dense matrix.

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
