# Products whose left side is mostly zeros, as pixels of digits, counts and one-hot vectors are.

from libc.string cimport memcpy, memset

include "vectors.pxi"

cdef enum:
    VECTORS = 8  # whose sums fit in registers

cdef extern from *:
    enum: BAND "(8 * LANES)"


cdef struct Factor:
    int32_t offset  # of its row in the packed band
    float value


cdef void _list_factors(const float* row, Py_ssize_t step, Py_ssize_t depth, Factor* factors,
                        int32_t* count) noexcept nogil:
    cdef Py_ssize_t k
    cdef int32_t found = 0
    cdef float value
    for k in range(depth):
        value = row[k * step]
        factors[found].offset, factors[found].value = k * BAND, value
        found += value != 0
    count[0] = found


cdef void _multiply_band(const Factor* factors, const int32_t* counts, Py_ssize_t rows, Py_ssize_t depth,
                         const float* b, Py_ssize_t b_step, float* packed, float* out, Py_ssize_t out_step,
                         Py_ssize_t columns) noexcept nogil:
    cdef uint64_t mode = flush_denormals()
    cdef running_sum sums[VECTORS]
    cdef vector totals[VECTORS]
    cdef const vector* row
    cdef Factor factor
    cdef Py_ssize_t i, j, k
    for k in range(depth):
        for j in range(0, BAND + 1, 16):
            prefetch(b + (k + 8) * b_step + j)
        if columns == BAND:
            for j in range(VECTORS):
                (<vector*>(packed + k * BAND))[j] = (<const vector*>(b + k * b_step))[j]
        else:
            memcpy(memset(packed + k * BAND, 0, 4 * BAND), b + k * b_step, 4 * columns)
    for i in range(rows):
        for j in range(VECTORS):
            sums[j] = ZEROS
        for k in range(counts[i]):
            factor = factors[i * depth + k]
            row = <const vector*>(packed + factor.offset)
            for j in range(VECTORS):
                sums[j] += row[j] * factor.value
        for j in range(VECTORS):
            totals[j] = sums[j]
        memcpy(out + i * out_step, totals, 4 * columns)
    set_float_mode(mode)


def sparse_product(const float[:, :] a, const float[:, :] b, int threads):
    """a·b, at the cost of a's non-zeros. Neither is empty, b's rows are contiguous, and it has under 2^24."""
    cdef Py_ssize_t i, band, rows = a.shape[0], depth = a.shape[1], columns = b.shape[1]
    cdef Py_ssize_t bands = (columns + BAND - 1) // BAND
    cdef int member, team = min(threads, bands)
    result = np.empty((rows, columns), np.float32)
    cdef float[:, ::1] out = result
    cdef float[:, ::1] packed = np.empty((team, depth * BAND + 16), np.float32)
    cdef int64_t[:, ::1] factors = np.empty((rows, depth), np.int64)
    cdef int32_t[::1] counts = np.empty(rows, np.int32)
    for i in prange(rows, nogil=True, schedule="static", num_threads=team):
        _list_factors(&a[i, 0], a.strides[1] // 4, depth, <Factor*>&factors[i, 0], &counts[i])
    for member in prange(team, nogil=True, schedule="static", num_threads=team):
        for band in range(bands * member // team, bands * (member + 1) // team):
            _multiply_band(
                <Factor*>&factors[0, 0], &counts[0], rows, depth, &b[0, band * BAND], b.strides[0] // 4,
                <float*>((<size_t>&packed[member, 0] + 63) & ~<size_t>63), &out[0, band * BAND], columns,
                min(BAND, columns - band * BAND),
            )
    return result
