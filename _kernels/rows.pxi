# Reading and updating one stored row.

cdef struct Layout:
    # Byte offsets within a row. The weights come first, so 0 marks a part that is absent.
    Py_ssize_t m, a, b, sums, clock
    Py_ssize_t width, stride, size  # `size` leaves out the padding
    bint half_weights, half_a


cdef struct Storage:
    uint8_t* rows
    Py_ssize_t height
    Layout layout
    Dynamics dynamics
    bint catches_up  # whether idle steps change a row
    bint weights_move  # and its weights
    Windows windows
    uint64_t rounding_key


cdef inline float* part_at(const uint8_t* stored, Py_ssize_t offset) noexcept nogil:
    return <float*>(stored + offset) if offset else NULL


cdef inline uint32_t* clock_at(const Storage* table, const uint8_t* stored) noexcept nogil:
    return <uint32_t*>(stored + table.layout.clock)


cdef inline void prefetch_row(const uint8_t* stored, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((size + 63) >> 6):
        prefetch(stored + 64 * line)
    prefetch(stored + size - 1)


cdef inline float* open_weights(const Storage* table, Worker* worker, const uint8_t* stored,
                                Py_ssize_t width) noexcept nogil:
    if not table.layout.half_weights:
        return <float*>stored
    unpack_halves(worker.copy.w, <const uint16_t*>stored, width)
    return worker.copy.w


cdef inline Row open_row(const Storage* table, Worker* worker, const uint8_t* stored, Py_ssize_t width) noexcept nogil:
    """Points at the float32 parts where they lie, and at unpacked copies of the float16 ones."""
    cdef const Layout* layout = &table.layout
    cdef Row row = Row(open_weights(table, worker, stored, width), part_at(stored, layout.m),
                       part_at(stored, layout.a), part_at(stored, layout.b))
    if layout.half_a:
        unpack_halves(worker.copy.a, <const uint16_t*>row.a, width)
        row.a = worker.copy.a
    return row


cdef inline void close_row(const Storage* table, Row row, int64_t index, uint64_t key, Py_ssize_t width) noexcept nogil:
    cdef uint8_t* stored = table.rows + index * table.layout.stride
    if table.layout.half_weights:
        round_stochastically(<uint16_t*>stored, row.w, width, subkey(key, 2 * index))
    if table.layout.half_a:
        round_stochastically(<uint16_t*>(stored + table.layout.a), row.a, width, subkey(key, 2 * index + 1))


cdef void replay_copy(const Storage* table, Worker* worker, Row row, uint32_t clock) noexcept nogil:
    cdef Row copy = Row(worker.copy.w, worker.copy.m, worker.copy.a, NULL)  # no rule that replays has a `b`
    cdef Py_ssize_t width = table.layout.width
    memmove(copy.w, row.w, width * sizeof(float))
    memmove(copy.m, row.m, width * sizeof(float))
    memmove(copy.a, row.a, width * sizeof(float))
    catch_up(&table.dynamics, worker, copy, clock, True, width)


cdef inline const float* current_weights(const Storage* table, Worker* worker, const uint8_t* stored,
                                         Py_ssize_t width) noexcept nogil:
    """The weights as of now. The row is left alone: a catch-up split in two would round differently."""
    cdef const Dynamics* dynamics = &table.dynamics
    if not table.weights_move or clock_at(table, stored)[0] == dynamics.history.now:
        return open_weights(table, worker, stored, width)
    cdef Row row = open_row(table, worker, stored, width)
    if dynamics.replay_high and needs_replay(dynamics, row.m, row.a, width):
        replay_copy(table, worker, row, clock_at(table, stored)[0])
    else:
        idle_weights(dynamics, worker, worker.copy.w, row, clock_at(table, stored)[0], width)
    return worker.copy.w


cdef inline const float* read_row(const Storage* table, Worker* worker, int64_t index, bint averaged,
                                  Py_ssize_t width) noexcept nogil:
    cdef const uint8_t* stored = table.rows + index * table.layout.stride
    cdef const float* w = current_weights(table, worker, stored, width)
    cdef const History* history = &table.dynamics.history
    if not averaged:
        return w
    read_average(worker.velocity, <const double*>(stored + table.layout.sums), w, table.windows,
                 history.base + clock_at(table, stored)[0], history.base + history.now, width)
    return worker.velocity


cdef inline void bring_up(const Storage* table, Worker* worker, uint8_t* stored, Row row,
                          Py_ssize_t width) noexcept nogil:
    cdef const History* history = &table.dynamics.history
    cdef uint32_t clock = clock_at(table, stored)[0]
    if clock == history.now:
        return
    if table.catches_up:
        catch_up(&table.dynamics, worker, row, clock, table.weights_move, width)
    if table.layout.sums:
        add_to_sums(<double*>(stored + table.layout.sums), row.w, table.windows, history.base + clock,
                    history.base + history.now, width)


cdef struct Update:
    Step step
    int64_t number
    Windows windows  # as they stand after this step
    uint64_t rounding_key


cdef inline void update_row(const Storage* table, Worker* worker, const Update* update, int64_t index,
                            Py_ssize_t width) noexcept nogil:
    """One step on the gradient in worker.gradient."""
    cdef uint8_t* stored = table.rows + index * table.layout.stride
    cdef Row row = open_row(table, worker, stored, width)
    if table.layout.clock:
        bring_up(table, worker, stored, row, width)
        clock_at(table, stored)[0] = table.dynamics.history.now + 1
    step_row(&table.dynamics.rule, &update.step, row, worker.gradient, width)
    if table.layout.sums:
        add_to_sums(<double*>(stored + table.layout.sums), row.w, update.windows, update.number - 1, update.number,
                    width)
    close_row(table, row, index, update.rounding_key, width)
