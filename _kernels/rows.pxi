# Reading and updating one stored row.

cdef struct Layout:
    # Byte offsets within a row. The weights come first, so 0 marks a part that is absent.
    Py_ssize_t m, a, b, sums, clock
    Py_ssize_t width, weights_size, stride, size  # `size` leaves out the padding
    bint half_weights, half_a


cdef struct Storage:
    uint8_t* rows
    Py_ssize_t height
    Layout layout
    Dynamics dynamics
    bint catches_up  # whether idle steps change a row
    bint weights_move  # and its weights
    bint plain  # float32 with no average, and every gap has a closed form
    Windows windows
    uint64_t rounding_key
    int64_t* keys  # of each row of a keyed table, or NULL
    uint64_t shard, shard_count


cdef inline uint64_t id_of(const Storage* table, int64_t index) noexcept nogil:
    """What the whole parameter calls a row, wherever it is stored."""
    if table.keys:
        return table.keys[index]
    return index if table.shard_count == 1 else global_row(index, table.shard, table.shard_count)


cdef inline uint32_t* clock_at(const Storage* table, const uint8_t* stored) noexcept nogil:
    return <uint32_t*>(stored + table.layout.clock)


cdef inline uint32_t clock_of(const Storage* table, const uint8_t* stored) noexcept nogil:
    return clock_at(table, stored)[0] if table.layout.clock else table.dynamics.history.now


cdef inline Row row_at(const Layout* layout, const uint8_t* stored) noexcept nogil:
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
    """The weights as of now. The row is left alone: a catch-up split in two would round differently."""
    cdef const Dynamics* d = &table.dynamics
    cdef const uint8_t* stored = table.rows + index * table.layout.stride
    cdef uint32_t clock = clock_of(table, stored)
    cdef Py_ssize_t width = table.layout.width
    cdef Row copy = worker.copy, row = open_row(table, worker, stored, width)
    if table.weights_move and clock != d.history.now:
        if is_replayed(d, row, width):  # no such rule has a `b`
            memmove(copy.w, row.w, width * sizeof(float))
            memmove(copy.m, row.m, width * sizeof(float))
            memmove(copy.a, row.a, width * sizeof(float))
            catch_up(d, worker, copy, clock, True, width)
        elif glides(d.rule):
            coast_row_against_l1(d, worker, copy.w, row, clock, width)
        else:
            idle_weights(d.rule, gap_of(d, worker, clock)[0], copy.w, row, width)
        row.w = copy.w
    if not averaged:
        return row.w
    read_average(worker.velocity, <const double*>(stored + table.layout.sums), row.w, table.windows,
                 d.history.base + clock, d.history.base + d.history.now, width)
    return worker.velocity


cdef inline Row bring_up(const Storage* table, Worker* worker, uint8_t* stored, Py_ssize_t width) noexcept nogil:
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
    cdef const Layout* layout = &table.layout
    cdef const Dynamics* d = &table.dynamics
    cdef uint8_t* stored = table.rows + index * layout.stride
    cdef Py_ssize_t j
    memset(stored + layout.weights_size, 0, layout.size - layout.weights_size)
    cdef Row row = open_row(table, worker, stored, layout.width)
    if d.rule.kind == FTRL:
        for j in range(layout.width):
            row.a[j] = ftrl_start(row.w[j], rate, d.rule.l1, d.rule.l2)
    if layout.sums:
        add_to_sums(<double*>(stored + layout.sums), row.w, table.windows, 0, d.history.base + d.history.now,
                    layout.width)
    if layout.clock:
        clock_at(table, stored)[0] = d.history.now


cdef struct Update:
    Step step
    int64_t number
    Windows windows  # as they stand after this step
    uint64_t rounding_key


cdef inline void mark_updated(const Storage* table, uint8_t* stored) noexcept nogil:
    if table.layout.clock:
        clock_at(table, stored)[0] = table.dynamics.history.now + 1


cdef void update_row(const Storage* table, Worker* worker, const Update* update, int64_t index) noexcept nogil:
    """One step on the gradient in worker.gradient."""
    cdef uint8_t* stored = table.rows + index * table.layout.stride
    cdef Py_ssize_t width = table.layout.width
    cdef Row row = bring_up(table, worker, stored, width)
    step_row(table.dynamics.rule, update.step, row, worker.gradient, width)
    if table.layout.sums:
        add_to_sums(<double*>(stored + table.layout.sums), row.w, update.windows, update.number - 1, update.number,
                    width)
    close_row(table, row, index, update.rounding_key, width)
    mark_updated(table, stored)
