# The entries of a keyed table's index, which is a hash table with linear probing.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.intrinsics cimport prefetch
from portable.random_numbers cimport mix64

cdef enum:
    KEYS_PER_BURST = 256


cdef struct Entry:
    int64_t key
    int32_t row  # 0: the entry is free; below 0: the key waits, and has occurred −row times
    uint32_t seen  # the last step that had the key


cdef inline uint64_t home_of(int64_t key, uint64_t mask) noexcept nogil:
    return mix64(key) & mask


cdef inline Entry* probe(Entry* entries, uint64_t mask, uint64_t at, int64_t key) noexcept nogil:
    while entries[at].key != key and entries[at].row:
        at = (at + 1) & mask
    return entries + at


cdef inline Entry* entry_for(Entry* entries, uint64_t mask, int64_t key) noexcept nogil:
    """The key's entry, or the free one that it would take. The caller keeps some free."""
    return probe(entries, mask, home_of(key, mask), key)


cdef inline void find_rows(Entry* entries, uint64_t mask, const int64_t* keys, int64_t* rows,
                           Py_ssize_t count) noexcept nogil:
    """Writes each key's row, or 0. A burst of requests, whose misses overlap, comes before its probes."""
    cdef Py_ssize_t i, start = 0
    while start < count:
        for i in range(start, min(start + KEYS_PER_BURST, count)):
            rows[i] = home_of(keys[i], mask)
            prefetch(entries + rows[i])
        for i in range(start, min(start + KEYS_PER_BURST, count)):
            rows[i] = max(probe(entries, mask, rows[i], keys[i]).row, 0)
        start += KEYS_PER_BURST
