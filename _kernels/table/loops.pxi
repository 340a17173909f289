# The loops over rows. Each is one thread's part of a task.
#
# This file uses rules.pxi, distinct.pxi, plan.pxi, catch_up.pxi, rows.pxi and narrow.pxi.

from libc.stdint cimport int32_t, int64_t, uint8_t

from common.bags cimport (
    BagList, add_four, add_scaled, assign_scaled, bag_start, first_bag, prefetch_row, request, weight_at,
)
from common.intrinsics cimport prefetch
from common.parallel cimport share_start
from portable.idle_steps cimport Step
from portable.optimizer cimport Row, Rule
from table.structs cimport GapCache, Part, Storage, Task, Worker

cdef enum:
    PREFETCH_BYTES = 10240  # how far ahead of the work the rows are requested
    MOST_ROWS_AHEAD = 16
    BURST = 16
    RUN_BYTES = 2097152  # of the rows that a lookup reads in order


cdef enum:
    # Paths through the loops. AS_STORED is for lookups that need no more than the float32 weights.
    GENERAL, PLAIN, PLAIN_ADAM, PLAIN_ADAGRAD, AS_STORED


cdef inline Py_ssize_t buffer_floats(Py_ssize_t width) noexcept nogil:
    return (width + 8 + 15) // 16 * 16  # whole cache lines, with room for a vector of padding


cdef inline Py_ssize_t scratch_size(Py_ssize_t width) noexcept nogil:
    return sizeof(GapCache) + 9 * buffer_floats(width) * sizeof(float)


cdef Worker worker_of(const Task* task, int index) noexcept nogil:
    cdef Py_ssize_t span = buffer_floats(task.table.layout.width)
    cdef GapCache* gaps = <GapCache*>(task.scratch + index * scratch_size(task.table.layout.width))
    cdef float* floats = <float*>(gaps + 1)
    if task.table.catches_up:
        forget_gaps(gaps)
    return Worker(gaps, Row(floats, floats + span, floats + 2 * span, NULL), floats + 3 * span, floats + 4 * span,
                  floats + 5 * span, floats + 6 * span, <int32_t*>(floats + 7 * span), <int32_t*>(floats + 8 * span))


cdef inline Py_ssize_t rows_ahead(Py_ssize_t size) noexcept nogil:
    return min(MOST_ROWS_AHEAD, 2 + PREFETCH_BYTES // size)


cdef inline void announce(const Storage* table, const int64_t* rows, Py_ssize_t at, Py_ssize_t count,
                          Py_ssize_t size, bint writing) noexcept nogil:
    """Requests both ends of the rows that follow those being prefetched, a burst at a time.

    The first request for a row misses the TLB and stalls the processor. In a burst, those stalls overlap.
    """
    cdef Py_ssize_t i
    if at & (BURST - 1) == 0:
        for i in range(at + MOST_ROWS_AHEAD, min(at + MOST_ROWS_AHEAD + BURST, count)):
            request(table.rows + rows[i] * table.layout.stride, writing)
            request(table.rows + rows[i] * table.layout.stride + size - 1, writing)


cdef inline Rule known_rule(Rule rule, int path) noexcept nogil:
    """Restates what `path` implies, as constants that the compiler can use."""
    if path == PLAIN_ADAM:
        rule.kind, rule.has_velocity, rule.velocity_in_closed_form, rule.state_decays = ADAM, True, True, True
        rule.shrinks_by_rate = rule.has_b = rule.row_wise = False
    elif path == PLAIN_ADAGRAD:
        rule.kind, rule.has_velocity, rule.velocity_in_closed_form, rule.state_decays = ADAGRAD, False, False, False
        rule.shrinks_evenly = rule.has_b = rule.row_wise = False
    return rule


cdef int path_of(const Storage* table) noexcept nogil:
    if not table.plain:
        return GENERAL
    if table.dynamics.rule.kind == ADAM and table.dynamics.rule.has_velocity:
        return PLAIN_ADAM
    return PLAIN_ADAGRAD if table.dynamics.rule.kind == ADAGRAD and not table.dynamics.rule.has_velocity else PLAIN


cdef inline Py_ssize_t add_in_fours(const Storage* table, const BagList* bags, float* total, Py_ssize_t position,
                                    Py_ssize_t stop, Py_ssize_t ahead, Py_ssize_t width) noexcept nogil:
    """Adds rows as they are stored, for as long as four are left. Returns the position of the rest."""
    cdef Py_ssize_t k, line, stride = table.layout.stride
    cdef const float* rows[4]
    cdef const float* coming[4]
    cdef float scales[4]
    while position + 4 <= stop:
        for k in range(4):
            announce(table, bags.ids, position + k, bags.id_count, 4 * width, False)
            rows[k] = <const float*>(table.rows + bags.ids[position + k] * stride)
            coming[k] = <const float*>(table.rows + bags.ids[min(position + k + ahead, bags.id_count - 1)] * stride)
            scales[k] = weight_at(bags.weights, position + k)
        for line in range(width // COLUMNS):
            for k in range(4):
                prefetch(coming[k] + line * COLUMNS)
            add_four(total + line * COLUMNS, rows[0] + line * COLUMNS, rows[1] + line * COLUMNS,
                     rows[2] + line * COLUMNS, rows[3] + line * COLUMNS, scales, COLUMNS)
        if width % COLUMNS:
            line = width - width % COLUMNS
            for k in range(4):
                prefetch(coming[k] + line)
            add_four(total + line, rows[0] + line, rows[1] + line, rows[2] + line, rows[3] + line, scales, width - line)
        position += 4
    return position


cdef inline void pool_bags(const Task* task, int index, int count, int path, Py_ssize_t width) noexcept nogil:
    """Goes through runs of bags from the last to the first, so that the update starts on rows still in the cache."""
    cdef const Storage* table = &task.table
    cdef Rule rule = known_rule(table.dynamics.rule, path)
    cdef BagList bags = task.bags
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t bag, first, stop, position, j, stride = table.layout.stride
    cdef Py_ssize_t size = table.layout.size if table.weights_move or task.averaged else table.layout.weights_size
    cdef Py_ssize_t ahead = rows_ahead(size), turn, turns = 1 + bags.id_count * size // (count * RUN_BYTES)
    if path == AS_STORED and width <= COLUMNS:  # So little is done with each row that many must be on their way.
        ahead = NARROW_ROWS_AHEAD
    cdef int run, runs = turns * count
    cdef int64_t row, coming
    cdef float weight
    cdef float* total
    cdef float in_registers[COMPACT]
    for turn in range(turns):
        run = (turns - 1 - turn) * count + index
        first = bag_start(&bags, first_bag(&bags, run, runs))
        for position in range(first, min(first + ahead, bags.id_count)):  # A small batch would wait long for these.
            prefetch_row(table.rows + bags.ids[position] * stride, size, False)
        for bag in range(first_bag(&bags, run, runs), first_bag(&bags, run + 1, runs)):
            total = &in_registers[0] if is_compact(width) else task.values + bag * width
            for j in range(width):
                total[j] = 0
            first, stop = bag_start(&bags, bag), bag_start(&bags, bag + 1)
            if path == AS_STORED and not is_compact(width):
                first = add_in_fours(table, &bags, total, first, stop, ahead, width)
            for position in range(first, stop):
                row, weight = bags.ids[position], weight_at(bags.weights, position)
                coming = bags.ids[min(position + ahead, bags.id_count - 1)]
                if path != AS_STORED or width > COLUMNS:
                    announce(table, bags.ids, position, bags.id_count, size, False)
                if path == AS_STORED:
                    prefetch_row(table.rows + coming * stride, 4 * width, False)
                    add_scaled(total, <const float*>(table.rows + row * stride), weight, width)
                elif path == GENERAL:
                    prefetch_row(table.rows + coming * stride, size, False)
                    add_scaled(total, read_row(table, &worker, row, task.averaged), weight, width)
                else:
                    add_plain_row(table, rule, &worker, total, row, weight, coming, width)
            if is_compact(width):
                assign_scaled(task.values + bag * width, total, 1, width)


cdef inline void update_rows(const Task* task, int index, int count, int path, Py_ssize_t width) noexcept nogil:
    cdef const Storage* table = &task.table
    cdef Rule rule = known_rule(table.dynamics.rule, path)
    cdef Step step = task.update.step
    cdef Part part = task.parts[index]
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i, ahead = rows_ahead(table.layout.size)
    cdef int64_t coming
    for i in range(part.distinct):
        announce(table, part.rows, i, part.distinct, table.layout.size, True)
        if part.rows[i] < 0:  # Its key still waits for a row.
            continue
        if is_compact(width) and part.sums:
            assign_scaled(worker.gradient, part.sums + i * width, 1, width)
        else:
            sum_occurrences(worker.gradient, &part, i, task.values, width)
        coming = part.rows[min(i + ahead, part.distinct - 1)]
        if path == GENERAL:
            prefetch_row(table.rows + coming * table.layout.stride, table.layout.size, True)
            if table.keys and (table.layout.half_weights or table.layout.half_a):
                prefetch(table.keys + coming)
            update_row(table, &worker, &task.update, part.rows[i])
        else:
            update_plain_row(table, rule, &worker, step, part.rows[i], coming, width)


cdef inline void update_every_row(const Task* task, int index, int count, int path) noexcept nogil:
    cdef const Storage* table = &task.table
    cdef Rule rule = known_rule(table.dynamics.rule, path)
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i, width = table.layout.width, stop = share_start(table.height, index + 1, count)
    cdef Py_ssize_t ahead = rows_ahead(table.layout.size) - 1
    for i in range(share_start(table.height, index, count), stop):
        assign_scaled(worker.gradient, task.values + i * width, 1, width)
        if path == GENERAL:
            update_row(table, &worker, &task.update, i)
        else:
            update_plain_row(table, rule, &worker, task.update.step, i, min(i + ahead, stop - 1), width)


# Deciding what to do costs as much as doing it to a cache line, so the loops above are compiled once for each
# path, and for the commonest narrow widths.

cdef inline void run_loop(bint updates, const Task* task, int index, int count, int path,
                          Py_ssize_t width) noexcept nogil:
    if updates and path == PLAIN_ADAGRAD and width == 1 and task.parts[index].sums and not task.table.layout.clock:
        update_single_weights(task, index, known_rule(task.table.dynamics.rule, path))
    elif updates:
        update_rows(task, index, count, path, width)
    elif path == AS_STORED and is_compact(width) and not (task.bags.offsets or task.bags.weights):
        read_singles(task, index, count, width)
    else:
        pool_bags(task, index, count, path, width)


cdef inline void run_at_width(bint updates, const Task* task, int index, int count, int path) noexcept nogil:
    if task.table.layout.width == 1:
        run_loop(updates, task, index, count, path, 1)
    elif task.table.layout.width == 2:
        run_loop(updates, task, index, count, path, 2)
    elif task.table.layout.width == 4:
        run_loop(updates, task, index, count, path, 4)
    elif task.table.layout.width == COLUMNS:
        run_loop(updates, task, index, count, path, COLUMNS)
    elif task.table.layout.width == COMPACT:
        run_loop(updates, task, index, count, path, COMPACT)
    else:
        run_loop(updates, task, index, count, path, task.table.layout.width)


cdef inline void run_on_path(bint updates, const void* given, int index, int count) noexcept nogil:
    cdef Task task = (<const Task*>given)[0]  # a copy that no store to a row can alias
    cdef int path = path_of(&task.table)
    if not (updates or task.table.weights_move or task.table.layout.half_weights or task.averaged):
        run_at_width(updates, &task, index, count, AS_STORED)
    elif path == PLAIN_ADAM:
        run_at_width(updates, &task, index, count, PLAIN_ADAM)
    elif path == PLAIN_ADAGRAD:
        run_at_width(updates, &task, index, count, PLAIN_ADAGRAD)
    elif path == GENERAL or not updates and task.table.dynamics.rule.row_wise:
        run_loop(updates, &task, index, count, GENERAL, task.table.layout.width)
    else:
        run_at_width(updates, &task, index, count, PLAIN)


cdef void pool_part(const void* task, int index, int count) noexcept nogil:
    run_on_path(False, task, index, count)


cdef void update_part(const void* task, int index, int count) noexcept nogil:
    run_on_path(True, task, index, count)


cdef void update_all_part(const void* given, int index, int count) noexcept nogil:
    cdef Task task = (<const Task*>given)[0]
    if path_of(&task.table) == PLAIN_ADAM:
        update_every_row(&task, index, count, PLAIN_ADAM)
    elif path_of(&task.table) == PLAIN_ADAGRAD:
        update_every_row(&task, index, count, PLAIN_ADAGRAD)
    elif task.table.plain:
        update_every_row(&task, index, count, PLAIN)
    else:
        update_every_row(&task, index, count, GENERAL)


cdef void read_part(const void* given, int index, int count) noexcept nogil:
    cdef const Task* task = <const Task*>given
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i, width = task.table.layout.width
    for i in range(share_start(task.count, index, count), share_start(task.count, index + 1, count)):
        assign_scaled(task.values + i * width, read_row(&task.table, &worker, task.start + i, task.averaged), 1, width)


cdef void sweep_part(const void* given, int index, int count) noexcept nogil:
    cdef const Task* task = <const Task*>given
    cdef const Storage* table = &task.table
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i, width = table.layout.width
    cdef uint8_t* stored
    for i in range(share_start(table.height, index, count), share_start(table.height, index + 1, count)):
        stored = table.rows + i * table.layout.stride
        close_row(table, caught_up_row(table, &worker, stored, width), i, task.update.rounding_key, width)
        clock_at(table, stored)[0] = 0


cdef void start_part(const void* given, int index, int count) noexcept nogil:
    cdef const Task* task = <const Task*>given
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i
    for i in range(share_start(task.count, index, count), share_start(task.count, index + 1, count)):
        start_row(&task.table, &worker, task.start + i, task.update.step.rate)
