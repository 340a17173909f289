# A layer's bias and activation, forwards and backwards.

import numpy as np

from common.intrinsics cimport const_lanes, lanes, larger
from common.parallel cimport run_sized, share_start, team_for
from dense.elementwise cimport (
    BRELU, LINEAR, RELU, SIGMOID, SOFTMAX, STANH, TANH, _add, _apply, _apply_slope, _exp_minus, _total,
)

cdef enum:
    BLOCK = 2048  # values that stay in the first cache between the passes over them
    MOST_GROUPS = 64

ACTIVATIONS = {
    "linear": LINEAR, "tanh": TANH, "stanh": STANH, "sigmoid": SIGMOID, "relu": RELU, "brelu": BRELU,
    "softmax": SOFTMAX,
}


cdef void _softmax(lanes x, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef float top, scale
    cdef double total
    for i in range(rows):
        top = x[i * width]
        for j in range(1, width):
            top = larger(top, x[i * width + j])
        for j in range(width):
            x[i * width + j] -= top
    for j in range(rows * width):  # across rows, so that short ones vectorise too
        x[j] = _exp_minus(larger(x[j], -64), 0)
    for i in range(rows):
        total = 0
        for j in range(width):
            total += x[i * width + j]
        scale = <float>total
        for j in range(width):
            x[i * width + j] /= scale


cdef struct Activating:
    float* values  # or their gradient
    const float* outputs
    float* bias  # or for each group of rows, with a cache line between them, the sums of the columns; or NULL
    Py_ssize_t rows, width
    int activation
    int groups  # of rows. They depend on the shape alone, so that sums do not depend on the threads


cdef inline void _add_bias(lanes x, const_lanes bias, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    if width == 1:
        for i in range(rows):
            x[i] += bias[0]
        return
    for i in range(rows):
        _add(x + i * width, bias, width)


cdef void _activate_part(const void* given, int index, int count) noexcept nogil:
    cdef Activating task = (<const Activating*>given)[0]
    cdef Py_ssize_t rows, row = share_start(task.rows, index, count), stop = share_start(task.rows, index + 1, count)
    cdef float* x
    while row < stop:
        x, rows = task.values + row * task.width, min(max(1, BLOCK // task.width), stop - row)
        if task.bias:
            _add_bias(x, task.bias, rows, task.width)
        if task.activation == SOFTMAX:
            _softmax(x, rows, task.width)
        else:
            _apply(x, rows * task.width, task.activation)
        row += rows


def activate(float[:, ::1] values, const float[::1] bias, int activation, int threads):
    """Adds `bias`, unless it is None, and applies the activation, in place."""
    cdef Activating task = Activating(NULL, NULL, NULL, values.shape[0], values.shape[1], activation, 0)
    if task.rows:
        task.values, task.bias = &values[0, 0], NULL if bias is None else <float*>&bias[0]
        run_sized(_activate_part, &task, team_for(task.rows * task.width, threads), task.rows * task.width)


cdef void _softmax_backward(lanes d, const_lanes y, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double expected
    for i in range(rows):
        expected = 0
        for j in range(i * width, (i + 1) * width):
            expected += d[j] * y[j]
        for j in range(i * width, (i + 1) * width):
            d[j] = y[j] * (d[j] - <float>expected)


cdef inline void _add_rows(lanes sums, const_lanes d, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    if width == 1:
        sums[0] += _total(d, rows)
        return
    for i in range(rows):
        _add(sums, d + i * width, width)


cdef void _activate_group_backward(Activating task, int group) noexcept nogil:
    cdef Py_ssize_t first, rows, row = share_start(task.rows, group, task.groups)
    cdef Py_ssize_t stop = share_start(task.rows, group + 1, task.groups)
    while row < stop:
        first, rows = row * task.width, min(max(1, BLOCK // task.width), stop - row)
        if task.activation == SOFTMAX:
            _softmax_backward(task.values + first, task.outputs + first, rows, task.width)
        else:
            _apply_slope(task.values + first, task.outputs + first, rows * task.width, task.activation)
        if task.bias:
            _add_rows(task.bias + group * (task.width + 16), task.values + first, rows, task.width)
        row += rows


cdef void _activate_backward_part(const void* given, int index, int count) noexcept nogil:
    cdef const Activating* task = <const Activating*>given
    cdef int group
    for group in range(share_start(task.groups, index, count), share_start(task.groups, index + 1, count)):
        _activate_group_backward(task[0], group)


def activate_backward(float[:, ::1] d, const float[:, ::1] outputs, int activation, bint summed, int threads):
    """Takes `d` back through the activation, in place. With `summed`, returns its column sums."""
    cdef Activating task = Activating(NULL, NULL, NULL, d.shape[0], d.shape[1], activation, 1)
    while task.groups < min(team_for(task.rows * task.width, MOST_GROUPS), task.rows // 2):
        task.groups *= 2
    cdef int group, team = min(threads, task.groups)
    partial_sums = np.zeros((task.groups, task.width + 16), np.float32)
    cdef float[:, ::1] sums = partial_sums
    if task.rows:
        task.values, task.outputs, task.bias = &d[0, 0], &outputs[0, 0], &sums[0, 0] if summed else NULL
        run_sized(_activate_backward_part, &task, team, task.rows * task.width)
    if not summed:
        return None
    for group in range(1, task.groups):
        _add(&sums[0, 0], &sums[group, 0], task.width)
    return partial_sums[:1, : task.width]
