# Bags of ids, and sums over rows.

from libc.stdint cimport int64_t, uint8_t
from numpy cimport NPY_FLOAT32, NPY_INT64

from common.arrays cimport data_of, length_of
from common.intrinsics cimport const_lanes, f32, lanes, prefetch, prefetch_to_write
from common.parallel cimport share_start


cdef struct BagList:
    const int64_t* ids
    const int64_t* offsets  # NULL: each id is a bag
    const float* weights  # NULL: all 1
    Py_ssize_t id_count, bag_count


cdef inline BagList bag_list(given):
    """From a `Bags`, which must outlive it."""
    ids, offsets, weights = given.ids, given.offsets, given.weights
    cdef BagList bags
    bags.ids, bags.offsets, bags.weights = <int64_t*>data_of(ids, NPY_INT64, 1), NULL, NULL
    bags.id_count = bags.bag_count = length_of(ids)
    if offsets is not None:
        bags.offsets = <int64_t*>data_of(offsets, NPY_INT64, 1)
        bags.bag_count = length_of(offsets) - 1
    if weights is not None:
        bags.weights = <float*>data_of(weights, NPY_FLOAT32, 1)
    return bags


cdef inline BagList without_plain_offsets(BagList bags) noexcept nogil:
    """Drops offsets that give each bag one id, since such bags have quicker loops."""
    cdef Py_ssize_t bag
    cdef int64_t differs = 0
    if bags.offsets and bags.bag_count == bags.id_count:
        for bag in range(bags.bag_count):
            differs |= bags.offsets[bag] ^ bag
        if not differs:
            bags.offsets = NULL
    return bags


cdef inline Py_ssize_t bag_start(const BagList* bags, Py_ssize_t bag) noexcept nogil:
    return bags.offsets[bag] if bags.offsets else bag


cdef inline Py_ssize_t first_bag(const BagList* bags, int index, int count) noexcept nogil:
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


cdef inline float weight_at(const float* weights, Py_ssize_t position) noexcept nogil:
    return weights[position] if weights else f32(1)


cdef inline void assign_scaled(lanes total, const_lanes values, float scale, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        total[j] = scale * values[j]


cdef inline void add_scaled(lanes total, const_lanes values, float scale, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        total[j] += scale * values[j]


cdef inline void add_four(lanes total, const_lanes a, const_lanes b, const_lanes c, const_lanes d, const float* scales,
                          Py_ssize_t width) noexcept nogil:
    """Four calls of `add_scaled`, to the bit, with one trip of the total to memory."""
    cdef float p = scales[0], q = scales[1], r = scales[2], s = scales[3]
    cdef Py_ssize_t j
    for j in range(width):
        total[j] = total[j] + p * a[j] + q * b[j] + r * c[j] + s * d[j]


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


cdef inline void copy_as_sum(lanes out, const_lanes row, Py_ssize_t width) noexcept nogil:
    """The sum of a bag of one row, in which −0 becomes 0."""
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = <float>0 + row[j]


cdef inline float mean_square(const_lanes g, Py_ssize_t width) noexcept nogil:
    """Eight running sums, so that it vectorises with one order of additions on every processor."""
    cdef float sums[8]
    cdef Py_ssize_t j, block
    cdef float rest = 0
    for j in range(8):
        sums[j] = 0
    for block in range(width // 8):
        for j in range(8):
            sums[j] += g[8 * block + j] * g[8 * block + j]
    for j in range(width // 8 * 8, width):
        rest += g[j] * g[j]
    rest += ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
    return rest / <float>width
