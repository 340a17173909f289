# `read_row` and `update_row` for plain tables, tuned to keep memory busy during the arithmetic: they go
# through a row in blocks of columns, and with each one request that block of a row that is `coming`.

cdef enum:
    COLUMNS = 16  # a cache line of float32


cdef inline void prefetch_block(Rule rule, Row block, bint writing) noexcept nogil:
    request(block.w, writing)
    if rule.has_velocity:
        request(block.m, writing)
    request(block.a, writing)
    if rule.kind == RMSPROP or rule.kind == ADADELTA or rule.kind == FTRL:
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


cdef inline const Gap* gap_or_null(const Storage* table, Worker* worker, const uint8_t* stored) noexcept nogil:
    cdef uint32_t clock = clock_of(table, stored)
    if clock == table.dynamics.history.now:
        return NULL
    return gap_of(&table.dynamics, worker, clock)


cdef inline void add_plain_row(const Storage* table, Rule rule, Worker* worker, float* total, int64_t index,
                               float weight, int64_t coming, Py_ssize_t width) noexcept nogil:
    cdef const uint8_t* stored = table.rows + index * table.layout.stride
    cdef Row row = row_at(&table.layout, stored)
    cdef Row later = row_at(&table.layout, table.rows + coming * table.layout.stride)
    cdef const Gap* gap = gap_or_null(table, worker, stored)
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
    cdef const Gap* gap = gap_or_null(table, worker, stored)
    cdef float* g = worker.gradient
    cdef bint moves_weights = table.weights_move
    cdef Py_ssize_t block, blocks = width // COLUMNS
    if rule.kind == ROWWISE_ADAGRAD:  # its one accumulator needs the whole row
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
