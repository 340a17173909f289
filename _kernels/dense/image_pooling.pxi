# Pooling, one plane (a channel of an image) at a time. A window that holds no pixel gives 0.
#
# This file uses images.pyx.

import numpy as np

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from common.intrinsics cimport bits_of, const_lanes, float_of, lanes, larger
from common.parallel cimport PartFunction, ceil_divide, run_parts, share_start, team_for

cdef enum Reduction:
    SUM, FIRST_MAX, EVERY_MAX

REDUCTIONS = {"sum": SUM, "first_max": FIRST_MAX, "every_max": EVERY_MAX}

cdef struct Pooling:
    Windows windows
    Reduction reduction
    Py_ssize_t planes
    const float* images
    float* outputs
    int32_t* winners  # for a maximum, its first pixel in the plane, or -1
    const float* d_outputs
    float* d_images


cdef inline void _reduce_line(
    lanes out, int32_t* winners, const_lanes plane, int32_t pixel, int32_t stride, int32_t count
) noexcept nogil:
    """Takes one more pixel into each of `count` neighbouring windows."""
    cdef int32_t x
    cdef bint wins
    cdef float value
    if winners == NULL:
        for x in range(count):
            out[x] += plane[pixel + <Py_ssize_t>x * stride]
        return
    for x in range(count):
        value = plane[pixel + <Py_ssize_t>x * stride]
        wins = (winners[x] < 0) | (value > out[x]) | (value != value)
        winners[x] = pixel + x * stride if wins else winners[x]
        out[x] = value if wins else out[x]


cdef void _reduce_plane(Windows w, const float* plane, float* out, int32_t* winners) noexcept nogil:
    cdef Py_ssize_t y, x, shift_y, shift_x, line, first, count, place, pixel
    cdef Py_ssize_t first_line, stop_line
    cdef int32_t* line_winners
    memset(out, 0, 4 * w.out_height * w.out_width)
    if winners != NULL:
        memset(winners, -1, 4 * w.out_height * w.out_width)
    for y in range(w.window_height):
        shift_y = y - w.padding_y
        first_line = ceil_divide(-shift_y, w.stride_y)
        stop_line = min(w.out_height, ceil_divide(w.height - shift_y, w.stride_y))
        for x in range(w.window_width):
            shift_x = x - w.padding_x
            first = ceil_divide(-shift_x, w.stride_x)
            count = min(w.out_width, ceil_divide(w.width - shift_x, w.stride_x)) - first
            for line in range(first_line, stop_line):
                place = line * w.out_width + first
                pixel = (line * w.stride_y + shift_y) * w.width + first * w.stride_x + shift_x
                line_winners = NULL if winners == NULL else winners + place
                # A constant stride lets the compiler load whole vectors.
                if w.stride_x == 1:
                    _reduce_line(out + place, line_winners, plane, pixel, 1, count)
                elif w.stride_x == 2:
                    _reduce_line(out + place, line_winners, plane, pixel, 2, count)
                else:
                    _reduce_line(out + place, line_winners, plane, pixel, w.stride_x, count)


cdef inline void _halve_line(
    lanes out, int32_t* winners, const_lanes upper, const_lanes lower, int32_t pixel, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t x
    cdef float a, b, c, d
    cdef int32_t upper_winner, lower_winner, lower_wins, has_nan
    # With masks, because the compiler turns these choices into branches, which do not vectorise.
    for x in range(count):
        a, b, c, d = upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]
        upper_winner, lower_winner = b > a, 2 * <int32_t>count + <int32_t>(d > c)
        lower_wins, has_nan = larger(c, d) > larger(a, b), (a != a) | (b != b) | (c != c) | (d != d)
        out[x] = float_of(bits_of(larger(larger(a, b), larger(c, d))) | <uint32_t>-has_nan)
        winners[x] = pixel + 2 * <int32_t>x + upper_winner + (-lower_wins & (lower_winner - upper_winner))


cdef inline bint _halves(Windows w) noexcept nogil:
    """The commonest pooling, whose four pixels fit in registers."""
    return (
        w.window_height == w.window_width == w.stride_y == w.stride_x == 2 and w.padding_y == w.padding_x == 0
        and w.height == 2 * w.out_height and w.width == 2 * w.out_width
    )


cdef void _pool_share(const void* given, int index, int count) noexcept nogil:
    cdef const Pooling* task = <const Pooling*>given
    cdef Windows w = task.windows
    cdef Py_ssize_t plane, line, pixel, outputs = w.out_height * w.out_width
    cdef const float* image
    cdef float* out
    cdef int32_t* winners
    for plane in range(share_start(task.planes, index, count), share_start(task.planes, index + 1, count)):
        image, out = task.images + plane * w.height * w.width, task.outputs + plane * outputs
        winners = NULL if task.reduction == SUM else task.winners + plane * outputs
        if winners == NULL or not _halves(w):
            _reduce_plane(w, image, out, winners)
            continue
        for line in range(w.out_height):
            pixel = 2 * line * w.width
            _halve_line(
                out + line * w.out_width, winners + line * w.out_width, image + pixel, image + pixel + w.width,
                pixel, w.out_width,
            )


cdef void _spread_plane(
    Windows w, const_lanes d, const_lanes image, const_lanes maxima, lanes d_image
) noexcept nogil:
    """Gives each window's gradient to all its pixels, or with `maxima` to those that equal its maximum."""
    cdef Py_ssize_t line, column, top, left, y, x, place
    for line in range(w.out_height):
        top = line * w.stride_y - w.padding_y
        for column in range(w.out_width):
            left, place = column * w.stride_x - w.padding_x, line * w.out_width + column
            for y in range(max(top, 0), min(top + w.window_height, w.height)):
                for x in range(y * w.width + max(left, 0), y * w.width + min(left + w.window_width, w.width)):
                    d_image[x] += d[place] * <float>(maxima == NULL or image[x] == maxima[place])


cdef void _pool_backward_share(const void* given, int index, int count) noexcept nogil:
    cdef const Pooling* task = <const Pooling*>given
    cdef Windows w = task.windows
    cdef Py_ssize_t plane, place, pixels = w.height * w.width, outputs = w.out_height * w.out_width
    cdef float* d_image
    for plane in range(share_start(task.planes, index, count), share_start(task.planes, index + 1, count)):
        d_image = task.d_images + plane * pixels
        memset(d_image, 0, 4 * pixels)
        if task.reduction == FIRST_MAX:
            for place in range(plane * outputs, (plane + 1) * outputs):
                if task.winners[place] >= 0:
                    d_image[task.winners[place]] += task.d_outputs[place]
        else:
            _spread_plane(
                w, task.d_outputs + plane * outputs, task.images + plane * pixels,
                NULL if task.reduction == SUM else task.outputs + plane * outputs, d_image,
            )


cdef _pool(
    PartFunction function, const float[:, ::1] images, Windows windows, Reduction reduction,
    float[:, ::1] outputs, int32_t[:, ::1] winners, const float[:, ::1] d, float[:, ::1] d_images, int threads,
):
    if images.shape[0] == 0:
        return
    cdef Pooling task
    task.windows, task.reduction, task.planes = windows, reduction, images.shape[0] * windows.channels
    task.images = &images[0, 0]
    task.outputs = NULL if outputs is None else &outputs[0, 0]
    task.winners = NULL if winners is None else &winners[0, 0]
    if d is not None:
        task.d_outputs = &d[0, 0]
    task.d_images = NULL if d_images is None else &d_images[0, 0]
    run_parts(function, &task, team_for(images.shape[0] * images.shape[1], threads))


def pool_forward(images, Windows windows, Reduction reduction, int threads):
    outputs = np.empty((len(images), windows.channels * windows.out_height * windows.out_width), np.float32)
    winners = None if reduction == SUM else np.empty(outputs.shape, np.int32)
    _pool(_pool_share, images, windows, reduction, outputs, winners, None, None, threads)
    # The caller may overwrite the outputs.
    return outputs, outputs.copy() if reduction == EVERY_MAX else winners


def pool_backward(d, images, trace, Windows windows, Reduction reduction, int threads):
    d_images = np.empty(images.shape, np.float32)
    maxima, winners = (trace, None) if reduction == EVERY_MAX else (None, trace)
    _pool(_pool_backward_share, images, windows, reduction, maxima, winners, d, d_images, threads)
    return d_images
