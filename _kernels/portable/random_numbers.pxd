# Counter-based random numbers: a draw depends on its key and position alone, never on threads or order.

from libc.stdint cimport uint32_t, uint64_t

from common.intrinsics cimport f32, i32, u32, u64


cdef inline uint64_t mix64(uint64_t x) noexcept nogil:
    """The SplitMix64 finaliser, a bijection."""
    x = (x ^ (x >> 30)) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * u64(0x94D049BB133111EB)
    return x ^ (x >> 31)


cdef inline uint64_t subkey(uint64_t key, uint64_t index) noexcept nogil:
    return mix64(key + (index + 1) * u64(0x9E3779B97F4A7C15))


cdef inline uint32_t random_bits(uint64_t key, uint32_t position) noexcept nogil:
    """32-bit arithmetic only, so that a loop over positions vectorises."""
    cdef uint32_t x = u32(key) + position * u32(0x9E3779B9)
    x = (x ^ (x >> 16)) * u32(0x85EBCA6B)
    x = x ^ u32(key >> 32)
    x = (x ^ (x >> 13)) * u32(0xC2B2AE35)
    x = (x ^ (x >> 16)) * u32(0x85EBCA6B)
    return x ^ (x >> 15)


cdef inline float random_unit(uint64_t key, uint32_t position) noexcept nogil:
    """Uniform on the open interval (0, 1)."""
    return (f32(i32(random_bits(key, position) >> 9)) + f32(0.5)) * f32(1.0 / 8388608)
