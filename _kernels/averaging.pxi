# Model averaging. A row keeps two float64 sums of its weights: over the old window and the current one.

include "averages.py"


cdef struct Windows:
    int64_t old_start, start  # the old window is steps (old_start, start]


cdef void add_to_sums(double* sums, const_lanes w, Windows windows, int64_t since, int64_t until,
                      Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        sums[j], sums[width + j] = counted(sums[j], sums[width + j], w[j], windows.old_start, windows.start,
                                           since, until)


cdef void read_average(float* out, const double* sums, const float* w, Windows windows, int64_t since, int64_t until,
                       Py_ssize_t width) noexcept nogil:
    cdef double old, current, share = 1.0 / (until - windows.old_start)
    cdef Py_ssize_t j
    for j in range(width):
        old, current = counted(sums[j], sums[width + j], w[j], windows.old_start, windows.start, since, until)
        out[j] = (old + current) * share
