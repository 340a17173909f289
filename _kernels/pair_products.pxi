# The second-order term of a factorization machine.

cdef inline void _meet(lanes products, lanes sums, const_lanes vector, Py_ssize_t width) noexcept nogil:
    """Each vector meets the sum of those before it. Unlike (Σv)² − Σv², this cancels nothing."""
    cdef Py_ssize_t j
    for j in range(width):
        products[j] += vector[j] * sums[j]
        sums[j] += vector[j]


def pair_products(const float[:, ::1] vectors, const int64_t[::1] starts, int threads):
    cdef Py_ssize_t count = starts.shape[0] - 1, width = vectors.shape[1], group, row
    result, vector_sums = np.zeros((count, 1), np.float32), np.zeros((count, width), np.float32)
    cdef float[:, ::1] out = result, sums = vector_sums, products = np.zeros((count, width), np.float32)
    cdef int team = team_for(vectors.shape[0] * width, threads)
    for group in prange(count, nogil=True, schedule="static", num_threads=team):
        for row in range(starts[group], starts[group + 1]):
            _meet(&products[group, 0], &sums[group, 0], &vectors[row, 0], width)
        out[group, 0] = _total(&products[group, 0], width)
    return result, vector_sums


cdef inline float _total(const_lanes x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    cdef float total = 0
    for j in range(count):
        total += x[j]
    return total


cdef inline void _others(
    lanes out, const_lanes sums, const_lanes vector, float scale, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = scale * (sums[j] - vector[j])


def pair_products_backward(
    const float[:, ::1] d, const float[:, ::1] vectors, const float[:, ::1] sums, const int64_t[::1] starts,
    int threads,
):
    cdef Py_ssize_t width = vectors.shape[1], group, row
    result = np.empty((vectors.shape[0], width), np.float32)
    cdef float[:, ::1] out = result
    cdef int team = team_for(vectors.shape[0] * width, threads)
    for group in prange(d.shape[0], nogil=True, schedule="static", num_threads=team):
        for row in range(starts[group], starts[group + 1]):
            _others(&out[row, 0], &sums[group, 0], &vectors[row, 0], d[group, 0], width)
    return result
