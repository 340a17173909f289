/* Vectors of floats, which Cython cannot spell. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float running_sum __attribute__((vector_size(4 * LANES))); /* aliases nothing, so stays in a register */
typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
static const vector ZEROS;

/* `multiply_add` may round once or twice, as BLAS may, so it is for matrix products alone. */
#if defined(__AVX512F__)
#include <immintrin.h>
#define multiply_add(total, values, factor) _mm512_fmadd_ps(values, _mm512_set1_ps(factor), total)
#define nonzero_bits(values) ((uint64_t)_mm512_cmp_ps_mask(values, ZEROS, _CMP_NEQ_UQ))
#elif defined(__AVX2__)
#include <immintrin.h>
#define multiply_add(total, values, factor) _mm256_fmadd_ps(values, _mm256_set1_ps(factor), total)
#define nonzero_bits(values) ((uint64_t)_mm256_movemask_ps(_mm256_cmp_ps(values, ZEROS, _CMP_NEQ_UQ)))
#else
#define multiply_add(total, values, factor) ((total) + (values) * (factor))
static inline uint64_t nonzero_bits(vector values) {
    typedef int32_t integers __attribute__((vector_size(16)));
    integers bits = (integers)(values != ZEROS) & (integers){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
#endif

#if defined(__AVX512F__)
#define SQUARE 16

static inline void transpose_square(float *out, ptrdiff_t out_step, const float *rows, ptrdiff_t step) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    __m512 now[16], next[16];
    _Pragma("GCC unroll 16") for (int i = 0; i < 16; i++) now[i] = _mm512_loadu_ps(rows + i * step);
    _Pragma("GCC unroll 4") for (int round = 0; round < 4; round++) { /* four perfect shuffles */
        _Pragma("GCC unroll 8") for (int i = 0; i < 8; i++) {
            next[2 * i] = _mm512_permutex2var_ps(now[i], low, now[i + 8]);
            next[2 * i + 1] = _mm512_permutex2var_ps(now[i], high, now[i + 8]);
        }
        _Pragma("GCC unroll 16") for (int i = 0; i < 16; i++) now[i] = next[i];
    }
    _Pragma("GCC unroll 16") for (int i = 0; i < 16; i++) _mm512_storeu_ps(out + i * out_step, now[i]);
}
#elif defined(__AVX2__)
#define SQUARE 8

static inline void transpose_square(float *out, ptrdiff_t out_step, const float *rows, ptrdiff_t step) {
    _Pragma("GCC unroll 2") for (int half = 0; half < 8; half += 4) { /* Rows i and i + 4 share a vector. */
        __m256 row[4];
        _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++) {
            __m256 upper = _mm256_castps128_ps256(_mm_loadu_ps(rows + i * step + half));
            row[i] = _mm256_insertf128_ps(upper, _mm_loadu_ps(rows + (i + 4) * step + half), 1);
        }
        __m256 ab_low = _mm256_unpacklo_ps(row[0], row[1]), ab_high = _mm256_unpackhi_ps(row[0], row[1]);
        __m256 cd_low = _mm256_unpacklo_ps(row[2], row[3]), cd_high = _mm256_unpackhi_ps(row[2], row[3]);
        _mm256_storeu_ps(out + half * out_step, _mm256_shuffle_ps(ab_low, cd_low, 0x44));
        _mm256_storeu_ps(out + (half + 1) * out_step, _mm256_shuffle_ps(ab_low, cd_low, 0xEE));
        _mm256_storeu_ps(out + (half + 2) * out_step, _mm256_shuffle_ps(ab_high, cd_high, 0x44));
        _mm256_storeu_ps(out + (half + 3) * out_step, _mm256_shuffle_ps(ab_high, cd_high, 0xEE));
    }
}
#else
#define SQUARE 4

static inline void transpose_square(float *out, ptrdiff_t out_step, const float *rows, ptrdiff_t step) {
    four a = *(four *)rows, b = *(four *)(rows + step), c = *(four *)(rows + 2 * step), d = *(four *)(rows + 3 * step);
    four ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    four cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    *(four *)out = (four){ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    *(four *)(out + out_step) = (four){ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    *(four *)(out + 2 * out_step) = (four){ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    *(four *)(out + 3 * out_step) = (four){ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
}
#endif
