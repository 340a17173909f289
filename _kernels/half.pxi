# Rows of float16.

include "half.py"


cdef inline void unpack_halves(lanes values, const uint16_t* halves, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        values[j] = from_half(halves[j])


cdef void round_stochastically(uint16_t* halves, const_lanes values, Py_ssize_t width, uint64_t key) noexcept nogil:
    cdef uint32_t j
    for j in range(<uint32_t>width):
        halves[j] = to_half(values[j], random_bits(key, j))
