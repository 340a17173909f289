# How the executor calls a recorded operation. Each module exports its operations by address.

from libc.stdint cimport int64_t, uint8_t

from dense.matrices cimport Matrix

cdef enum:
    MOST_OPERANDS = 4
    MOST_THREADS = 64


cdef struct Call:
    Matrix operands[MOST_OPERANDS]  # those with rows for each sample are narrowed to the call's samples
    void* state  # what the operation keeps between calls, or a NumPy loop
    int64_t number  # a constant of the operation's own, as is `value`
    double value
    Py_ssize_t batch  # from the start of this replay
    Py_ssize_t first_sample, stop_sample, batch_size
    int index, count  # for an operation that divides its work itself: this call's part, and how many there are
    uint8_t* scratch  # this thread's, which starts on a cache line


# Returns False to end the replay before anything that waits for it has run.
ctypedef bint (*Operation)(const Call* call) noexcept nogil
