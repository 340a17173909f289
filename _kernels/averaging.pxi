# Model averaging. A row keeps two float64 sums of its weights: over the old window and the current one.

cdef struct Windows:
    int64_t old_start, start  # the old window is steps (old_start, start]


cdef struct Addition:
    # old ← kept·old + rolled·current + to_old·w  and  current ← kept·current + to_current·w
    double kept, rolled, to_old, to_current


cdef inline Addition addition_of(Windows windows, int64_t since, int64_t until) noexcept nogil:
    """How to count steps (since, until] at one value, given the windows as they stand after `until`."""
    if since >= windows.start:
        return Addition(1, 0, 0, until - since)
    return Addition(0, since >= windows.old_start, windows.start - max(since, windows.old_start), until - windows.start)


cdef inline (double, double) added(Addition add, double old, double current, float w) noexcept nogil:
    return add.kept * old + add.rolled * current + add.to_old * w, add.kept * current + add.to_current * w


cdef void add_to_sums(double* sums, const_lanes w, Windows windows, int64_t since, int64_t until,
                      Py_ssize_t width) noexcept nogil:
    cdef Addition add = addition_of(windows, since, until)
    cdef Py_ssize_t j
    for j in range(width):
        sums[j], sums[width + j] = added(add, sums[j], sums[width + j], w[j])


cdef void read_average(float* out, const double* sums, const float* w, Windows windows, int64_t since, int64_t until,
                       Py_ssize_t width) noexcept nogil:
    cdef Addition add = addition_of(windows, since, until)
    cdef double old, current, share = 1.0 / (until - windows.old_start)
    cdef Py_ssize_t j
    for j in range(width):
        old, current = added(add, sums[j], sums[width + j], w[j])
        out[j] = (old + current) * share
