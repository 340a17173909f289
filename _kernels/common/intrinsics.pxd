# What Cython cannot spell: compiler hints, casts and the floating-point control register.

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t

cdef extern from "common/intrinsics.h" nogil:
    # Pointers that alias nothing else in a function, so that its loop vectorises without checks.
    ctypedef float* lanes
    ctypedef const float* const_lanes

    bint HAS_OPENMP
    bint runs_avx2()
    bint runs_avx512()
    void prefetch(const void* address)
    void prefetch_to_second_cache(const void* address)
    void prefetch_to_write(const void* address)
    void* line_start(const void* address)  # the first boundary of a cache line from there on
    float f32(double value)  # a float32 literal: Cython's own are double
    double f64(double value)
    int32_t i32(int64_t value)
    uint16_t u16(uint64_t value)
    uint32_t u32(uint64_t value)
    uint64_t u64(uint64_t value)
    int trailing_zeros "__builtin_ctzll"(uint64_t bits)
    int leading_zeros "__builtin_clzll"(uint64_t bits)
    int list_ones(const uint8_t* flags, int32_t first, int32_t* positions)
    float root "sqrtf"(float value)
    float absolute "fabsf"(float value)
    float larger(float a, float b)
    float smaller(float a, float b)
    uint32_t bits_of(float value)
    float float_of(uint32_t bits)
    uint64_t flush_denormals()
    void set_float_mode(uint64_t mode)
