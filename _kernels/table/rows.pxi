# Reading and updating one stored row.
#
# This file uses rules.pxi and catch_up.pxi.

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memmove, memset

from common.bags cimport add_scaled, prefetch_row, request
from common.dealing cimport global_row
from common.intrinsics cimport const_lanes, lanes
from portable.averages cimport WindowStarts, counted
from portable.half cimport from_half, to_half
from portable.idle_steps cimport Gap, Step
from portable.optimizer cimport Row, RowOffsets, Rule
from portable.random_numbers cimport random_bits, subkey
from table.structs cimport Dynamics, History, Storage, Update, Worker


cdef inline void unpack_halves(lanes values, const uint16_t* halves, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        values[j] = from_half(halves[j])


cdef void round_stochastically(uint16_t* halves, const_lanes values, Py_ssize_t width, uint64_t key) noexcept nogil:
    cdef uint32_t j
    for j in range(<uint32_t>width):
        halves[j] = to_half(values[j], random_bits(key, j))


cdef void add_to_sums(double* sums, const_lanes w, WindowStarts windows, int64_t since, int64_t until,
                      Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        sums[j], sums[width + j] = counted(sums[j], sums[width + j], w[j], windows, since, until)


cdef void read_average(float* out, const double* sums, const float* w, WindowStarts windows, int64_t since, int64_t until,
                       Py_ssize_t width) noexcept nogil:
    cdef double old, current, share = 1.0 / (until - windows.old_start)
    cdef Py_ssize_t j
    for j in range(width):
        old, current = counted(sums[j], sums[width + j], w[j], windows, since, until)
        out[j] = (old + current) * share


cdef inline uint64_t id_of(const Storage* table, int64_t index) noexcept nogil:
    """What the whole parameter calls a row, wherever it is stored."""
    if table.keys:
        return table.keys[index]
    return index if table.shard_count == 1 else global_row(index, table.shard, table.shard_count)


cdef inline uint32_t* clock_at(const Storage* table, const uint8_t* stored) noexcept nogil:
    return <uint32_t*>(stored + table.layout.clock)


cdef inline uint32_t clock_of(const Storage* table, const uint8_t* stored) noexcept nogil:
    return clock_at(table, stored)[0] if table.layout.clock else table.dynamics.history.now


cdef inline Row row_at(const RowOffsets* layout, const uint8_t* stored) noexcept nogil:
    return Row(<float*>stored, <float*>(stored + layout.m), <float*>(stored + layout.a), <float*>(stored + layout.b))


cdef inline Row open_row(const Storage* table, Worker* worker, const uint8_t* stored, Py_ssize_t width) noexcept nogil:
    """Points at the float32 parts where they lie, and at unpacked copies of the float16 ones."""
    cdef Row row = row_at(&table.layout, stored)
    if table.layout.half_weights:
        unpack_halves(worker.copy.w, <const uint16_t*>row.w, width)
        row.w = worker.copy.w
    if table.layout.half_a:
        unpack_halves(worker.copy.a, <const uint16_t*>row.a, width)
        row.a = worker.copy.a
    return row


cdef inline void close_row(const Storage* table, Row row, int64_t index, uint64_t key, Py_ssize_t width) noexcept nogil:
    cdef uint8_t* stored = table.rows + index * table.layout.stride
    if table.layout.half_weights:
        round_stochastically(<uint16_t*>stored, row.w, width, subkey(key, 2 * id_of(table, index)))
    if table.layout.half_a:
        round_stochastically(<uint16_t*>(stored + table.layout.a), row.a, width,
                             subkey(key, 2 * id_of(table, index) + 1))


cdef const float* read_row(const Storage* table, Worker* worker, int64_t index, bint averaged) noexcept nogil:
    """The weights as of now. The row is left alone: a catch-up done in two parts would round differently."""
    cdef const Dynamics* d = &table.dynamics
    cdef const uint8_t* stored = table.rows + index * table.layout.stride
    cdef uint32_t clock = clock_of(table, stored)
    cdef Py_ssize_t width = table.layout.width
    cdef Row copy = worker.copy, row = open_row(table, worker, stored, width)
    if table.weights_move and clock != d.history.now:
        if is_replayed(d, row, width):  # a replayed rule has no `b`, which `Kernel` checks
            memmove(copy.w, row.w, width * sizeof(float))
            memmove(copy.m, row.m, width * sizeof(float))
            memmove(copy.a, row.a, width * sizeof(float))
            catch_up(d, worker, copy, clock, True, width)
        elif l1_meets_velocity(d.rule):
            idle_weights_with_l1(d, worker, copy.w, row, clock, width)
        else:
            idle_weights(d.rule, gap_of(d, worker, clock)[0], copy.w, row, width)
        row.w = copy.w
    if not averaged:
        return row.w
    read_average(worker.velocity, <const double*>(stored + table.layout.sums), row.w, table.windows,
                 d.history.base + clock, d.history.base + d.history.now, width)
    return worker.velocity


cdef inline Row caught_up_row(const Storage* table, Worker* worker, uint8_t* stored, Py_ssize_t width) noexcept nogil:
    cdef const History* history = &table.dynamics.history
    cdef uint32_t clock = clock_of(table, stored)
    cdef Row row = open_row(table, worker, stored, width)
    if clock != history.now and table.catches_up:
        catch_up(&table.dynamics, worker, row, clock, table.weights_move, width)
    if clock != history.now and table.layout.sums:
        add_to_sums(<double*>(stored + table.layout.sums), row.w, table.windows, history.base + clock,
                    history.base + history.now, width)
    return row


cdef void start_row(const Storage* table, Worker* worker, int64_t index, float rate) noexcept nogil:
    cdef const RowOffsets* layout = &table.layout
    cdef const Dynamics* d = &table.dynamics
    cdef uint8_t* stored = table.rows + index * layout.stride
    memset(stored + layout.weights_size, 0, layout.size - layout.weights_size)
    cdef Row row = open_row(table, worker, stored, layout.width)
    start_state(d.rule, row, rate, layout.width)
    if layout.sums:
        add_to_sums(<double*>(stored + layout.sums), row.w, table.windows, 0, d.history.base + d.history.now,
                    layout.width)
    if layout.clock:
        clock_at(table, stored)[0] = d.history.now


cdef inline void mark_updated(const Storage* table, uint8_t* stored) noexcept nogil:
    if table.layout.clock:
        clock_at(table, stored)[0] = table.dynamics.history.now + 1


cdef void update_row(const Storage* table, Worker* worker, const Update* update, int64_t index) noexcept nogil:
    """One step on the gradient in worker.gradient."""
    cdef uint8_t* stored = table.rows + index * table.layout.stride
    cdef Py_ssize_t width = table.layout.width
    cdef Row row = caught_up_row(table, worker, stored, width)
    step_row(table.dynamics.rule, update.step, row, worker.gradient, width)
    if table.layout.sums:
        add_to_sums(<double*>(stored + table.layout.sums), row.w, update.windows, update.number - 1, update.number,
                    width)
    close_row(table, row, index, update.rounding_key, width)
    mark_updated(table, stored)


# `read_row` and `update_row` for plain tables, tuned to keep memory busy during the arithmetic: they go
# through a row in blocks of columns, and with each one request that block of a row that is `coming`.

cdef enum:
    COLUMNS = 16  # a cache line of float32


cdef inline Row columns_from(Row row, Py_ssize_t j) noexcept nogil:
    return Row(row.w + j, row.m + j, row.a + j, row.b + j)


cdef inline void prefetch_block(Rule rule, Row block, bint writing) noexcept nogil:
    request(block.w, writing)
    if rule.has_velocity:
        request(block.m, writing)
    request(block.a, writing)
    if rule.has_b:
        request(block.b, writing)


cdef inline void add_block(Rule rule, const Gap* gap, float* total, Row block, float weight,
                           Py_ssize_t width) noexcept nogil:
    cdef float caught_up[COLUMNS]
    if gap:
        idle_weights(rule, gap[0], caught_up, block, width)
        add_scaled(total, caught_up, weight, width)
    else:
        add_scaled(total, block.w, weight, width)


cdef inline void update_block(Rule rule, const Gap* gap, bint moves_weights, Step step, Row block, float* g,
                              Py_ssize_t width) noexcept nogil:
    if gap:
        idle_row(rule, gap[0], block, moves_weights, width)
    step_row(rule, step, block, g, width)


cdef inline const Gap* gap_or_null(const Storage* table, Rule rule, Worker* worker, const uint8_t* stored,
                                   Gap* spare) noexcept nogil:
    cdef uint32_t clock = clock_of(table, stored)
    if rule.kind == ADAGRAD and not rule.has_velocity and table.layout.clock:  # It needs no more, and 0 changes nothing.
        spare.rate_sum = rate_sum_since(&table.dynamics.history, clock)
        return spare
    if clock == table.dynamics.history.now:
        return NULL
    return gap_of(&table.dynamics, worker, clock)


cdef inline void add_plain_row(const Storage* table, Rule rule, Worker* worker, float* total, int64_t index,
                               float weight, int64_t coming, Py_ssize_t width) noexcept nogil:
    cdef const uint8_t* stored = table.rows + index * table.layout.stride
    cdef Row row = row_at(&table.layout, stored)
    cdef Row later = row_at(&table.layout, table.rows + coming * table.layout.stride)
    cdef Gap spare
    cdef const Gap* gap = gap_or_null(table, rule, worker, stored, &spare)
    cdef Py_ssize_t block, j = width // COLUMNS * COLUMNS
    for block in range(width // COLUMNS):
        prefetch_block(rule, columns_from(later, block * COLUMNS), False)
        add_block(rule, gap, total + block * COLUMNS, columns_from(row, block * COLUMNS), weight, COLUMNS)
    if j < width:
        prefetch_block(rule, columns_from(later, j), False)
        add_block(rule, gap, total + j, columns_from(row, j), weight, width - j)


cdef inline void update_plain_row(const Storage* table, Rule rule, Worker* worker, Step step, int64_t index,
                                  int64_t coming, Py_ssize_t width) noexcept nogil:
    cdef uint8_t* stored = table.rows + index * table.layout.stride
    cdef Row row = row_at(&table.layout, stored)
    cdef Row later = row_at(&table.layout, table.rows + coming * table.layout.stride)
    cdef Gap spare
    cdef const Gap* gap = gap_or_null(table, rule, worker, stored, &spare)
    cdef float* g = worker.gradient
    cdef bint moves_weights = table.weights_move
    cdef Py_ssize_t block, blocks = width // COLUMNS
    if rule.row_wise:  # its one accumulator needs the whole row
        prefetch_row(later.w, 4 * width, True)
        blocks = 0
    cdef Py_ssize_t j = blocks * COLUMNS
    for block in range(blocks):
        prefetch_block(rule, columns_from(later, block * COLUMNS), True)
        update_block(rule, gap, moves_weights, step, columns_from(row, block * COLUMNS), g + block * COLUMNS, COLUMNS)
    if j < width:
        prefetch_block(rule, columns_from(later, j), True)
        update_block(rule, gap, moves_weights, step, columns_from(row, j), g + j, width - j)
    mark_updated(table, stored)
