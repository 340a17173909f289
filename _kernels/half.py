"""float16 in integer arithmetic, which vectorises everywhere and rounds alike on every processor.

The two formats' exponent biases are 112 apart, so float16's smallest normal has float32's exponent 113.
"""

import cython

if not cython.compiled:
    from paddle_lite._kernels.intrinsics import absolute, bits_of, f32, float_of, smaller, u16, u32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def from_half(half: cython.ushort) -> cython.float:
    bits: cython.uint = (u32(half) & u32(0x7FFF)) << 13
    size: cython.float = float_of(bits + u32(112 << 23))
    size = float_of(bits + u32(113 << 23)) - float_of(u32(113 << 23)) if bits < u32(1 << 23) else size
    size = float_of(bits | u32(0x7F800000)) if bits >= u32(31 << 23) else size
    return float_of(bits_of(size) | (u32(half) & u32(0x8000)) << 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def to_half(value: cython.float, noise: cython.uint) -> cython.ushort:
    """Adds 13 bits of noise below the last place, then cuts. Saturates, so no row freezes at infinity."""
    size: cython.float = smaller(absolute(value), f32(65504))
    smallest_normal: cython.float = float_of(u32(113 << 23))
    # Adding the smallest normal lines a subnormal's bits up with float16's.
    subnormal: cython.uint = bits_of(size + smallest_normal) - u32(113 << 23)
    bits: cython.uint = subnormal if size < smallest_normal else bits_of(size) - u32(112 << 23)
    half: cython.uint = u32(0x7E00) if value != value else (bits + (noise >> 19)) >> 13
    return u16(half | (bits_of(value) >> 16) & u32(0x8000))
