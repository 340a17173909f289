# float16 in integer arithmetic, which vectorises everywhere and rounds alike on every processor.
#
# The two formats' exponent biases are 112 apart, so float16's smallest normal has float32's exponent 113.

from libc.stdint cimport uint16_t, uint32_t

from common.intrinsics cimport absolute, bits_of, f32, float_of, smaller, u16, u32


cdef inline float from_half(uint16_t half) noexcept nogil:
    cdef uint32_t bits = (u32(half) & u32(0x7FFF)) << 13
    cdef float size = float_of(bits + u32(112 << 23))
    size = float_of(bits + u32(113 << 23)) - float_of(u32(113 << 23)) if bits < u32(1 << 23) else size
    size = float_of(bits | u32(0x7F800000)) if bits >= u32(31 << 23) else size
    return float_of(bits_of(size) | (u32(half) & u32(0x8000)) << 16)


cdef inline uint16_t to_half(float value, uint32_t noise) noexcept nogil:
    """Adds 13 bits of noise below the last place, then cuts. Saturates, so no row freezes at infinity."""
    cdef float size = smaller(absolute(value), f32(65504))
    cdef float smallest_normal = float_of(u32(113 << 23))
    # Adding the smallest normal lines a subnormal's bits up with float16's.
    cdef uint32_t subnormal = bits_of(size + smallest_normal) - u32(113 << 23)
    cdef uint32_t bits = subnormal if size < smallest_normal else bits_of(size) - u32(112 << 23)
    cdef uint32_t half = u32(0x7E00) if value != value else (bits + (noise >> 19)) >> 13
    return u16(half | (bits_of(value) >> 16) & u32(0x8000))
