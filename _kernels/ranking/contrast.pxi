# Sets each row's own score against those of the negatives. The scores become the slopes of the row's cost.

import numpy as np

from libc.math cimport INFINITY, log, logf
from libc.stdint cimport int64_t

from common.calls cimport Call
from common.intrinsics cimport const_lanes, f32, lanes
from common.parallel cimport run_sized, share_start, team_for
from dense.elementwise cimport _add, _clamp, _exp_minus
from dense.matrices cimport Matrix

cdef enum:
    LARGEST_LEAD = 60  # Millions of its powers still add up within float32.
    PARTIAL_SUMS = 16  # in every build, so that all round alike
    FACTORS = 8  # of up to e^LARGEST_LEAD, whose product a double holds


cdef inline void offset_row(lanes scores, const_lanes offsets, const int64_t* negative_ids, int64_t own_id,
                            Py_ssize_t count) noexcept nogil:
    """A negative that is the row's own item is left out."""
    cdef Py_ssize_t j
    cdef float score
    for j in range(count):
        score = scores[j] + offsets[j]
        scores[j] = f32(-INFINITY) if negative_ids[j] == own_id else score


cdef inline float sum_in_lanes(const_lanes x, Py_ssize_t count) noexcept nogil:
    cdef float sums[PARTIAL_SUMS]
    cdef Py_ssize_t j
    for j in range(PARTIAL_SUMS):
        sums[j] = 0
    for j in range(count // PARTIAL_SUMS):
        _add(sums, x + j * PARTIAL_SUMS, PARTIAL_SUMS)
    if count % PARTIAL_SUMS:
        _add(sums, x + count - count % PARTIAL_SUMS, count % PARTIAL_SUMS)
    _add(sums, sums + 8, 8)
    _add(sums, sums + 4, 4)
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


cdef inline void to_odds(lanes scores, float own, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        scores[j] = _exp_minus(_clamp(scores[j] - own, -LARGEST_LEAD, LARGEST_LEAD), 0)


cdef inline float softmax_row(lanes odds, Py_ssize_t count, float* own_slope) noexcept nogil:
    cdef float total = sum_in_lanes(odds, count), share = f32(1) / (f32(1) + total)
    cdef Py_ssize_t j
    for j in range(count):
        odds[j] *= share
    own_slope[0] = -total * share
    return logf(f32(1) + total)


cdef inline float pairwise_row(lanes odds, Py_ssize_t count, float* own_slope) noexcept nogil:
    """A logarithm is slow, so several terms share one."""
    cdef double total = 0, product = 1
    cdef float share = f32(1) / count
    cdef Py_ssize_t j
    for j in range(count):
        product *= 1.0 + odds[j]
        if j % FACTORS == FACTORS - 1 or j == count - 1:
            total, product = total + log(product), 1
    for j in range(count):
        odds[j] = share * odds[j] / (f32(1) + odds[j])
    own_slope[0] = -sum_in_lanes(odds, count)
    return share * <float>total


cdef struct Contrast:
    float* scores
    Py_ssize_t rows, count
    const float* offsets
    const int64_t* ids
    const int64_t* negative_ids
    const float* own
    float* costs
    float* own_slopes
    bint is_softmax


cdef void offset_rows(const Contrast* task, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(first, stop):
        offset_row(task.scores + row * task.count, task.offsets, task.negative_ids, task.ids[row], task.count)


cdef void contrast_rows(const Contrast* task, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row
    cdef float* scores
    for row in range(first, stop):
        scores = task.scores + row * task.count
        to_odds(scores, task.own[row], task.count)
        if task.is_softmax:
            task.costs[row] = softmax_row(scores, task.count, task.own_slopes + row)
        else:
            task.costs[row] = pairwise_row(scores, task.count, task.own_slopes + row)


cdef void contrast_part(const void* given, int index, int count) noexcept nogil:
    cdef const Contrast* task = <const Contrast*>given
    cdef Py_ssize_t first = share_start(task.rows, index, count), stop = share_start(task.rows, index + 1, count)
    offset_rows(task, first, stop)
    contrast_rows(task, first, stop)


def contrast(float[:, ::1] scores, const float[:, ::1] offsets, const int64_t[::1] ids,
             const int64_t[:, ::1] negative_ids, const float[:, ::1] own, bint is_softmax, int threads):
    """Returns each row's cost, and the slope of that in its own score. There is at least one row."""
    results = np.empty((2, scores.shape[0], 1), np.float32)
    cdef float[:, :, ::1] out = results
    cdef Contrast task = Contrast(&scores[0, 0], scores.shape[0], scores.shape[1], &offsets[0, 0], &ids[0],
                                  &negative_ids[0, 0], &own[0, 0], &out[0, 0, 0], &out[1, 0, 0], is_softmax)
    run_sized(contrast_part, &task, team_for(task.rows * task.count, threads), task.rows * task.count)
    return results[0], results[1]


cdef bint replay_offset(const Call* call) noexcept nogil:
    """The operands are the scores, the offsets, the rows' ids and the negatives' ids."""
    cdef const Matrix* given = &call.operands[0]
    cdef Contrast task = Contrast(given[0].first, given[0].rows, given[0].columns, given[1].first,
                                  <const int64_t*>given[2].first, <const int64_t*>given[3].first, NULL, NULL, NULL, 0)
    offset_rows(&task, 0, task.rows)
    return True


cdef bint replay_contrast(const Call* call) noexcept nogil:
    """The operands are the scores, the rows' own scores, their costs and their own slopes."""
    cdef const Matrix* given = &call.operands[0]
    cdef Contrast task = Contrast(given[0].first, given[0].rows, given[0].columns, NULL, NULL, NULL, given[1].first,
                                  given[2].first, given[3].first, call.number)
    contrast_rows(&task, 0, task.rows)
    return True


OPERATIONS = {"offset": <size_t>&replay_offset, "contrast": <size_t>&replay_contrast}
