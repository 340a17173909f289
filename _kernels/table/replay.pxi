# A table's part in a replayed step, as operations for the executor. Each calls the loop that a direct step does.
#
# Their first operand is the batch's `NumberedBatch`, and their second the pooled rows or their gradient.
# This file uses all the other files of this folder, and tables.pyx's Kernel.

from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memcpy

from common.bags cimport BagList, bag_list, bag_start
from common.calls cimport MOST_THREADS, Call
from common.intrinsics cimport line_start, prefetch
from table.key_entries cimport Entry, entry_for, find_rows
from table.structs cimport Occurrence, Part, Storage, Task, Update


cdef struct NumberedBatch:
    BagList bags
    const int32_t* numbers
    const int64_t* distinct
    Py_ssize_t count  # of distinct ids


cdef class NumberedRun:
    """The bags of consecutive batches, each with its distinct ids. `like` is a run of the very same ids."""

    cdef object given, offsets, numbers, distinct
    cdef readonly object batches  # bytes, with a row for each batch
    cdef readonly list distinct_counts
    cdef readonly Py_ssize_t most_ids  # of any one batch

    def __init__(self, given, Py_ssize_t count, NumberedRun like=None):
        cdef BagList bags = bag_list(given)
        cdef Py_ssize_t i, j, first, size = bags.bag_count // count
        self.given, self.batches = given, np.empty((count, sizeof(NumberedBatch)), np.uint8)
        self.offsets = np.empty(count * (size + 1) if bags.offsets else 1, np.int64)
        self.numbers = like.numbers if like else np.empty(bags.id_count + 1, np.int32)
        self.distinct = like.distinct if like else np.empty(bags.id_count + 1, np.int64)
        cdef int64_t[::1] offsets = self.offsets, distinct = self.distinct
        cdef int32_t[::1] numbers = self.numbers
        cdef NumberedBatch* batches = <NumberedBatch*>address_of(self.batches.reshape(-1))
        cdef NumberedBatch* batch
        for i in range(count):
            batch, first = batches + i, bag_start(&bags, i * size)
            batch.bags = BagList(bags.ids + first, NULL, NULL, bag_start(&bags, (i + 1) * size) - first, size)
            if bags.offsets:
                batch.bags.offsets = &offsets[i * (size + 1)]
            if bags.weights:
                batch.bags.weights = bags.weights + first
            batch.numbers, batch.distinct = &numbers[first], &distinct[first]
            batch.count = like.distinct_counts[i] if like else 0
            self.most_ids = max(self.most_ids, batch.bags.id_count)
            for j in range(size + 1 if bags.offsets else 0):
                offsets[i * (size + 1) + j] = bags.offsets[i * size + j] - first
        cdef int32_t* words = <int32_t*>scratch_memory(4 * numbering_words(self.most_ids))
        if like is None:
            state = release_gil_for(4 * bags.id_count)
            for i in range(count):
                batch = batches + i
                batch.count = number_ids(batch.bags.ids, batch.bags.id_count, <int64_t*>batch.distinct,
                                         <int32_t*>batch.numbers, words)
            reclaim_gil(state)
        self.distinct_counts = [batches[i].count for i in range(count)]


cdef struct Stepping:
    Storage* table
    const double* rates  # of each step of the replay
    Entry* index  # NULL unless the table is keyed
    uint64_t mask
    Drawing drawing
    int64_t* rows  # of a keyed table's distinct keys
    int64_t* ids  # new keys; then, in a wide table, the row at each position
    float* values  # by distinct row: new weights, then in a narrow table its weights, then its gradients
    Occurrence* occurrences  # in a wide table, by position and then by row
    int32_t* starts


cdef class TableSteps:
    """What the operations on one table keep between calls."""

    cdef Stepping stepping
    cdef Kernel kernel
    cdef object memory
    cdef Py_ssize_t most_ids
    cdef readonly size_t address
    cdef readonly Py_ssize_t scratch_size

    def __init__(self, Kernel kernel not None, uint64_t key, bint uniform, float mean, float spread):
        cdef Py_ssize_t width = kernel.table.layout.width
        self.kernel, self.stepping.table, self.most_ids = kernel, &kernel.table, -1
        self.stepping.drawing = Drawing(NULL, NULL, 0, width, key, uniform, mean, spread)
        self.address, self.scratch_size = <size_t>&self.stepping, scratch_size(width)

    def begin(self, const double[::1] rates, Py_ssize_t most_ids, Entry[::1] index=None):
        """The caller keeps `rates` and `index`, which has room for all the keys, until the replay is over."""
        cdef Stepping* stepping = &self.stepping
        cdef Py_ssize_t size = most_ids + most_ids // 4 + LOOKAHEAD, width = stepping.table.layout.width
        stepping.rates, stepping.index = &rates[0], NULL if index is None else &index[0]
        stepping.mask = 0 if index is None else index.shape[0] - 1
        if most_ids > self.most_ids:
            self.memory = np.empty(size * (16 + 2 * sizeof(Occurrence) + 8 + 4 * width) + 128, np.uint8)
            self.most_ids, stepping.rows = size - LOOKAHEAD, <int64_t*>address_of(self.memory)
            stepping.ids = stepping.rows + size
            stepping.occurrences = <Occurrence*>(stepping.ids + size)
            stepping.starts = <int32_t*>(stepping.occurrences + 2 * size)
            stepping.values = <float*>line_start(stepping.starts + 2 * size)


cdef inline const NumberedBatch* batch_of(const Call* call) noexcept nogil:
    return <const NumberedBatch*>call.operands[0].first


cdef inline const int64_t* distinct_rows(const Call* call) noexcept nogil:
    cdef const Stepping* stepping = <const Stepping*>call.state
    if stepping.index:
        return stepping.rows
    return batch_of(call).distinct


cdef inline void start_task(Task* task, const Call* call) noexcept nogil:
    """The loops find a part's scratch memory by its index, and the executor has found it already."""
    task.table, task.averaged = (<const Stepping*>call.state).table[0], False
    task.scratch = call.scratch - call.index * scratch_size(task.table.layout.width)


cdef inline Update update_of(const Call* call) noexcept nogil:
    cdef const Stepping* stepping = <const Stepping*>call.state
    return next_update(stepping.table, stepping.rates[call.batch], stepping.table.windows)


cdef bint find_keys(const Call* call) noexcept nogil:
    """Finds the rows of the batch's keys, and gives each new key its row and its initial values."""
    cdef Stepping* stepping = <Stepping*>call.state
    cdef Storage* table = stepping.table
    cdef const NumberedBatch* batch = batch_of(call)
    cdef Py_ssize_t i, first = table.height, width = table.layout.width
    cdef Task task
    find_rows(stepping.index, stepping.mask, batch.distinct, stepping.rows, batch.count)
    for i in range(batch.count):
        if not stepping.rows[i]:
            entry_for(stepping.index, stepping.mask, batch.distinct[i])[0] = Entry(batch.distinct[i], table.height, 0)
            stepping.rows[i], table.keys[table.height] = table.height, batch.distinct[i]
            table.height += 1
    if table.height > first:
        stepping.drawing.values, stepping.drawing.rows = stepping.values, table.keys + first
        stepping.drawing.count = table.height - first
        draw_part(&stepping.drawing, 0, 1)
        for i in range(table.height - first):
            memcpy(table.rows + (first + i) * table.layout.stride, stepping.values + i * width, 4 * width)
        start_task(&task, call)
        task.start, task.count, task.update.step.rate = first, table.height - first, stepping.rates[call.batch]
        start_part(&task, 0, 1)
    return True


cdef bint read_distinct(const Call* call) noexcept nogil:
    """Narrow rows are read and caught up once each."""
    cdef Py_ssize_t count = batch_of(call).count
    cdef Task task
    start_task(&task, call)
    task.bags, task.values = BagList(distinct_rows(call), NULL, NULL, count, count), (<Stepping*>call.state).values
    pool_part(&task, call.index, call.count)
    return True


cdef inline Numbered numbered_of(const Call* call) noexcept nogil:
    cdef const Stepping* stepping = <const Stepping*>call.state
    return Numbered(batch_of(call).bags, batch_of(call).numbers, stepping.values, call.operands[1].first,
                    stepping.table.layout.width)


cdef bint pool_distinct(const Call* call) noexcept nogil:
    cdef Numbered numbered = numbered_of(call)
    cdef Py_ssize_t i, first = numbered.bags.bag_count * call.first_sample // call.batch_size
    cdef Py_ssize_t stop = numbered.bags.bag_count * call.stop_sample // call.batch_size
    if stop - first < numbered.bags.bag_count and numbered.width > 2:  # Other cores' caches hold many of the rows.
        for i in range(bag_start(&numbered.bags, first), bag_start(&numbered.bags, stop)):
            prefetch(numbered.by_number + numbered.numbers[i] * numbered.width)
    numbered.by_bag -= first * numbered.width
    pass_at_width(numbered, first, stop, False)
    return True


cdef bint merge_distinct(const Call* call) noexcept nogil:
    sum_by_number(numbered_of(call), batch_of(call).count)
    return True


cdef bint group_by_row(const Call* call) noexcept nogil:
    """Wide rows are pooled where they lie, and merged as they are updated."""
    cdef Stepping* stepping = <Stepping*>call.state
    cdef const NumberedBatch* batch = batch_of(call)
    cdef const int64_t* rows = distinct_rows(call)
    cdef Py_ssize_t i, count = batch.bags.id_count
    for i in range(count):
        stepping.ids[i] = rows[batch.numbers[i]]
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


cdef bint update_distinct(const Call* call) noexcept nogil:
    cdef const Stepping* stepping = <const Stepping*>call.state
    cdef Py_ssize_t width = stepping.table.layout.width
    cdef Part parts[MOST_THREADS]
    cdef Task task
    parts[0] = Part(distinct_rows(call), NULL, NULL, stepping.values, NULL, batch_of(call).count, 0)
    if width > COMPACT:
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
    return True


OPERATIONS = {
    "find_keys": <size_t>&find_keys, "read_distinct": <size_t>&read_distinct,
    "pool_distinct": <size_t>&pool_distinct, "merge_distinct": <size_t>&merge_distinct,
    "group_by_row": <size_t>&group_by_row, "pool_wide": <size_t>&pool_wide,
    "update_distinct": <size_t>&update_distinct, "update_whole": <size_t>&update_whole,
    "count_step": <size_t>&count_step,
}
NUMBERED_BATCH_BYTES = sizeof(NumberedBatch)
