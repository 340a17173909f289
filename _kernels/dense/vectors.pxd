# The widest vector of floats that this build has, for loops whose sums must stay in registers.

from libc.stdint cimport uint64_t

cdef extern from "dense/vectors.h" nogil:
    ctypedef float vector  # Cython passes its arithmetic on to the compiler
    ctypedef float running_sum
    enum: LANES
    enum: SQUARE  # the side of what `transpose_square` takes
    const vector ZEROS
    running_sum multiply_add(running_sum total, vector values, float factor)
    uint64_t nonzero_bits(vector values)
    void transpose_square(float* out, Py_ssize_t out_step, const float* rows, Py_ssize_t step)
