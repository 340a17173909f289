# waiting.h describes these.

from libc.stdint cimport int64_t

cdef extern from "common/waiting.h" nogil:
    ctypedef struct Tally:
        int64_t value

    int64_t atomic_read(const int64_t* counter)
    void atomic_add(int64_t* counter, int64_t amount)
    bint atomic_claim(int64_t* counter, int64_t seen)
    void open_tally(Tally* tally)
    void close_tally(Tally* tally)
    void add_to_tally(Tally* tally, int64_t amount)
    bint watch_tally(Tally* tally, int64_t seen, int64_t patience)
    void sleep_on_tally(Tally* tally, int64_t seen, int64_t patience)
