# Numbers the distinct ids of a list, in the order of their first occurrence.
#
# Probing a hash table mispredicts at each collision, and makes loads wait for earlier stores. So here every id
# writes its position to its slot, and then reads which one won. Ids that lost to another try again with a new hash.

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
