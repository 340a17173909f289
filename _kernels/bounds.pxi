# The checks that bags from outside must pass, which NumPy is slow to start on.

def all_below(const int64_t[::1] ids, uint64_t limit):
    """And none negative."""
    cdef Py_ssize_t i
    cdef uint64_t signs = 0
    for i in range(ids.shape[0]):
        signs |= u64(ids[i]) | (limit - 1 - u64(ids[i]))
    return not signs >> 63


def rises_to(const int64_t[::1] offsets, int64_t count):
    """From 0, without falling."""
    cdef Py_ssize_t i, last = offsets.shape[0] - 1
    cdef int64_t falls = 0
    for i in range(last):
        falls |= offsets[i + 1] < offsets[i]
    return last >= 0 and offsets[0] == 0 and offsets[last] == count and not falls
