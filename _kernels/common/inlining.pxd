# A module that cimports this file has every `inline` function inlined.

cdef extern from *:
    """
    /* The loops rely on inlining to learn their widths and rules, so it is not left to the compiler. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """
