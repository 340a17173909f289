# BLAS's matrix product.

from paddle_lite._kernels.blas_library import sgemm_address

from libc.stdint cimport int64_t

# The sizes are 64 bits wide, which a library with 32-bit ones reads correctly on a little-endian machine.
ctypedef void (*Sgemm)(
    char*, char*, int64_t*, int64_t*, int64_t*, float*, const float*, int64_t*, const float*, int64_t*, float*,
    float*, int64_t*,
) noexcept nogil

cdef Sgemm sgemm = <Sgemm><size_t>sgemm_address()


cdef void multiply(
    char transpose_a, const float* a, int64_t a_step, char transpose_b, const float* b, int64_t b_step,
    float keep, float* out, int64_t out_step, int64_t rows, int64_t columns, int64_t depth,
) noexcept nogil:
    """out = keep·out + a·b. BLAS is column-major, so it is asked for bᵀ·aᵀ."""
    cdef float one = 1
    sgemm(&transpose_b, &transpose_a, &columns, &rows, &depth, &one, b, &b_step, a, &a_step, &keep, out, &out_step)
