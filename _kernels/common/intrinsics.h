/* What Cython cannot spell: compiler hints and the floating-point control register. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

typedef float *__restrict__ lanes;
typedef const float *__restrict__ const_lanes;

#define prefetch(address) __builtin_prefetch(address)
#define prefetch_to_second_cache(address) __builtin_prefetch(address, 0, 2)
/* Also takes the line from other cores' caches, which a store would otherwise wait for. */
#define prefetch_to_write(address) __builtin_prefetch(address, 1)
#define line_start(address) ((void *)(((uintptr_t)(address) + 63) & ~(uintptr_t)63))
#define f32(value) ((float)(value))
#define f64(value) ((double)(value))
#define i32(value) ((int32_t)(value))
#define u16(value) ((uint16_t)(value))
#define u32(value) ((uint32_t)(value))
#define u64(value) ((uint64_t)(value))

/* Unlike fmaxf and fminf, these become one vector instruction. A NaN in `a` is kept. */
static inline float larger(float a, float b) { return a < b ? b : a; }
static inline float smaller(float a, float b) { return a > b ? b : a; }

static inline uint32_t bits_of(float value) { uint32_t bits; memcpy(&bits, &value, 4); return bits; }
static inline float float_of(uint32_t bits) { float value; memcpy(&value, &bits, 4); return value; }

/* Lists the positions, from `first` on, of the ones among 64 flags, and counts them. It may write 64 positions. */
#ifdef __AVX512F__
#include <immintrin.h>
static inline int list_ones(const uint8_t *flags, int32_t first, int32_t *positions) {
    __m512i places = _mm512_add_epi32(_mm512_set1_epi32(first),
                                      _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    uint64_t bits = _mm512_test_epi8_mask(_mm512_loadu_si512(flags), _mm512_set1_epi8(1));
    int listed = 0;
    for (int i = 0; i < 4; i++, bits >>= 16, places = _mm512_add_epi32(places, _mm512_set1_epi32(16))) {
        _mm512_storeu_si512(positions + listed, _mm512_maskz_compress_epi32((__mmask16)bits, places));
        listed += __builtin_popcount(bits & 0xFFFF);
    }
    return listed;
}
#else
static inline int list_ones(const uint8_t *flags, int32_t first, int32_t *positions) {
    uint64_t bits = 0, word;
    int listed = 0;
    for (int i = 0; i < 8; i++) {
        memcpy(&word, flags + 8 * i, 8);
        bits |= (word * 0x0102040810204080ULL) >> 56 << 8 * i;
    }
    for (; bits; bits &= bits - 1) positions[listed++] = first + __builtin_ctzll(bits);
    return listed;
}
#endif

#if defined(__x86_64__)
#include <xmmintrin.h>
#define runs_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define runs_avx512() (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && \
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
#define float_mode() _mm_getcsr()
#define set_float_mode(mode) _mm_setcsr((unsigned)(mode))
#define DENORMALS_ARE_ZERO 0x8040
#else
#define runs_avx2() 0
#define runs_avx512() 0
#if defined(__aarch64__)
static inline uint64_t float_mode(void) { uint64_t mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return mode; }
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#define DENORMALS_ARE_ZERO (1 << 24)
#else
#define float_mode() 0
#define set_float_mode(mode) ((void)(mode))
#define DENORMALS_ARE_ZERO 0
#endif
#endif

/* Decaying moments reach denormals, which are many times slower. Returns the mode to restore. */
static inline uint64_t flush_denormals(void) {
    uint64_t mode = float_mode();
    set_float_mode(mode | DENORMALS_ARE_ZERO);
    return mode;
}

#ifdef _OPENMP
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#endif
