"""From 64-bit keys to rows, and from rows to servers. An index is a hash table with linear probing."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.dealing cimport global_row, mixed_below
from common.intrinsics cimport prefetch
from common.parallel cimport ELEMENTS_PER_ROW, reclaim_gil, release_gil_for, run_sized, share_start, useful_threads
from portable.random_numbers cimport mix64

cdef enum:
    AHEAD = 16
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


cdef struct Search:
    Entry* entries
    uint64_t mask
    const int64_t* keys
    int64_t* rows
    Py_ssize_t count
    int64_t end


cdef void find_part(const void* task, int index, int parts) noexcept nogil:
    cdef Search search = (<const Search*>task)[0]
    cdef Py_ssize_t start = share_start(search.count, index, parts), stop = share_start(search.count, index + 1, parts)
    cdef Py_ssize_t i, k, unsure
    cdef Py_ssize_t places[KEYS_PER_BURST]
    cdef const Entry* home
    cdef int64_t row
    while start < stop:  # A burst of requests, whose misses overlap, comes before its probes.
        for i in range(start, min(start + KEYS_PER_BURST, stop)):
            search.rows[i] = home_of(search.keys[i], search.mask)
            prefetch(search.entries + search.rows[i])
        unsure = 0
        for i in range(start, min(start + KEYS_PER_BURST, stop)):  # Most keys are at home, and this has no branch.
            home, places[unsure] = search.entries + search.rows[i], i
            unsure += (home.key != search.keys[i]) & (home.row != 0)
            search.rows[i] = home.row & -<int64_t>(<uint64_t>home.row < <uint64_t>search.end)
        for k in range(unsure):
            i = places[k]
            row = probe(search.entries, search.mask, (home_of(search.keys[i], search.mask) + 1) & search.mask, search.keys[i]).row
            search.rows[i] = row if <uint64_t>row < <uint64_t>search.end else 0
        start += KEYS_PER_BURST


def find(Entry[::1] index, const int64_t[::1] keys, int64_t[::1] rows, int64_t[::1] absent, int64_t end, int threads):
    """Writes each key's row, or 0 if it has none below `end`. Lists the positions of the latter, and counts them."""
    cdef Py_ssize_t i, missing = 0, count = keys.shape[0]
    if not count:
        return 0
    cdef Search search = Search(&index[0], index.shape[0] - 1, &keys[0], &rows[0], count, end)
    run_sized(find_part, &search, useful_threads(count, 0, threads), count * ELEMENTS_PER_ROW)
    state = release_gil_for(count)
    for i in range(count):
        absent[missing] = i
        missing += rows[i] == 0
    reclaim_gil(state)
    return missing


cdef inline void count_key(Entry* entry, const int64_t* counts, Py_ssize_t i, int64_t min_count) noexcept nogil:
    entry.row = -min(min_count, (max(1, min(counts[i], min_count)) if counts else 1) - entry.row)


def admit(Entry[::1] index, const int64_t[::1] keys, const int64_t[::1] counts, int64_t min_count, int32_t next_row,
          Entry[::1] arrivals, int64_t[::1] rows, int64_t[::1] admitted):
    """Counts keys that have no row, then gives one, in their order, to each that has reached `min_count`.

    Only reads `index`: their entries go to `arrivals`, an empty index. Writes each key's row, or 0 if it still waits,
    and lists the keys that get one. Returns how many keys are new to `index`, and how many get a row.
    """
    cdef Entry* entry
    cdef uint64_t mask = arrivals.shape[0] - 1
    cdef Py_ssize_t i, added = 0, given = 0
    cdef const int64_t* occurrences = NULL if counts is None else <int64_t*>&counts[0]
    for i in range(keys.shape[0]):
        entry = entry_for(&arrivals[0], mask, keys[i])
        if not entry.row:
            if min_count > 1:
                entry[0] = entry_for(&index[0], index.shape[0] - 1, keys[i])[0]
            added += entry.row == 0
            entry.key = keys[i]
        count_key(entry, occurrences, i, min_count)
    for i in range(keys.shape[0]):
        entry = entry_for(&arrivals[0], mask, keys[i])
        if entry.row == -min_count:
            entry.row, admitted[given] = next_row + given, keys[i]
            given += 1
        rows[i] = max(entry.row, 0)
    return added, given


def admit_batches(Entry[::1] index, const int64_t[::1] keys, const int64_t[::1] counts, const int64_t[::1] absent,
                  const int64_t[::1] starts, int64_t min_count, int32_t next_row, int64_t[::1] read,
                  int64_t[::1] written, int64_t[::1] admitted, int64_t[::1] ends):
    """`admit` in place, for one batch after another. Batch b has the distinct keys at absent[starts[b]:starts[b + 1]].

    Sets their rows before the step in `read`, or 0, and then after it in `written`, or −1. `ends` gets the row
    that follows each batch's. Returns how many keys are new to `index`.
    """
    cdef Entry* entry
    cdef uint64_t mask = index.shape[0] - 1
    cdef Py_ssize_t batch, i, place, added = 0, given = 0, last = starts[ends.shape[0]] - 1
    cdef const int64_t* occurrences = NULL if counts is None else <int64_t*>&counts[0]
    with nogil:
        for batch in range(ends.shape[0]):
            for i in range(starts[batch], starts[batch + 1]):
                prefetch(&index[0] + home_of(keys[absent[min(i + AHEAD, last)]], mask))
                place = absent[i]
                entry = entry_for(&index[0], mask, keys[place])
                added += entry.row == 0
                read[place] = max(entry.row, 0)
                if entry.row <= 0:
                    entry.key = keys[place]
                    count_key(entry, occurrences, place, min_count)
                if entry.row == -min_count:
                    entry.row, admitted[given] = next_row + given, keys[place]
                    given += 1
                written[place] = max(entry.row, -1)
            ends[batch] = next_row + given
    return added


def widen(Entry[::1] index, Py_ssize_t size):
    """Moves the entries of the index that its first `size` slots held to their places in the whole."""
    cdef Py_ssize_t i = 0
    cdef Entry entry
    with nogil:
        # A chain that wrapped round may have moved to just past the old end, and its start may move after that.
        while i < size or index[i].row:
            if index[i].row:
                entry, index[i] = index[i], Entry(0, 0, 0)
                entry_for(&index[0], index.shape[0] - 1, entry.key)[0] = entry
            i += 1


def stamp(Entry[::1] index, const int64_t[::1] keys, uint32_t step):
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            entry_for(&index[0], index.shape[0] - 1, keys[i]).seen = step


def fetch(Entry[::1] index, const int64_t[::1] keys, Entry[::1] out):
    cdef Py_ssize_t i
    for i in range(keys.shape[0]):
        prefetch(&index[0] + home_of(keys[min(i + AHEAD, keys.shape[0] - 1)], index.shape[0] - 1))
        out[i] = entry_for(&index[0], index.shape[0] - 1, keys[i])[0]


def place(Entry[::1] index, const Entry[::1] given):
    """Copies the entries that are not free into `index`. Returns how many of their keys were new to it."""
    cdef Entry* entry
    cdef Py_ssize_t i, added = 0, count = given.shape[0]
    with nogil:
        for i in range(count):
            prefetch(&index[0] + home_of(given[min(i + AHEAD, count - 1)].key, index.shape[0] - 1))
            if given[i].row:
                entry = entry_for(&index[0], index.shape[0] - 1, given[i].key)
                added += entry.row == 0
                entry[0] = given[i]
    return added


def low_hashes(const int64_t[::1] keys, uint64_t highest, uint64_t[::1] hashes):
    """Writes those of the keys' hashes that are at most `highest`, and returns their count."""
    cdef Py_ssize_t i, count = 0
    cdef uint64_t hashed
    for i in range(keys.shape[0]):
        hashed = mix64(keys[i])
        hashes[count] = hashed
        count += hashed <= highest
    return count


def deal_keys(const int64_t[::1] keys, uint64_t count, int64_t[::1] servers):
    cdef Py_ssize_t i
    for i in range(keys.shape[0]):
        servers[i] = mixed_below(keys[i], count)


def deal_rows(const int64_t[::1] rows, uint64_t count, int64_t[::1] servers, int64_t[::1] local_rows):
    cdef Py_ssize_t i
    cdef uint64_t run, server
    for i in range(rows.shape[0]):
        run = <uint64_t>rows[i] // count
        server = rows[i] - run * count + mixed_below(run, count)
        servers[i], local_rows[i] = server - count * (server >= count), run


def undeal_rows(int64_t start, uint64_t server, uint64_t count, int64_t[::1] rows):
    cdef Py_ssize_t i
    for i in range(rows.shape[0]):
        rows[i] = global_row(start + i, server, count)
