# Finds the distinct rows of a batch, and where each one occurs.
#
# Rows are dealt to parts by a hash, and each thread groups its own part, so a row has one writer. Its
# occurrences are kept in the order of the batch, so sums do not depend on the number of threads.

cdef enum:
    LOOKAHEAD = 16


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
    int64_t* rows  # distinct, in the order of their first occurrence
    int32_t* starts  # row i has occurrences[starts[i]:starts[i + 1]]
    Occurrence* occurrences  # followed by LOOKAHEAD harmless ones
    float* sums  # in place of the two above, for narrow rows: their merged gradients
    void* memory
    Py_ssize_t distinct
    Py_ssize_t earlier  # distinct rows in the parts before this one


cdef struct Grouping:
    BagList bags
    Part* parts
    const float* by_bag  # for narrow rows
    Py_ssize_t width


cdef inline bint owns(int64_t row, uint32_t low, uint32_t last) noexcept nogil:
    return <uint32_t>(<uint32_t>(row ^ (row >> 32)) * 0x9E3779B1U - low) <= last


cdef inline uint64_t hash_slot(int64_t row, int shift) noexcept nogil:
    cdef uint64_t x = <uint64_t>row * 0xBF58476D1CE4E5B9ULL
    return ((x ^ (x >> 32)) * 0x94D049BB133111EBULL) >> shift


cdef inline int32_t* slot_for(int32_t* slots, int bits, const int64_t* rows, int64_t row) noexcept nogil:
    """The slot that holds the row's number in `rows`, or else 0, ready for it."""
    cdef uint64_t slot = hash_slot(row, 64 - bits)
    while (rows[slots[slot]] ^ row) & -<int64_t>(slots[slot] != 0):
        slot = (slot + 1) & ((1ULL << bits) - 1)
    return slots + slot


cdef inline int32_t number_row(int32_t* slots, int bits, int64_t* rows, int32_t* distinct, int64_t row) noexcept nogil:
    """Numbers rows from 1 as they first occur. Whether one is new is unpredictable, so no branch depends on it."""
    cdef int32_t* slot = slot_for(slots, bits, rows, row)
    cdef int32_t is_new = slot[0] == 0
    rows[distinct[0] + 1] = row
    distinct[0] += is_new
    slot[0] |= distinct[0] & -is_new
    return slot[0]


cdef inline (uint32_t, uint32_t) hash_range(int index, int part_count) noexcept nogil:
    cdef uint32_t low = share_start(1LL << 32, index, part_count)
    return low, share_start(1LL << 32, index + 1, part_count) - low - 1


cdef void group_part(const void* task, int index, int part_count) noexcept nogil:
    cdef BagList bags = (<const Grouping*>task).bags
    cdef Part* part = &(<const Grouping*>task).parts[index]
    cdef uint32_t low, last
    low, last = hash_range(index, part_count)
    cdef int32_t distinct = 0
    cdef Py_ssize_t i, bag, position, count = 0, filled = 1
    cdef int bits = 4
    for position in range(bags.id_count):
        count += owns(bags.ids[position], low, last)
    while 1LL << bits < 2 * count:
        bits += 1

    cdef Py_ssize_t size = count + LOOKAHEAD
    cdef int64_t* rows = <int64_t*>malloc(size * (8 + 2 * sizeof(Occurrence) + 4 + 4) + (4LL << bits))
    if not rows:
        return
    cdef Occurrence* found = <Occurrence*>(rows + size)
    cdef Occurrence* grouped = found + size
    cdef int32_t* numbers = <int32_t*>(grouped + size)
    cdef int32_t* starts = numbers + size
    cdef int32_t* slots = starts + size
    memset(starts, 0, 4 * size + (4LL << bits))
    memset(grouped + count, 0, LOOKAHEAD * sizeof(Occurrence))

    for bag in range(bags.bag_count):
        for position in range(bag_start(&bags, bag), bag_start(&bags, bag + 1)):
            rows[filled] = bags.ids[position]
            found[filled].bag, found[filled].position = bag, position
            filled += owns(bags.ids[position], low, last)
    rows[0] = 0
    for i in range(1, count + 1):  # packs the distinct rows in place
        numbers[i] = number_row(slots, bits, rows, &distinct, rows[i])
    part.distinct = distinct

    # A counting sort: starts[n] first marks the end of row n's occurrences, and moves back to their start.
    for i in range(1, count + 1):
        starts[numbers[i]] += 1
    for i in range(1, part.distinct + 2):
        starts[i] += starts[i - 1]
    for i in range(count, 0, -1):
        starts[numbers[i]] -= 1
        grouped[starts[numbers[i]]] = found[i]
    part.memory, part.rows, part.starts, part.occurrences = rows, rows + 1, starts + 1, grouped


cdef inline void request(const void* address, bint writing) noexcept nogil:
    if writing:
        prefetch_to_write(address)
    else:
        prefetch(address)


cdef inline void prefetch_row(const void* start, Py_ssize_t size, bint writing) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((size + 63) >> 6):
        request(<const uint8_t*>start + 64 * line, writing)
    if size > 4:
        request(<const uint8_t*>start + size - 1, writing)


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


cdef inline void sum_occurrences(float* total, const Part* part, Py_ssize_t i, const float* weights,
                                 const float* by_bag, Py_ssize_t width) noexcept nogil:
    """Adds up the rows of `by_bag` for the bags that hold the part's i-th row."""
    cdef const Occurrence* at = part.occurrences + part.starts[i]
    cdef const Occurrence* end = part.occurrences + part.starts[i + 1]
    assign_scaled(total, by_bag + at.bag * width, weight_at(weights, at.position), width)
    while True:
        if width > 16:  # wide gradients outgrow the nearer caches
            prefetch_row(by_bag + at[4].bag * width, 4 * width, False)
        at += 1
        if at == end:
            return
        add_scaled(total, by_bag + at.bag * width, weight_at(weights, at.position), width)


include "narrow_sums.pxi"


cdef class Plan:
    """The distinct rows of some bags, numbered in an order that depends on the thread count.

    A plan that is given the bags' gradients is good for a table's update with those, and for nothing else.
    """

    cdef Grouping grouping
    cdef int part_count
    cdef object weights  # keeps the array alive
    cdef readonly Py_ssize_t distinct

    def __cinit__(self, ids, offsets, weights, Py_ssize_t width, int threads, const float[:, ::1] by_bag=None):
        self.grouping.bags, self.weights = bag_list(ids, offsets, weights), weights
        cdef int index, count = useful_threads(self.grouping.bags.id_count, width, threads)
        self.grouping.parts = <Part*>calloc(count, sizeof(Part))
        if not self.grouping.parts:
            raise MemoryError
        self.part_count = count
        if by_bag is not None and by_bag.shape[0] and width <= NARROW:
            self.grouping.by_bag, self.grouping.width = &by_bag[0, 0], width
            run_parts(sum_part, &self.grouping, count)
        else:
            run_parts(group_part, &self.grouping, count)
        for index in range(count):
            if not self.grouping.parts[index].memory:
                raise MemoryError
            self.grouping.parts[index].earlier = self.distinct
            self.distinct += self.grouping.parts[index].distinct

    def __dealloc__(self):
        for index in range(self.part_count):
            free(self.grouping.parts[index].memory)
        free(self.grouping.parts)

    def write_rows(self, int64_t[::1] out):
        cdef Part part
        cdef Py_ssize_t index, i
        for index in range(self.part_count):
            part = self.grouping.parts[index]
            for i in range(part.distinct):
                out[part.earlier + i] = part.rows[i]

    def write_counts(self, int64_t[::1] out):
        """How often each row occurs."""
        cdef Part part
        cdef Py_ssize_t index, i
        for index in range(self.part_count):
            part = self.grouping.parts[index]
            for i in range(part.distinct):
                out[part.earlier + i] = part.starts[i + 1] - part.starts[i]

    def renumber(self, const int64_t[::1] places, int64_t[::1] out):
        """Writes places[i] wherever the ids had the i-th row."""
        cdef Part part
        cdef Py_ssize_t index, i, k
        for index in range(self.part_count):
            part = self.grouping.parts[index]
            for i in range(part.distinct):
                for k in range(part.starts[i], part.starts[i + 1]):
                    out[part.occurrences[k].position] = places[part.earlier + i]
