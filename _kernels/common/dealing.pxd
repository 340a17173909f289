# Which server holds a row. Each run of `count` rows is dealt round the servers, from one that a hash of the run chooses.

from libc.stdint cimport int64_t, uint64_t

from portable.random_numbers cimport subkey


cdef inline uint64_t mixed_below(uint64_t value, uint64_t limit) noexcept nogil:
    return (subkey(0, value) >> 32) * limit >> 32


cdef inline int64_t global_row(int64_t local_row, uint64_t server, uint64_t count) noexcept nogil:
    return local_row * count + (server + count - mixed_below(local_row, count)) % count
