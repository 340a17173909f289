"""The time loops of LSTM, GRU and plain recurrent layers.

Each thread owns every n-th sequence in order of falling length, so the threads never meet, and those of its
sequences that reach a given step are always its first few. Their states lie together in the thread's scratch
rows and take one product a step. Every other array keeps the batch's own row order, with no padding.
"""

import numpy as np

from paddle_lite._kernels.layers import ACTIVATIONS

from libc.stdint cimport int64_t

from common.intrinsics cimport const_lanes, lanes
from common.parallel cimport PartFunction, run_parts, useful_threads
from dense.elementwise cimport _copy

include "dense/panels.pxi"

cdef enum:
    STATE = 2  # a state row holds the output and the cell, each of the layer's size
    SCRATCH = 6  # and a scratch row holds a state, then the gates


cdef enum Kind:
    LSTM, GRU, PLAIN


cdef struct Walk:
    const int64_t* starts
    const int64_t* order
    Py_ssize_t sequences, size
    Kind kind
    bint reverse
    int activation, gate_activation, state_activation
    const float* blocks[2]  # of the weight, as panels; transposed in the backward pass
    const float* bias
    const float* given  # the input, or the output's gradient
    float* result  # the output, or the input's gradient
    float* trace
    float* states
    float* scratch
    float* d_bias  # a row for each thread


cdef struct Share:
    int index, count
    Py_ssize_t sequences
    float* scratch
    float* d_bias


cdef inline Py_ssize_t _sequence(const Walk* walk, const Share* share, Py_ssize_t rank) noexcept nogil:
    return walk.order[share.index + rank * share.count]


cdef inline Py_ssize_t _length(const Walk* walk, const Share* share, Py_ssize_t rank) noexcept nogil:
    cdef Py_ssize_t sequence = _sequence(walk, share, rank)
    return walk.starts[sequence + 1] - walk.starts[sequence]


cdef inline Py_ssize_t _row(
    const Walk* walk, const Share* share, Py_ssize_t rank, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t sequence = _sequence(walk, share, rank)
    return walk.starts[sequence + 1] - 1 - step if walk.reverse else walk.starts[sequence] + step


cdef inline void _multiply(
    const Walk* walk, const Share* share, Py_ssize_t rows, int source, int depth, int block, int target, int width
) noexcept nogil:
    """Some scratch columns times a [depth, width] block of the weight, into others. The unit is a layer's size."""
    cdef Py_ssize_t n = walk.size
    multiply_by_panels(
        share.scratch + target * n, share.scratch + source * n, rows, SCRATCH * n, walk.blocks[block], depth * n,
        width * n,
    )


cdef inline void _sum_of_three(
    lanes out, const_lanes a, const_lanes b, const_lanes c, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        out[j] = a[j] + b[j] + c[j]


cdef inline void _product(lanes out, const_lanes a, const_lanes b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        out[j] = a[j] * b[j]


cdef inline void _add_product(lanes total, const_lanes a, const_lanes b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        total[j] += a[j] * b[j]


include "dense/cells.pxi"

_KINDS = {"lstm": LSTM, "gru": GRU, "plain": PLAIN}
_TRACES = {"lstm": LSTM_TRACE, "gru": GRU_TRACE, "plain": PLAIN_TRACE}


cdef inline Py_ssize_t _bias_stride(const Walk* walk) noexcept nogil:
    return LSTM_BIAS * walk.size + 16  # a cache line lies between the threads' rows


cdef Share _share(const Walk* walk, int index, int count) noexcept nogil:
    cdef Py_ssize_t most = (walk.sequences + count - 1) // count
    return Share(
        index, count, (walk.sequences - index + count - 1) // count,
        walk.scratch + index * most * SCRATCH * walk.size, walk.d_bias + index * _bias_stride(walk),
    )


cdef void _forward_part(const void* task, int index, int count) noexcept nogil:
    cdef const Walk* walk = <const Walk*>task
    cdef Share share = _share(walk, index, count)
    cdef Py_ssize_t rank, step, active = share.sequences, width = STATE * walk.size
    cdef Py_ssize_t stride = SCRATCH * walk.size
    for rank in range(share.sequences):
        _copy(share.scratch + rank * stride, walk.states + _sequence(walk, &share, rank) * width, width)
    for step in range(_length(walk, &share, 0)):
        while _length(walk, &share, active - 1) <= step:
            active -= 1
        if walk.kind == LSTM:
            _lstm_step(walk, &share, step, active)
        elif walk.kind == GRU:
            _gru_step(walk, &share, step, active)
        else:
            _plain_step(walk, &share, step, active)
    for rank in range(share.sequences):
        _copy(walk.states + _sequence(walk, &share, rank) * width, share.scratch + rank * stride, width)


cdef void _backward_part(const void* task, int index, int count) noexcept nogil:
    """A scratch row now holds the gradients of a state and of its gates."""
    cdef const Walk* walk = <const Walk*>task
    cdef Share share = _share(walk, index, count)
    cdef Py_ssize_t step, active = 0
    for step in range(_length(walk, &share, 0) - 1, -1, -1):
        while active < share.sequences and _length(walk, &share, active) > step:
            active += 1
        if walk.kind == LSTM:
            _lstm_step_backward(walk, &share, step, active)
        elif walk.kind == GRU:
            _gru_step_backward(walk, &share, step, active)
        else:
            _plain_step_backward(walk, &share, step, active)


cdef object _run(
    PartFunction part, cell, const int64_t[::1] starts, blocks, const float[::1] bias,
    const float[:, ::1] given, float[:, ::1] result, float[:, ::1] trace, float[:, ::1] states, int threads,
):
    """Returns the sums that the threads left in `d_bias`."""
    cdef Walk walk
    walk.sequences, walk.size = starts.shape[0] - 1, cell.size
    walk.kind, walk.reverse = _KINDS[cell.kind], cell.reverse
    walk.activation, walk.gate_activation = ACTIVATIONS[cell.activation], ACTIVATIONS[cell.gate_activation]
    walk.state_activation = ACTIVATIONS[cell.state_activation]
    cdef int team = max(1, min(walk.sequences, useful_threads(given.shape[0], 16 * walk.size, threads)))
    sums = np.zeros((team, _bias_stride(&walk)), np.float32)
    cdef float[:, ::1] d_bias = sums
    cdef float[:, ::1] scratch = np.zeros((walk.sequences + team, SCRATCH * walk.size), np.float32)
    cdef const int64_t[::1] order = np.argsort(-np.diff(starts), kind="stable")
    cdef const float[::1] panels
    kept = [as_panels(block) for block in blocks]
    for index, panels in enumerate(kept):
        walk.blocks[index] = &panels[0]
    if given.shape[0]:
        walk.starts, walk.order, walk.bias = &starts[0], &order[0], &bias[0]
        walk.given, walk.result, walk.trace = &given[0, 0], &result[0, 0], &trace[0, 0]
        walk.scratch, walk.d_bias = &scratch[0, 0], &d_bias[0, 0]
        walk.states = NULL if states is None else &states[0, 0]
        run_parts(part, &walk, team)
    return sums[:, : bias.shape[0]].sum(axis=0, keepdims=True)


def recur(cell, x, starts, weight, bias, states, int threads):
    """Returns the output and a trace. `states` is advanced in place."""
    output = np.empty((len(x), cell.size), np.float32)
    trace = np.empty((len(x), _TRACES[cell.kind] * cell.size), np.float32)
    _run(_forward_part, cell, starts, cell.blocks(weight), bias.ravel(), x, output, trace, states, threads)
    return output, trace


def recur_backward(cell, d, starts, weight, bias, trace, int threads):
    """Returns the gradients of the input and of the bias."""
    d_x = np.empty((len(d), weight.shape[1]), np.float32)
    transposed = [block.T for block in cell.blocks(weight)]
    return d_x, _run(_backward_part, cell, starts, transposed, bias.ravel(), d, d_x, trace, None, threads)
