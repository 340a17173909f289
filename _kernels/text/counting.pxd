# Counting the bytes that end lines and cells.

from libc.stdint cimport int64_t, uint8_t


cdef inline int64_t count_bytes(const char* text, int64_t length, char a, char b) noexcept nogil:
    """How many bytes are `a` or `b`. Sizing arrays by it is faster than faulting in the pages of large ones."""
    cdef int64_t total = 0, start, at
    cdef uint8_t part  # a sum in bytes vectorises best
    for start in range(0, length, 240):
        part = 0
        for at in range(start, min(start + 240, length)):
            part += (text[at] == a) | (text[at] == b)
        total += part
    return total
