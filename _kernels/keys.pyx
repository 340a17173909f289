"""From 64-bit keys to rows, and from rows to servers."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.dealing cimport global_row, mixed_below
from common.intrinsics cimport prefetch
from common.parallel cimport ELEMENTS_PER_ROW, run_sized, share_start, useful_threads
from portable.random_numbers cimport mix64
from table.key_entries cimport Entry, entry_for, find_rows, home_of

cdef enum:
    AHEAD = 16


cdef struct Search:
    Entry* entries
    uint64_t mask
    const int64_t* keys
    int64_t* rows
    Py_ssize_t count


cdef void find_part(const void* task, int index, int parts) noexcept nogil:
    cdef Search search = (<const Search*>task)[0]
    cdef Py_ssize_t start = share_start(search.count, index, parts), stop = share_start(search.count, index + 1, parts)
    find_rows(search.entries, search.mask, search.keys + start, search.rows + start, stop - start)


def find(Entry[::1] index, const int64_t[::1] keys, int64_t[::1] rows, int64_t[::1] absent, int threads):
    """Writes each key's row, or 0 if it has none. Lists the positions of the latter, and returns their count."""
    cdef Py_ssize_t i, missing = 0, count = keys.shape[0]
    if not count:
        return 0
    cdef Search search = Search(&index[0], index.shape[0] - 1, &keys[0], &rows[0], count)
    run_sized(find_part, &search, useful_threads(count, 0, threads), count * ELEMENTS_PER_ROW)
    for i in range(count):
        absent[missing] = i
        missing += rows[i] == 0
    return missing


def admit(Entry[::1] index, const int64_t[::1] keys, const int64_t[::1] counts, int64_t min_count, int32_t next_row,
          Entry[::1] arrivals, int64_t[::1] rows, int64_t[::1] admitted):
    """Counts keys that have no row, then gives one, in their order, to each that has reached `min_count`.

    Only reads `index`: their entries go to `arrivals`, an empty index. Writes each key's row, or 0 if it still waits,
    and lists the keys that get one. Returns how many keys are new to `index`, and how many get a row.
    """
    cdef Entry* entry
    cdef uint64_t mask = arrivals.shape[0] - 1
    cdef Py_ssize_t i, added = 0, given = 0
    for i in range(keys.shape[0]):
        entry = entry_for(&arrivals[0], mask, keys[i])
        if not entry.row:
            if min_count > 1:
                entry[0] = entry_for(&index[0], index.shape[0] - 1, keys[i])[0]
            added += entry.row == 0
            entry.key = keys[i]
        entry.row = -min(min_count, (1 if counts is None else max(1, min(counts[i], min_count))) - entry.row)
    for i in range(keys.shape[0]):
        entry = entry_for(&arrivals[0], mask, keys[i])
        if entry.row == -min_count:
            entry.row, admitted[given] = next_row + given, keys[i]
            given += 1
        rows[i] = max(entry.row, 0)
    return added, given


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


def low_hashes(const int64_t[:] keys, uint64_t highest, uint64_t[::1] hashes):
    """Writes those of the keys' hashes that are at most `highest`, and returns their count."""
    cdef Py_ssize_t i, count = 0
    for i in range(keys.shape[0]):
        hashes[count] = mix64(keys[i])
        count += hashes[count] <= highest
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
