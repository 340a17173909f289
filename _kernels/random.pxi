# Counter-based random numbers: a draw depends on its key and position alone, never on threads or order.

cdef inline uint64_t mix64(uint64_t x) noexcept nogil:
    """The SplitMix64 finaliser, a bijection."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline uint64_t subkey(uint64_t key, uint64_t index) noexcept nogil:
    return mix64(key + (index + 1) * 0x9E3779B97F4A7C15ULL)


cdef inline uint32_t random_bits(uint64_t key, uint32_t position) noexcept nogil:
    """32-bit arithmetic only, so that a loop over positions vectorises."""
    cdef uint32_t x = <uint32_t>key + position * 0x9E3779B9U
    x = (x ^ (x >> 16)) * 0x85EBCA6BU
    x ^= <uint32_t>(key >> 32)
    x = (x ^ (x >> 13)) * 0xC2B2AE35U
    x = (x ^ (x >> 16)) * 0x85EBCA6BU
    return x ^ (x >> 15)


cdef inline float random_unit(uint64_t key, uint32_t position) noexcept nogil:
    """Uniform on the open interval (0, 1)."""
    return (<float><int32_t>(random_bits(key, position) >> 9) + f32(0.5)) * f32(1.0 / 8388608)
