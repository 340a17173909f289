# One LSTM step of a thread's first `active` sequences. With the candidate z and the gates i, f and o:
#
#     c' = act(z)·gate(i + c·p_i) + c·gate(f + c·p_f)        h' = gate(o + c'·p_o)·state_act(c')
#
# A trace row holds h, the activated z, i, f and o, then c and state_act(c').
#
# This file uses recurrent.pyx.

from common.intrinsics cimport const_lanes, lanes
from dense.elementwise cimport _add, _apply, _apply_slope, _copy

cdef enum:
    LSTM_BIAS = 7
    LSTM_TRACE = 7


cdef void _lstm_step(const Walk* walk, const Share* share, Py_ssize_t step, Py_ssize_t active) noexcept nogil:
    cdef Py_ssize_t n = walk.size, rank, row
    cdef const float* peepholes = walk.bias + 4 * n
    cdef float *h
    cdef float *c
    cdef float *trace
    cdef float *z
    cdef float *i
    cdef float *f
    cdef float *o
    cdef float *squashed
    _multiply(walk, share, active, 0, 1, 0, STATE, 4)
    for rank in range(active):
        row = _row(walk, share, rank, step)
        h, trace = share.scratch + rank * SCRATCH * n, walk.trace + row * LSTM_TRACE * n
        c, z, i, f, o, squashed = h + n, trace + n, trace + 2 * n, trace + 3 * n, trace + 4 * n, trace + 6 * n
        _copy(trace, h, n)
        _sum_of_three(z, h + STATE * n, walk.given + row * 4 * n, walk.bias, 4 * n)
        _copy(trace + 5 * n, c, n)
        _add_product(i, c, peepholes, n)
        _add_product(f, c, peepholes + n, n)
        _apply(z, n, walk.activation)
        _apply(i, 2 * n, walk.gate_activation)
        _lstm_cell(c, trace, n)
        _add_product(o, c, peepholes + 2 * n, n)
        _apply(o, n, walk.gate_activation)
        _copy(squashed, c, n)
        _apply(squashed, n, walk.state_activation)
        _product(h, o, squashed, n)
        _copy(walk.result + row * n, h, n)


cdef inline void _lstm_cell(lanes c, const_lanes trace, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        c[j] = trace[n + j] * trace[2 * n + j] + trace[5 * n + j] * trace[3 * n + j]


cdef void _lstm_step_backward(
    const Walk* walk, const Share* share, Py_ssize_t step, Py_ssize_t active
) noexcept nogil:
    cdef Py_ssize_t n = walk.size, rank, row
    cdef const float* peepholes = walk.bias + 4 * n
    cdef const float* trace
    cdef const float* earlier_c
    cdef float *d_h
    cdef float *d_c
    cdef float *d_z
    cdef float *d_i
    cdef float *d_f
    cdef float *d_o
    for rank in range(active):
        row = _row(walk, share, rank, step)
        d_h, trace = share.scratch + rank * SCRATCH * n, walk.trace + row * LSTM_TRACE * n
        d_c, d_z, d_i, d_f, d_o = d_h + n, d_h + 2 * n, d_h + 3 * n, d_h + 4 * n, d_h + 5 * n
        earlier_c = trace + 5 * n
        _add(d_h, walk.given + row * n, n)
        _product(d_o, d_h, trace + 6 * n, n)
        _apply_slope(d_o, trace + 4 * n, n, walk.gate_activation)
        # Until its turn, d_z is spare room: for the gradient through state_act, then for c'.
        _product(d_z, d_h, trace + 4 * n, n)
        _apply_slope(d_z, trace + 6 * n, n, walk.state_activation)
        _add(d_c, d_z, n)
        _add_product(d_c, d_o, peepholes + 2 * n, n)
        _lstm_cell(d_z, trace, n)
        _add_product(share.d_bias + 6 * n, d_o, d_z, n)
        _product(d_z, d_c, trace + 2 * n, n)
        _product(d_i, d_c, trace + n, n)
        _product(d_f, d_c, earlier_c, n)
        _apply_slope(d_z, trace + n, n, walk.activation)
        _apply_slope(d_i, trace + 2 * n, 2 * n, walk.gate_activation)
        _lstm_cell_backward(d_c, d_i, trace + 3 * n, peepholes, n)
        _add(share.d_bias, d_z, 4 * n)
        _add_product(share.d_bias + 4 * n, d_i, earlier_c, n)
        _add_product(share.d_bias + 5 * n, d_f, earlier_c, n)
        _copy(walk.result + row * 4 * n, d_z, 4 * n)
    if step:
        _multiply(walk, share, active, STATE, 4, 0, 0, 1)


cdef inline void _lstm_cell_backward(
    lanes d_c, const_lanes d_i_and_f, const_lanes f, const_lanes peepholes, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        d_c[j] = d_c[j] * f[j] + d_i_and_f[j] * peepholes[j] + d_i_and_f[n + j] * peepholes[n + j]


# One GRU step of a thread's first `active` sequences:
#
#     [u, r] = gate([x_u, x_r] + h·Wg)        z = act(x_z + (r·h)·Wc)        h' = (1 − u)·h + u·z
#
# A trace row holds h, r·h, u, r and z. A GRU has no cell, so that part of a scratch row holds r·h.

cdef enum:
    GRU_TRACE = 5


cdef void _gru_step(const Walk* walk, const Share* share, Py_ssize_t step, Py_ssize_t active) noexcept nogil:
    cdef Py_ssize_t n = walk.size, rank, row
    cdef float *h
    cdef float *trace
    _multiply(walk, share, active, 0, 1, 0, STATE, 2)
    for rank in range(active):
        row = _row(walk, share, rank, step)
        h, trace = share.scratch + rank * SCRATCH * n, walk.trace + row * GRU_TRACE * n
        _sum_of_three(trace + 2 * n, h + STATE * n, walk.given + row * 3 * n, walk.bias, 2 * n)
        _apply(trace + 2 * n, 2 * n, walk.gate_activation)
        _product(h + n, trace + 3 * n, h, n)
        _copy(trace, h, 2 * n)
    _multiply(walk, share, active, 1, 1, 1, STATE, 1)
    for rank in range(active):
        row = _row(walk, share, rank, step)
        h, trace = share.scratch + rank * SCRATCH * n, walk.trace + row * GRU_TRACE * n
        _sum_of_three(trace + 4 * n, h + STATE * n, walk.given + (3 * row + 2) * n, walk.bias + 2 * n, n)
        _apply(trace + 4 * n, n, walk.activation)
        _gru_blend(h, trace + 2 * n, trace + 4 * n, n)
        _copy(walk.result + row * n, h, n)


cdef inline void _gru_blend(lanes h, const_lanes u, const_lanes z, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        h[j] += u[j] * (z[j] - h[j])


cdef void _gru_step_backward(
    const Walk* walk, const Share* share, Py_ssize_t step, Py_ssize_t active
) noexcept nogil:
    """A scratch row holds the gradients of h through the gates, of r·h, u, r and z, and of h otherwise."""
    cdef Py_ssize_t n = walk.size, rank, row
    cdef const float* trace
    cdef float* d
    for rank in range(active):
        row = _row(walk, share, rank, step)
        d, trace = share.scratch + rank * SCRATCH * n, walk.trace + row * GRU_TRACE * n
        _add(d + 5 * n, d, n)
        _add(d + 5 * n, walk.given + row * n, n)
        _gru_blend_backward(d + 5 * n, d + 2 * n, d + 4 * n, trace, n)
        _apply_slope(d + 4 * n, trace + 4 * n, n, walk.activation)
    _multiply(walk, share, active, 4, 1, 1, 1, 1)
    for rank in range(active):
        row = _row(walk, share, rank, step)
        d, trace = share.scratch + rank * SCRATCH * n, walk.trace + row * GRU_TRACE * n
        _product(d + 3 * n, d + n, trace, n)
        _add_product(d + 5 * n, d + n, trace + 3 * n, n)
        _apply_slope(d + 2 * n, trace + 2 * n, 2 * n, walk.gate_activation)
        _add(share.d_bias, d + 2 * n, 3 * n)
        _copy(walk.result + row * 3 * n, d + 2 * n, 3 * n)
    if step:
        _multiply(walk, share, active, 2, 2, 0, 0, 1)


cdef inline void _gru_blend_backward(
    lanes d_h, lanes d_u, lanes d_z, const_lanes trace, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        d_u[j] = d_h[j] * (trace[4 * n + j] - trace[j])
        d_z[j] = d_h[j] * trace[2 * n + j]
        d_h[j] -= d_z[j]


# One plain step of a thread's first `active` sequences: h' = act(x + h·W). A trace row holds h and h'.

cdef enum:
    PLAIN_TRACE = 2


cdef void _plain_step(const Walk* walk, const Share* share, Py_ssize_t step, Py_ssize_t active) noexcept nogil:
    cdef Py_ssize_t n = walk.size, rank, row
    cdef float *h
    cdef float *trace
    _multiply(walk, share, active, 0, 1, 0, STATE, 1)
    for rank in range(active):
        row = _row(walk, share, rank, step)
        h, trace = share.scratch + rank * SCRATCH * n, walk.trace + row * PLAIN_TRACE * n
        _copy(trace, h, n)
        _sum_of_three(h, h + STATE * n, walk.given + row * n, walk.bias, n)
        _apply(h, n, walk.activation)
        _copy(trace + n, h, n)
        _copy(walk.result + row * n, h, n)


cdef void _plain_step_backward(
    const Walk* walk, const Share* share, Py_ssize_t step, Py_ssize_t active
) noexcept nogil:
    cdef Py_ssize_t n = walk.size, rank, row
    cdef float *d_h
    cdef float *d_x
    for rank in range(active):
        row, d_h = _row(walk, share, rank, step), share.scratch + rank * SCRATCH * n
        d_x = d_h + STATE * n
        _copy(d_x, d_h, n)
        _add(d_x, walk.given + row * n, n)
        _apply_slope(d_x, walk.trace + (row * PLAIN_TRACE + 1) * n, n, walk.activation)
        _add(share.d_bias, d_x, n)
        _copy(walk.result + row * n, d_x, n)
    if step:
        _multiply(walk, share, active, STATE, 1, 0, 0, 1)
