# A table's part in a replayed step, as operations for the executor. Each calls the loop that a direct step does.
#
# Their first operand is the batch's `NumberedBatch`, and their second the pooled rows or their gradient.
# This file uses all the other files of this folder, and tables.pyx's Kernel.

from libc.stdint cimport int32_t, int64_t, uint8_t
from numpy cimport NPY_INT32, NPY_INT64, NPY_UINT8

from common.arrays cimport data_of
from common.bags cimport BagList, bag_list, bag_start, prefetch_row
from common.calls cimport MOST_THREADS, Call
from common.intrinsics cimport line_start
from common.parallel cimport run_part
from dense.norms cimport with_squares
from table.structs cimport Occurrence, Part, Storage, Task, Update


cdef enum:
    BAGS_AHEAD = 32


cdef struct NumberedBatch:
    BagList bags
    const int32_t* numbers
    const int64_t* read  # the row of each distinct id
    const int64_t* written  # the same, but for a key that waits: that reads row 0, and has −1 here
    Py_ssize_t count  # of distinct ids


def numbered_batches(given, numbers, const int64_t[::1] distinct_starts, read, written):
    """Bytes with a `NumberedBatch` in each row, and the offsets that those point to."""
    cdef BagList bags = bag_list(given)
    cdef Py_ssize_t i, j, first, count = distinct_starts.shape[0] - 1, size = bags.bag_count // count
    cdef int64_t unlike_singles = bags.id_count ^ bags.bag_count
    for j in range(bags.bag_count if bags.offsets and not unlike_singles else 0):
        unlike_singles |= bags.offsets[j] ^ j
    if not unlike_singles:
        bags.offsets = NULL
    batches = np.empty((count, sizeof(NumberedBatch)), np.uint8)
    all_offsets = np.empty(count * (size + 1) if bags.offsets else 0, np.int64)
    cdef int64_t* offsets = <int64_t*>data_of(all_offsets, NPY_INT64, 1)
    cdef NumberedBatch* batch = <NumberedBatch*>data_of(batches, NPY_UINT8, 2)
    cdef const int32_t* all_numbers = <int32_t*>data_of(numbers, NPY_INT32, 1)
    cdef const int64_t* all_read = <int64_t*>data_of(read, NPY_INT64, 1)
    cdef const int64_t* all_written = <int64_t*>data_of(written, NPY_INT64, 1)
    for i in range(count):
        first = bag_start(&bags, i * size)
        batch[i].bags = BagList(NULL, NULL, NULL, bag_start(&bags, (i + 1) * size) - first, size)
        batch[i].numbers, batch[i].count = all_numbers + first, distinct_starts[i + 1] - distinct_starts[i]
        batch[i].read, batch[i].written = all_read + distinct_starts[i], all_written + distinct_starts[i]
        if bags.weights:
            batch[i].bags.weights = bags.weights + first
        if bags.offsets:
            batch[i].bags.offsets = offsets + i * (size + 1)
            for j in range(size + 1):
                offsets[i * (size + 1) + j] = bags.offsets[i * size + j] - first
    return batches, all_offsets


cdef struct Stepping:
    Storage* table
    const double* rates  # of each step of the replay
    const int64_t* heights  # of a keyed table in each step, and once more the last; NULL if no row arrives
    int64_t* ids  # in a wide table, the row at each position
    float* values  # in a narrow table, by distinct row: its weights, then its gradients
    Occurrence* occurrences  # in a wide table, by position and then by row
    int32_t* starts


cdef class TableSteps:
    """What the operations on one table keep between calls."""

    cdef Stepping stepping
    cdef Kernel kernel
    cdef object memory, heights
    cdef Py_ssize_t most_ids
    cdef readonly size_t address
    cdef readonly Py_ssize_t scratch_size

    def __init__(self, Kernel kernel not None):
        self.kernel, self.stepping.table, self.most_ids = kernel, &kernel.table, -1
        self.address, self.scratch_size = <size_t>&self.stepping, scratch_size(kernel.table.layout.width)

    def begin(self, const double[::1] rates, Py_ssize_t most_ids, heights=None):
        """The caller keeps `rates` until the replay is over. The rows up to `heights` have their initial weights."""
        cdef Stepping* stepping = &self.stepping
        cdef Py_ssize_t size = most_ids + most_ids // 4 + LOOKAHEAD, width = stepping.table.layout.width
        stepping.rates, stepping.heights = &rates[0], NULL
        if heights is not None:
            self.heights = np.append(heights, heights[len(heights) - 1])
            stepping.heights = <int64_t*>data_of(self.heights, NPY_INT64, 1)
            start_new_rows(stepping, 0, scratch_memory(self.scratch_size))
        if most_ids > self.most_ids:
            self.most_ids = size - LOOKAHEAD
            self.memory = np.empty(size * (4 * width if is_compact(width) else 16 + 2 * sizeof(Occurrence)) + 64, np.uint8)
            stepping.values = <float*>line_start(data_of(self.memory, NPY_UINT8, 1))
            if not is_compact(width):
                stepping.ids = <int64_t*>stepping.values
                stepping.occurrences = <Occurrence*>(stepping.ids + size)
                stepping.starts = <int32_t*>(stepping.occurrences + 2 * size)


cdef void start_new_rows(const Stepping* stepping, Py_ssize_t batch, uint8_t* scratch) noexcept nogil:
    """Those whose keys arrive in that step, just before it."""
    cdef Task task
    cdef Storage* table = stepping.table
    if stepping.heights and stepping.heights[batch] > table.height:
        task.table, task.scratch, task.update.step.rate = table[0], scratch, stepping.rates[batch]
        task.start, task.count = table.height, stepping.heights[batch] - table.height
        run_part(start_part, &task, 0, 1)
        table.height = stepping.heights[batch]


cdef inline const NumberedBatch* batch_of(const Call* call) noexcept nogil:
    return <const NumberedBatch*>call.operands[0].first


cdef inline void start_task(Task* task, const Call* call) noexcept nogil:
    """The loops find a part's scratch memory by its index, and the executor has found it already."""
    task.table, task.averaged = (<const Stepping*>call.state).table[0], False
    task.scratch = call.scratch - call.index * scratch_size(task.table.layout.width)


cdef inline Update update_of(const Call* call) noexcept nogil:
    cdef const Stepping* stepping = <const Stepping*>call.state
    return next_update(stepping.table, stepping.rates[call.batch], stepping.table.windows)


cdef bint read_distinct(const Call* call) noexcept nogil:
    """Narrow rows are read and caught up once each."""
    cdef Py_ssize_t count = batch_of(call).count
    cdef Task task
    start_task(&task, call)
    task.bags, task.values = BagList(batch_of(call).read, NULL, NULL, count, count), (<Stepping*>call.state).values
    pool_part(&task, call.index, call.count)
    return True


cdef inline Numbered numbered_of(const Call* call) noexcept nogil:
    cdef const Stepping* stepping = <const Stepping*>call.state
    return Numbered(batch_of(call).bags, batch_of(call).numbers, stepping.values, call.operands[1].first,
                    stepping.table.layout.width)


cdef bint pool_distinct(const Call* call) noexcept nogil:
    cdef Numbered numbered = numbered_of(call)
    cdef Py_ssize_t i, coming, first = numbered.bags.bag_count * call.first_sample // call.batch_size
    cdef Py_ssize_t stop = numbered.bags.bag_count * call.stop_sample // call.batch_size
    cdef Py_ssize_t size = 4 * numbered.width, step = stop - first
    numbered.by_bag -= first * numbered.width
    if step < numbered.bags.bag_count and numbered.width > 2:
        step = BAGS_AHEAD  # Other cores' caches hold many of the rows, and have read the last step's result.
    while first < stop:
        if first + step < stop:
            coming = min(first + 2 * step, stop)
            for i in range(bag_start(&numbered.bags, first + step), bag_start(&numbered.bags, coming)):
                prefetch_row(numbered.by_number + numbered.numbers[i] * numbered.width, size, False)
            prefetch_row(numbered.by_bag + (first + step) * numbered.width, (coming - first - step) * size, True)
        pass_at_width(numbered, first, min(first + step, stop), False)
        first += step
    return True


cdef bint merge_distinct(const Call* call) noexcept nogil:
    sum_by_number(numbered_of(call), batch_of(call).count)
    return True


cdef bint group_by_row(const Call* call) noexcept nogil:
    """Wide rows are pooled where they lie, and merged as they are updated."""
    cdef Stepping* stepping = <Stepping*>call.state
    cdef const NumberedBatch* batch = batch_of(call)
    cdef Py_ssize_t i, count = batch.bags.id_count
    for i in range(count):
        stepping.ids[i] = batch.read[batch.numbers[i]]
    list_occurrences(batch.bags, stepping.occurrences + count + LOOKAHEAD, NULL, 0, 0)
    sort_by_row(stepping.starts, stepping.occurrences, stepping.occurrences + count + LOOKAHEAD, batch.numbers, count,
                batch.count)
    return True


cdef bint pool_wide(const Call* call) noexcept nogil:
    cdef Task task
    start_task(&task, call)
    task.bags, task.values = batch_of(call).bags, call.operands[1].first
    task.bags.ids = (<Stepping*>call.state).ids
    pool_part(&task, call.index, call.count)
    return True


cdef bint add_row_squares(const Call* call) noexcept nogil:
    """Adds the squares of the distinct rows' gradients to the third operand, a double."""
    cdef const Stepping* stepping = <const Stepping*>call.state
    cdef Py_ssize_t i, width = stepping.table.layout.width, count = batch_of(call).count
    cdef Part part = Part(NULL, stepping.starts, stepping.occurrences, NULL, NULL, count, 0)
    cdef double total = 0
    if is_compact(width):
        merge_distinct(call)
        total = with_squares(0, stepping.values, count, width)
    else:
        for i in range(count):
            sum_occurrences(<float*>call.scratch, &part, i, call.operands[1].first, width)
            total = with_squares(total, <float*>call.scratch, 1, width)
    (<double*>call.operands[2].first)[0] += total
    return True


cdef bint update_distinct(const Call* call) noexcept nogil:
    cdef const Stepping* stepping = <const Stepping*>call.state
    cdef Py_ssize_t width = stepping.table.layout.width
    cdef Part parts[MOST_THREADS]
    cdef Task task
    parts[0] = Part(batch_of(call).written, NULL, NULL, stepping.values, NULL, batch_of(call).count, 0)
    if not is_compact(width):
        parts[0].starts, parts[0].occurrences, parts[0].sums = stepping.starts, stepping.occurrences, NULL
    parts[call.index] = parts[0]
    split_first_part(parts, call.count, width)
    start_task(&task, call)
    task.update, task.parts, task.values = update_of(call), parts, call.operands[1].first
    update_part(&task, call.index, call.count)
    return True


cdef bint update_whole(const Call* call) noexcept nogil:
    """A dense parameter's step. Its only operand is the gradient."""
    cdef Task task
    start_task(&task, call)
    task.update, task.values = update_of(call), call.operands[0].first
    update_all_part(&task, call.index, call.count)
    return True


cdef bint count_step(const Call* call) noexcept nogil:
    cdef const Stepping* stepping = <const Stepping*>call.state
    cdef Update update = update_of(call)
    record_update(stepping.table, &update, stepping.rates[call.batch])
    start_new_rows(stepping, call.batch + 1, call.scratch)
    return True


OPERATIONS = {
    "read_distinct": <size_t>&read_distinct,
    "pool_distinct": <size_t>&pool_distinct, "merge_distinct": <size_t>&merge_distinct,
    "group_by_row": <size_t>&group_by_row, "pool_wide": <size_t>&pool_wide,
    "update_distinct": <size_t>&update_distinct, "update_whole": <size_t>&update_whole,
    "count_step": <size_t>&count_step, "add_row_squares": <size_t>&add_row_squares,
}
NUMBERED_BATCH_BYTES = sizeof(NumberedBatch)
