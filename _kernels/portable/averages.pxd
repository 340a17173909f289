# Model averaging. A weight has two float64 sums: one over the old window of steps, and one over the current window.

from libc.stdint cimport int64_t

from common.intrinsics cimport f64


cdef struct WindowStarts:
    int64_t old_start, start  # the old window is steps (old_start, start], and the current one follows it


cdef inline (double, double) counted(double old, double current, float w, WindowStarts windows, int64_t since,
                                     int64_t until) noexcept nogil:
    """The sums with steps (since, until] counted at w, given the windows as they stand after `until`."""
    if since >= windows.start:
        return old, current + f64(until - since) * w
    if since >= windows.old_start:
        return current + f64(windows.start - since) * w, f64(until - windows.start) * w
    return f64(windows.start - windows.old_start) * w, f64(until - windows.start) * w
