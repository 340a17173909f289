# Narrow rows cost more to group than to add, so their gradients are summed as the rows are found.

cdef enum:
    NARROW = 4
    STAGED = 256  # ids that are picked out of the batch before any is looked up


cdef struct Summing:
    int64_t* rows  # from 1, like `sums`
    float* sums
    int32_t* slots
    int bits
    int32_t distinct


cdef void rehash(Summing* summing, int bits) noexcept nogil:
    cdef int32_t number
    summing.bits = bits
    memset(summing.slots, 0, 4LL << bits)
    for number in range(1, summing.distinct + 1):
        slot_for(summing.slots, bits, summing.rows, summing.rows[number])[0] = number


cdef inline void add_staged(Summing* summing, const int64_t* rows, const float* values, int count,
                            Py_ssize_t width) noexcept nogil:
    if 4 * (summing.distinct + <Py_ssize_t>count) > 1LL << summing.bits:
        rehash(summing, summing.bits + 2)
    cdef Summing local = summing[0]
    cdef int32_t distinct = local.distinct
    cdef Py_ssize_t i, j, number
    memset(local.sums + (distinct + 1) * width, 0, count * width * sizeof(float))
    for i in range(count):
        number = number_row(local.slots, local.bits, local.rows, &distinct, rows[i])
        for j in range(width):
            local.sums[number * width + j] += values[i * width + j]
    summing.distinct = distinct


cdef inline void sum_rows(const Grouping* grouping, int index, int part_count, Py_ssize_t width) noexcept nogil:
    cdef BagList bags = grouping.bags
    cdef Part* part = &grouping.parts[index]
    cdef Py_ssize_t bag, position, j, size = bags.id_count + 2
    cdef uint32_t low, last
    cdef int64_t rows[STAGED]
    cdef float values[STAGED * NARROW]
    cdef int count = 0, bits = 4
    cdef Summing summing
    low, last = hash_range(index, part_count)
    while 1LL << bits < min(4 * size, 1 << 16):
        bits += 1
    # The slots grow fourfold when a quarter full. Memory that is never reached costs nothing.
    summing.rows = <int64_t*>malloc(size * (8 + 4 * width + 4 * 16))
    if not summing.rows:
        return
    summing.sums = <float*>(summing.rows + size)
    summing.slots = <int32_t*>(summing.sums + size * width)
    summing.rows[0] = summing.distinct = 0
    rehash(&summing, bits)
    for bag in range(bags.bag_count):
        for position in range(bag_start(&bags, bag), bag_start(&bags, bag + 1)):
            rows[count] = bags.ids[position]
            for j in range(width):
                values[count * width + j] = weight_at(bags.weights, position) * grouping.by_bag[bag * width + j]
            count += owns(rows[count], low, last)
            if count == STAGED:
                add_staged(&summing, rows, values, count, width)
                count = 0
    add_staged(&summing, rows, values, count, width)
    part.memory, part.rows, part.sums = summing.rows, summing.rows + 1, summing.sums + width
    part.distinct = summing.distinct


cdef void sum_part(const void* task, int index, int part_count) noexcept nogil:
    cdef Grouping grouping = (<const Grouping*>task)[0]
    if grouping.width == 1:
        sum_rows(&grouping, index, part_count, 1)
    elif grouping.width == 2:
        sum_rows(&grouping, index, part_count, 2)
    else:
        sum_rows(&grouping, index, part_count, grouping.width)
