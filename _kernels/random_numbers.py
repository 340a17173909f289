"""Counter-based random numbers: a draw depends on its key and position alone, never on threads or order."""

import cython

if not cython.compiled:
    from paddle_lite._kernels.intrinsics import u32, u64


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mix64(x: cython.ulonglong) -> cython.ulonglong:
    """The SplitMix64 finaliser, a bijection."""
    x = (x ^ (x >> 30)) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * u64(0x94D049BB133111EB)
    return x ^ (x >> 31)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def subkey(key: cython.ulonglong, index: cython.ulonglong) -> cython.ulonglong:
    return mix64(key + (index + 1) * u64(0x9E3779B97F4A7C15))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def random_bits(key: cython.ulonglong, position: cython.uint) -> cython.uint:
    """32-bit arithmetic only, so that a loop over positions vectorises."""
    x: cython.uint = u32(key) + position * u32(0x9E3779B9)
    x = (x ^ (x >> 16)) * u32(0x85EBCA6B)
    x = x ^ u32(key >> 32)
    x = (x ^ (x >> 13)) * u32(0xC2B2AE35)
    x = (x ^ (x >> 16)) * u32(0x85EBCA6B)
    return x ^ (x >> 15)
