# float16 in integer arithmetic, which vectorises everywhere and rounds alike on every processor.

cdef enum:
    EXPONENT_SHIFT = 112 << 23  # between the two formats' exponent biases
    SMALLEST_NORMAL = 113 << 23  # float16's, 2^-14, as float32 bits


cdef inline float from_half(uint16_t half) noexcept nogil:
    cdef uint32_t bits = (<uint32_t>half & 0x7FFF) << 13
    cdef float size = float_of(bits + EXPONENT_SHIFT)
    size = float_of(bits + SMALLEST_NORMAL) - float_of(SMALLEST_NORMAL) if bits < 1 << 23 else size
    size = float_of(bits | 0x7F800000) if bits >= 31 << 23 else size
    return float_of(bits_of(size) | (<uint32_t>half & 0x8000) << 16)


cdef inline uint16_t to_half(float value, uint32_t noise) noexcept nogil:
    """Adds 13 bits of noise below the last place, then cuts. Saturates, so no row freezes at infinity."""
    cdef float size = smaller(absolute(value), f32(65504))
    # Adding the smallest normal lines a subnormal's bits up with float16's.
    cdef uint32_t subnormal = bits_of(size + float_of(SMALLEST_NORMAL)) - SMALLEST_NORMAL
    cdef uint32_t bits = subnormal if size < float_of(SMALLEST_NORMAL) else bits_of(size) - EXPONENT_SHIFT
    cdef uint32_t half = 0x7E00 if value != value else (bits + noise) >> 13
    return <uint16_t>(half | (bits_of(value) >> 16) & 0x8000)


cdef inline void unpack_halves(lanes values, const uint16_t* halves, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        values[j] = from_half(halves[j])


cdef void round_stochastically(uint16_t* halves, const_lanes values, Py_ssize_t width, uint64_t key) noexcept nogil:
    cdef uint32_t j
    for j in range(<uint32_t>width):
        halves[j] = to_half(values[j], random_bits(key, j) >> 19)
