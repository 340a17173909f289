# The loops over rows. Each is one thread's part of a task.

cdef enum:
    PREFETCH_BYTES = 2048  # how far ahead of the work the rows are requested
    MOST_ROWS_AHEAD = 24


cdef struct Task:
    Storage table
    uint8_t* scratch
    float* values  # read or written, with a row for each bag or table row
    BagList bags  # for lookups
    bint averaged
    const Part* parts  # for updates
    Update update
    Py_ssize_t start, count  # for ranges of rows


cdef inline Py_ssize_t scratch_size(Py_ssize_t width) noexcept nogil:
    return sizeof(GapCache) + 5 * ((width + 15) // 16 * 16) * sizeof(float)


cdef Worker worker_of(const Task* task, int index) noexcept nogil:
    cdef Py_ssize_t span = (task.table.layout.width + 15) // 16 * 16
    cdef GapCache* gaps = <GapCache*>(task.scratch + index * scratch_size(span))
    cdef float* floats = <float*>(gaps + 1)
    if task.table.catches_up:
        forget_gaps(gaps)
    return Worker(gaps, Row(floats, floats + span, floats + 2 * span, NULL), floats + 3 * span, floats + 4 * span)


cdef inline Py_ssize_t rows_ahead(Py_ssize_t size) noexcept nogil:
    return min(MOST_ROWS_AHEAD, 2 + PREFETCH_BYTES // size)


cdef Py_ssize_t first_bag(const BagList* bags, int index, int count) noexcept nogil:
    """Splits the bags so that each part has about the same number of ids and bags together."""
    cdef Py_ssize_t target = share_start(bags.id_count + bags.bag_count, index, count)
    cdef Py_ssize_t middle, low = 0, high = bags.bag_count
    while low < high:
        middle = (low + high) // 2
        if bag_start(bags, middle) + middle < target:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void pool_bags(const Task* task, int index, int count, Py_ssize_t width) noexcept nogil:
    cdef const Storage* table = &task.table
    cdef BagList bags = task.bags
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t size = width * (2 if table.layout.half_weights else 4)
    if table.weights_move or task.averaged:
        size = table.layout.size
    cdef Py_ssize_t bag, position, j, ahead = rows_ahead(size)
    cdef float* total
    for bag in range(first_bag(&bags, index, count), first_bag(&bags, index + 1, count)):
        total = task.values + bag * width
        for j in range(width):
            total[j] = 0
        for position in range(bag_start(&bags, bag), bag_start(&bags, bag + 1)):
            prefetch_row(table.rows + bags.ids[min(position + ahead, bags.id_count - 1)] * table.layout.stride, size)
            add_scaled(total, read_row(table, &worker, bags.ids[position], task.averaged, width),
                       weight_at(bags.weights, position), width)


cdef inline void update_rows(const Task* task, int index, int count, Py_ssize_t width) noexcept nogil:
    cdef const Storage* table = &task.table
    cdef const Part* part = &task.parts[index]
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i, ahead = rows_ahead(table.layout.size)
    # Backwards, because the rows that the lookup read last are the likeliest to be in the cache still.
    for i in range(part.distinct - 1, -1, -1):
        prefetch_row(table.rows + part.rows[part.firsts[max(i - ahead, 0)]] * table.layout.stride, table.layout.size)
        sum_chain(worker.gradient, part, part.firsts[i], task.bags.weights, task.values, width)
        update_row(table, &worker, &task.update, part.rows[part.firsts[i]], width)


# On narrow rows a loop's set-up outweighs its body, so the compiler is told the commonest widths.

cdef void pool_part(const void* given, int index, int count) noexcept nogil:
    cdef Task task = (<const Task*>given)[0]
    if task.table.layout.width == 1:
        pool_bags(&task, index, count, 1)
    elif task.table.layout.width == 16:
        pool_bags(&task, index, count, 16)
    else:
        pool_bags(&task, index, count, task.table.layout.width)


cdef void update_part(const void* given, int index, int count) noexcept nogil:
    cdef Task task = (<const Task*>given)[0]
    if task.table.layout.width == 1:
        update_rows(&task, index, count, 1)
    elif task.table.layout.width == 16:
        update_rows(&task, index, count, 16)
    else:
        update_rows(&task, index, count, task.table.layout.width)


cdef void update_all_part(const void* given, int index, int count) noexcept nogil:
    cdef Task task = (<const Task*>given)[0]
    cdef Worker worker = worker_of(&task, index)
    cdef Py_ssize_t i, width = task.table.layout.width
    for i in range(share_start(task.table.height, index, count), share_start(task.table.height, index + 1, count)):
        assign_scaled(worker.gradient, task.values + i * width, 1, width)
        update_row(&task.table, &worker, &task.update, i, width)


cdef void read_part(const void* given, int index, int count) noexcept nogil:
    cdef const Task* task = <const Task*>given
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i, width = task.table.layout.width
    for i in range(share_start(task.count, index, count), share_start(task.count, index + 1, count)):
        assign_scaled(task.values + i * width, read_row(&task.table, &worker, task.start + i, task.averaged, width),
                      1, width)


cdef void sweep_part(const void* given, int index, int count) noexcept nogil:
    cdef const Task* task = <const Task*>given
    cdef const Storage* table = &task.table
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i, width = table.layout.width
    cdef uint8_t* stored
    cdef Row row
    for i in range(share_start(table.height, index, count), share_start(table.height, index + 1, count)):
        stored = table.rows + i * table.layout.stride
        row = open_row(table, &worker, stored, width)
        bring_up(table, &worker, stored, row, width)
        close_row(table, row, i, task.update.rounding_key, width)
        clock_at(table, stored)[0] = 0


cdef void start_ftrl_part(const void* given, int index, int count) noexcept nogil:
    cdef const Task* task = <const Task*>given
    cdef const Storage* table = &task.table
    cdef Worker worker = worker_of(task, index)
    cdef Py_ssize_t i, j
    cdef Row row
    for i in range(share_start(table.height, index, count), share_start(table.height, index + 1, count)):
        row = open_row(table, &worker, table.rows + i * table.layout.stride, table.layout.width)
        for j in range(table.layout.width):
            row.a[j] = ftrl_start(row.w[j], task.update.step.rate, table.dynamics.rule.l1, table.dynamics.rule.l2)
