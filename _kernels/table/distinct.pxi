# Numbers the distinct ids of a list, in the order of their first occurrence.
#
# Probing a hash table mispredicts at each collision, and makes loads wait for earlier stores. So here every id
# writes its position to its slot, and then reads which one won. Ids that lost to another try again with a new hash.
#
# This file uses scratch.pxi.

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from common.bags cimport BagList, add_scaled, assign_scaled, bag_list, bag_start, first_bag, weight_at
from common.intrinsics cimport f32
from common.parallel cimport reclaim_gil, release_gil_for
from portable.random_numbers cimport subkey


cdef inline int slot_bits(Py_ssize_t count) noexcept nogil:
    cdef int bits = 6
    while 1LL << bits < count + count // 8:
        bits += 1
    return bits


cdef inline Py_ssize_t numbering_words(Py_ssize_t count) noexcept nogil:
    return count + 1 + (1LL << slot_bits(count))


cdef inline Py_ssize_t contest(const int64_t* ids, int32_t* pending, Py_ssize_t count, int32_t* firsts,
                               int32_t* slots, uint64_t multiplier, bint everyone) noexcept nogil:
    """Sets `firsts` of the pending positions, or of all. Lists those for which it is wrong, and returns how many."""
    cdef int shift = 64 - slot_bits(count)
    cdef Py_ssize_t i, position, first, lost = 0
    for i in range(count - 1, -1, -1):
        position = i if everyone else pending[i]
        slots[ids[position] * multiplier >> shift] = position
    for i in range(count):
        position = i if everyone else pending[i]
        first = slots[ids[position] * multiplier >> shift]
        firsts[position], pending[lost] = first, position
        lost += ids[first] != ids[position]
    return lost


cdef Py_ssize_t number_ids(const int64_t* ids, Py_ssize_t count, int64_t* distinct, int32_t* numbers,
                           int32_t* words) noexcept nogil:
    """Makes ids[i] == distinct[numbers[i]], and returns the number of distinct ids. `distinct` may be `ids`."""
    cdef int32_t* slots = words + count + 1
    cdef Py_ssize_t i, found = 0, attempt = 0
    cdef Py_ssize_t lost = contest(ids, words, count, numbers, slots, subkey(0, 0) | 1, True)
    while lost:
        attempt += 1
        lost = contest(ids, words, lost, numbers, slots, subkey(0, attempt) | 1, False)
    for i in range(count):
        words[i], distinct[found] = found, ids[i]
        found += numbers[i] == i
    for i in range(count):
        numbers[i] = words[numbers[i]]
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
    COMPACT = 16  # the widest such rows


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


cdef inline void pass_at_width(Numbered task, Py_ssize_t first, Py_ssize_t stop, bint backwards) noexcept nogil:
    if task.width == 1 and not task.bags.weights:
        pass_values(task, first, stop, backwards, NULL, 1)
    elif task.width == 1:
        pass_values(task, first, stop, backwards, task.bags.weights, 1)
    elif task.width == 2:
        pass_values(task, first, stop, backwards, task.bags.weights, 2)
    elif task.width == 8:
        pass_values(task, first, stop, backwards, task.bags.weights, 8)
    elif task.width == COMPACT:
        pass_values(task, first, stop, backwards, task.bags.weights, COMPACT)
    else:
        pass_values(task, first, stop, backwards, task.bags.weights, task.width)


cdef void sum_by_number(Numbered task, Py_ssize_t distinct) noexcept nogil:
    memset(task.by_number, 0, 4 * distinct * task.width)
    pass_at_width(task, 0, task.bags.bag_count, True)


cdef void sum_by_bag(const void* given, int index, int count) noexcept nogil:
    cdef Numbered task = (<const Numbered*>given)[0]
    pass_at_width(task, first_bag(&task.bags, index, count), first_bag(&task.bags, index + 1, count), False)
