# Finds the distinct rows of a batch, and where each one occurs.
#
# Rows are dealt to parts by a hash, and each thread groups its own part, so a row has one writer. Its
# occurrences are chained in the order of the batch, so sums do not depend on the number of threads.

cdef struct BagList:
    const int64_t* ids
    const int64_t* offsets  # NULL: each id is a bag
    const float* weights  # NULL: all 1
    Py_ssize_t id_count, bag_count


cdef BagList bag_list(const int64_t[::1] ids, const int64_t[::1] offsets, const float[::1] weights):
    cdef BagList bags = BagList(NULL, NULL, NULL, ids.shape[0], ids.shape[0])
    if offsets is not None:
        bags.offsets, bags.bag_count = &offsets[0], offsets.shape[0] - 1
    if bags.id_count:
        bags.ids = &ids[0]
        if weights is not None:
            bags.weights = &weights[0]
    return bags


cdef inline Py_ssize_t bag_start(const BagList* bags, Py_ssize_t bag) noexcept nogil:
    return bags.offsets[bag] if bags.offsets else bag


cdef struct Occurrence:
    int32_t bag, position


cdef struct Part:
    # Occurrences are numbered from 1, and 0 ends a chain.
    int64_t* rows
    Occurrence* occurrences
    int32_t* following  # the same row's next occurrence
    int32_t* firsts  # the first occurrence of each distinct row
    Py_ssize_t distinct
    Py_ssize_t earlier  # distinct rows in the parts before this one


cdef struct Grouping:
    BagList bags
    Part* parts


cdef inline bint owns(int64_t row, uint32_t low, uint32_t last) noexcept nogil:
    return <uint32_t>(<uint32_t>(row ^ (row >> 32)) * 0x9E3779B1U - low) <= last


cdef inline uint64_t hash_slot(int64_t row, int shift) noexcept nogil:
    cdef uint64_t x = <uint64_t>row * 0xBF58476D1CE4E5B9ULL
    return ((x ^ (x >> 32)) * 0x94D049BB133111EBULL) >> shift


cdef void chain_occurrences(Part* part, Py_ssize_t count, int32_t* slots, int bits) noexcept nogil:
    cdef const int64_t* rows = part.rows
    cdef int32_t* following = part.following
    cdef int32_t* firsts = part.firsts
    cdef Py_ssize_t i, distinct = 0
    cdef uint64_t slot, mask = (1ULL << bits) - 1
    cdef int32_t later, is_repeat
    # Backwards, so that pushing on the front leaves each chain ascending. Whether a row is new is
    # unpredictable, so no branch depends on it; until the last loop, `firsts` marks the repeats.
    for i in range(count, 0, -1):
        slot = hash_slot(rows[i], 64 - bits)
        later = slots[slot]
        while (rows[later] ^ rows[i]) & -<int64_t>(later != 0):
            slot = (slot + 1) & mask
            later = slots[slot]
        slots[slot], following[i] = i, later
        firsts[i] = 0
        firsts[later] = 1
    for i in range(1, count + 1):
        is_repeat = firsts[i]
        firsts[distinct] = i
        distinct += 1 - is_repeat
    part.distinct = distinct


cdef void group_part(const void* task, int index, int part_count) noexcept nogil:
    cdef BagList bags = (<const Grouping*>task).bags
    cdef Part* part = &(<const Grouping*>task).parts[index]
    cdef uint32_t low = share_start(1LL << 32, index, part_count)
    cdef uint32_t last = share_start(1LL << 32, index + 1, part_count) - low - 1
    cdef Py_ssize_t bag, position, count = 0, filled = 1
    cdef int bits = 4
    for position in range(bags.id_count):
        count += owns(bags.ids[position], low, last)
    while 1LL << bits < 3 * count:
        bits += 1
    cdef Py_ssize_t size = count + 2
    cdef int64_t* rows = <int64_t*>malloc(size * (8 + sizeof(Occurrence) + 4 + 4) + (4LL << bits))
    if not rows:
        return
    cdef Occurrence* occurrences = <Occurrence*>(rows + size)
    part.rows, part.occurrences = rows, occurrences
    part.following = <int32_t*>(occurrences + size)
    part.firsts = part.following + size
    rows[0] = 0
    for bag in range(bags.bag_count):
        for position in range(bag_start(&bags, bag), bag_start(&bags, bag + 1)):
            rows[filled] = bags.ids[position]
            occurrences[filled].bag, occurrences[filled].position = bag, position
            filled += owns(bags.ids[position], low, last)
    chain_occurrences(part, count, <int32_t*>memset(part.firsts + size, 0, 4LL << bits), bits)


cdef inline void assign_scaled(lanes total, const_lanes values, float scale, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        total[j] = scale * values[j]


cdef inline void add_scaled(lanes total, const_lanes values, float scale, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        total[j] += scale * values[j]


cdef inline float weight_at(const float* weights, Py_ssize_t position) noexcept nogil:
    return weights[position] if weights else f32(1)


cdef inline void sum_chain(float* total, const Part* part, int32_t link, const float* weights, const float* by_bag,
                           Py_ssize_t width) noexcept nogil:
    """Adds up the bags' rows of `by_bag` over one row's occurrences."""
    cdef Occurrence at = part.occurrences[link]
    assign_scaled(total, by_bag + at.bag * width, weight_at(weights, at.position), width)
    link = part.following[link]
    while link:
        at = part.occurrences[link]
        add_scaled(total, by_bag + at.bag * width, weight_at(weights, at.position), width)
        link = part.following[link]


cdef class Plan:
    """The distinct rows of some bags, numbered in an order that depends on the thread count."""

    cdef Grouping grouping
    cdef int part_count
    cdef object weights  # keeps the array alive
    cdef readonly Py_ssize_t distinct

    def __cinit__(self, ids, offsets, weights, Py_ssize_t width, int threads):
        self.grouping.bags, self.weights = bag_list(ids, offsets, weights), weights
        cdef int index, count = useful_threads(self.grouping.bags.id_count, width, threads)
        self.grouping.parts = <Part*>calloc(count, sizeof(Part))
        if not self.grouping.parts:
            raise MemoryError
        self.part_count = count
        run_parts(group_part, &self.grouping, count)
        for index in range(count):
            if not self.grouping.parts[index].rows:
                raise MemoryError
            self.grouping.parts[index].earlier = self.distinct
            self.distinct += self.grouping.parts[index].distinct

    def __dealloc__(self):
        for index in range(self.part_count):
            free(self.grouping.parts[index].rows)
        free(self.grouping.parts)

    def write_rows(self, int64_t[::1] out):
        cdef Part part
        cdef Py_ssize_t index, i
        for index in range(self.part_count):
            part = self.grouping.parts[index]
            for i in range(part.distinct):
                out[part.earlier + i] = part.rows[part.firsts[i]]
