# One GRU step of a thread's first `active` sequences:
#
#     [u, r] = gate([x_u, x_r] + h·Wg)        z = act(x_z + (r·h)·Wc)        h' = (1 − u)·h + u·z
#
# A trace row holds h, r·h, u, r and z. A GRU has no cell, so that part of a scratch row holds r·h.
#
# This file uses recurrent.pyx.

from common.intrinsics cimport const_lanes, lanes
from dense.elementwise cimport _add, _apply, _apply_slope, _copy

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
