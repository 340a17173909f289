# The widest vector of floats that this build has, for loops whose sums must stay in registers.

cdef extern from * nogil:
    """
    #if defined(__AVX512F__)
    #define LANES 16
    #elif defined(__AVX2__)
    #define LANES 8
    #else
    #define LANES 4
    #endif
    typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
    typedef float running_sum __attribute__((vector_size(4 * LANES)));  /* aliases nothing, so stays in a register */
    static const vector ZEROS;
    """
    ctypedef float vector  # Cython passes its arithmetic on to the compiler
    ctypedef float running_sum
    enum: LANES
    const vector ZEROS
