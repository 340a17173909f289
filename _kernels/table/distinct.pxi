# Numbers the distinct ids of a list, in the order of their first occurrence.
#
# Probing a hash table mispredicts at each collision, and makes loads wait for earlier stores. So here every id
# writes its position to its slot, and then reads which one won. Ids that lost to another try again with a new hash.
#
# This file uses scratch.pxi.

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t, uint8_t
from libc.string cimport memset

from common.bags cimport BagList, add_scaled, assign_scaled, bag_list, bag_start, copy_as_sum, first_bag, weight_at
from common.intrinsics cimport f32, list_ones
from common.parallel cimport reclaim_gil, release_gil_for
from portable.random_numbers cimport subkey

# A position. The short ones keep a small batch's slots in the first cache.
ctypedef fused Slot:
    uint16_t
    int32_t


cdef inline int slot_bits(Py_ssize_t count) noexcept nogil:
    cdef int bits = 11  # Slots are never cleared, so spare ones cost nothing.
    while 1LL << bits < count + count // 8:
        bits += 1
    return bits


cdef inline Py_ssize_t numbering_words(Py_ssize_t count) noexcept nogil:
    return count + 64 + (1LL << slot_bits(count)) + count // 4 + 17


cdef inline Py_ssize_t list_flagged(uint8_t* flags, Py_ssize_t count, int32_t* positions) noexcept nogil:
    """A store for each flag, to a place that depends on the flags before it, would hold up the loop that sets them."""
    cdef Py_ssize_t word, listed = 0
    memset(flags + count, 0, 64)
    for word in range((count + 63) // 64):
        listed += list_ones(flags + 64 * word, 64 * word, positions + listed)
    return listed


cdef inline void first_contest(const int64_t* ids, Py_ssize_t count, int32_t* firsts, Slot* slots,
                               uint8_t* lost) noexcept nogil:
    """Sets `firsts` of every position, and flags those for which it is wrong."""
    cdef uint64_t multiplier = subkey(0, 0) | 1
    cdef int shift = 64 - slot_bits(count)
    cdef Py_ssize_t i, first
    for i in range(count):
        firsts[i] = ids[i] * multiplier >> shift
    for i in range(count - 1, -1, -1):
        slots[firsts[i]] = i
    for i in range(count):
        first = slots[firsts[i]]
        firsts[i], lost[i] = first, ids[first] != ids[i]


cdef inline Py_ssize_t next_contest(const int64_t* ids, int32_t* pending, Py_ssize_t count, int32_t* firsts,
                                    Slot* slots, uint64_t multiplier) noexcept nogil:
    """The same for the pending positions. Lists those that lost again, and returns how many."""
    cdef int shift = 64 - slot_bits(count)
    cdef Py_ssize_t i, position, first, lost = 0
    for i in range(count - 1, -1, -1):
        slots[ids[pending[i]] * multiplier >> shift] = pending[i]
    for i in range(count):
        position = pending[i]
        first = slots[ids[position] * multiplier >> shift]
        firsts[position], pending[lost] = first, position
        lost += ids[first] != ids[position]
    return lost


cdef Py_ssize_t number_ids(const int64_t* ids, Py_ssize_t count, int64_t* distinct, int32_t* numbers,
                           int32_t* words) noexcept nogil:
    """Makes ids[i] == distinct[numbers[i]], and returns the number of distinct ids. `distinct` may be `ids`."""
    if count < 1 << 16:
        return number_in_slots(ids, count, distinct, numbers, words, <uint16_t*>(words + count + 64))
    return number_in_slots(ids, count, distinct, numbers, words, words + count + 64)


cdef inline Py_ssize_t number_in_slots(const int64_t* ids, Py_ssize_t count, int64_t* distinct, int32_t* numbers,
                                       int32_t* words, Slot* slots) noexcept nogil:
    cdef uint8_t* flags = <uint8_t*>(slots + (1LL << slot_bits(count)))
    cdef Py_ssize_t i, found, attempt = 0
    first_contest(ids, count, numbers, slots, flags)
    cdef Py_ssize_t lost = list_flagged(flags, count, words)
    while lost:
        attempt += 1
        lost = next_contest(ids, words, lost, numbers, slots, subkey(0, attempt) | 1)
    for i in range(count):
        flags[i] = numbers[i] == <int32_t>i
    found = list_flagged(flags, count, words)
    for i in range(found):
        distinct[i], slots[words[i]] = ids[words[i]], i
    for i in range(count):
        numbers[i] = slots[numbers[i]]
    return found


def find_distinct(const int64_t[::1] ids):
    """The distinct ids, and the place of each id among them."""
    cdef Py_ssize_t found, count = ids.shape[0]
    distinct, numbers = np.empty(count, np.int64), np.empty(count, np.int32)
    if not count:
        return distinct, numbers
    cdef int64_t[::1] distinct_view = distinct
    cdef int32_t[::1] numbers_view = numbers
    cdef int32_t* words = <int32_t*>scratch_memory(4 * numbering_words(count))
    cdef const int64_t* given = &ids[0]
    cdef int64_t* first_distinct = &distinct_view[0]
    cdef int32_t* first_number = &numbers_view[0]
    state = release_gil_for(4 * count)
    found = number_ids(given, count, first_distinct, first_number, words)
    reclaim_gil(state)
    return distinct[:found], numbers


def find_distinct_by_batch(const int64_t[::1] ids, const int64_t[::1] starts):
    """`find_distinct` of each range of ids, end to end; and where each range's distinct ids start."""
    cdef Py_ssize_t i, longest = 0, count = starts.shape[0] - 1
    distinct, numbers = np.empty(ids.shape[0] + 1, np.int64), np.empty(ids.shape[0] + 1, np.int32)
    bounds = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] distinct_view = distinct, firsts = bounds
    cdef int32_t[::1] numbers_view = numbers
    for i in range(count):
        longest = max(longest, starts[i + 1] - starts[i])
    cdef int32_t* words = <int32_t*>scratch_memory(4 * numbering_words(longest))
    state = release_gil_for(4 * ids.shape[0])
    for i in range(count if longest else 0):
        firsts[i + 1] = firsts[i] + number_ids(&ids[0] + starts[i], starts[i + 1] - starts[i], &distinct_view[firsts[i]],
                                               &numbers_view[starts[i]], words)
    reclaim_gil(state)
    return distinct[: firsts[count]], numbers[: ids.shape[0]], bounds


def spread(const int64_t[::1] values, const int32_t[::1] numbers):
    """values[numbers], several times as fast as NumPy."""
    result = np.empty(numbers.shape[0], np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t i
    for i in range(numbers.shape[0]):
        out[i] = values[numbers[i]]
    return result


def fold_repeats(given):
    """The bags' weights, with those of a repeated id added to its first occurrence in the bag, and 0 for the others.

    Returns None if no bag repeats an id.
    """
    cdef BagList bags = bag_list(given)
    cdef Py_ssize_t bag, i, start, count, longest = 0
    for bag in range(bags.bag_count):
        longest = max(longest, bag_start(&bags, bag + 1) - bag_start(&bags, bag))
    result = np.zeros(bags.id_count, np.float32)
    cdef float[::1] folded = result
    cdef int64_t* distinct = <int64_t*>scratch_memory(12 * longest + 4 * numbering_words(longest))
    cdef int32_t* numbers = <int32_t*>(distinct + longest)
    cdef int32_t* firsts = numbers + longest  # the numbering's words, once it is done with them
    cdef bint repeats = False
    state = release_gil_for(4 * bags.id_count)
    for bag in range(bags.bag_count):
        start = bag_start(&bags, bag)
        count = bag_start(&bags, bag + 1) - start
        repeats |= number_ids(bags.ids + start, count, distinct, numbers, firsts) < count
        for i in range(count - 1, -1, -1):
            firsts[numbers[i]] = i
        for i in range(count):
            folded[start + firsts[numbers[i]]] += weight_at(bags.weights, start + i)
    reclaim_gil(state)
    return result if repeats else None


# Bags whose ids are numbered, as `find_distinct` does. A matrix with one narrow row for each number stays in the
# cache, so these loops can go through the bags in order, and need neither prefetches nor grouping.

cdef enum:
    COMPACT = 32  # the widest such rows


cdef inline bint is_compact(Py_ssize_t width) noexcept nogil:
    """Above 16, only rows of a width that the loops are compiled for stay in registers."""
    return width <= 16 or width == COMPACT


def has_compact_rows(Py_ssize_t width):
    return is_compact(width)


cdef struct Numbered:
    BagList bags  # of which `ids` is not used
    const int32_t* numbers
    float* by_number
    float* by_bag
    Py_ssize_t width


cdef inline void pass_values(Numbered task, Py_ssize_t first, Py_ssize_t stop, bint backwards, const float* weights,
                             Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t bag, position, j
    cdef float of_bag[COMPACT]
    cdef float* row
    for bag in range(first, stop):
        for j in range(width):
            of_bag[j] = task.by_bag[bag * width + j] if backwards else f32(0)
        for position in range(bag_start(&task.bags, bag), bag_start(&task.bags, bag + 1)):
            row = task.by_number + task.numbers[position] * width
            if backwards:
                add_scaled(row, of_bag, weight_at(weights, position), width)
            else:
                add_scaled(of_bag, row, weight_at(weights, position), width)
        if not backwards:
            assign_scaled(task.by_bag + bag * width, of_bag, 1, width)


cdef inline void pass_bags(Numbered task, Py_ssize_t first, Py_ssize_t stop, bint backwards,
                           Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t bag
    if task.bags.weights:
        pass_values(task, first, stop, backwards, task.bags.weights, width)
    elif task.bags.offsets:
        pass_values(task, first, stop, backwards, NULL, width)
    elif backwards:  # The same call, compiled for one id in each bag.
        pass_values(task, first, stop, backwards, NULL, width)
    else:
        for bag in range(first, stop):
            copy_as_sum(task.by_bag + bag * width, task.by_number + task.numbers[bag] * width, width)


cdef inline void pass_at_width(Numbered task, Py_ssize_t first, Py_ssize_t stop, bint backwards) noexcept nogil:
    if task.width == 1:
        pass_bags(task, first, stop, backwards, 1)
    elif task.width == 2:
        pass_bags(task, first, stop, backwards, 2)
    elif task.width == 4:
        pass_bags(task, first, stop, backwards, 4)
    elif task.width == 8:
        pass_bags(task, first, stop, backwards, 8)
    elif task.width == 16:
        pass_bags(task, first, stop, backwards, 16)
    elif task.width == COMPACT:
        pass_bags(task, first, stop, backwards, COMPACT)
    else:
        pass_values(task, first, stop, backwards, task.bags.weights, task.width)


cdef void sum_by_number(Numbered task, Py_ssize_t distinct) noexcept nogil:
    memset(task.by_number, 0, 4 * distinct * task.width)
    pass_at_width(task, 0, task.bags.bag_count, True)


cdef void sum_by_bag(const void* given, int index, int count) noexcept nogil:
    cdef Numbered task = (<const Numbered*>given)[0]
    pass_at_width(task, first_bag(&task.bags, index, count), first_bag(&task.bags, index + 1, count), False)
