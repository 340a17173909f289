"""A linear-chain conditional random field: its likelihood, its gradient and its best paths.

The weight's rows are the scores of starting with each tag, those of ending with it, and then those of going from
each tag to the next. The sums over paths are taken with the exponentials of the scores, and rescaled at each
step. Rows are padded with zeros to whole blocks, and each thread takes its own sequences.
"""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int64_t

from common.intrinsics cimport const_lanes, lanes, larger
from common.parallel cimport PartFunction, ceil_divide, run_sized, share_start, team_for
from dense.elementwise cimport _add, _exp_minus

cdef enum:
    BLOCK = 16
    START = 0
    END = 1
    MOVES = 2

# float32 loses what lies below e⁻⁸⁷ of a step's best. The moves into and out of that step can each make up as much
# as the weight spreads, so up to this spread the loss stays below rounding. Wider weights get float64.
_WIDEST_FLOAT32_SPREAD = 30


cdef struct Chain:
    Py_ssize_t sequences, tags, stride
    const int64_t* starts
    const float* x
    const float* weight
    int64_t* path  # the true tags, or the best ones
    float* costs  # or their gradient
    float* d_x
    double shift  # what was taken off the weight, to make its largest value 0
    # These hold float32 or float64, in padded rows.
    void* factors  # the exponentials of the shifted weight
    void* reverse_moves  # the transpose of its moves
    void* alpha  # for each step, the probability of each tag given the steps so far
    void* evidence  # the exponentials of x, divided by what made alpha sum to 1
    void* sums  # for each thread: the weight's gradient, the expected moves without their factors, and two rows


cdef inline void _times_matrix(
    floating* out, const floating* vector, const floating* matrix, Py_ssize_t rows, Py_ssize_t stride
) noexcept nogil:
    cdef floating total[BLOCK]
    cdef Py_ssize_t block, i, j
    for block in range(stride // BLOCK):
        for j in range(BLOCK):
            total[j] = 0
        for i in range(rows):
            for j in range(BLOCK):
                total[j] += vector[i] * matrix[i * stride + block * BLOCK + j]
        for j in range(BLOCK):
            out[block * BLOCK + j] = total[j]


cdef inline void _add_outer(
    floating* matrix, const floating* column, const floating* row, Py_ssize_t rows, Py_ssize_t stride
) noexcept nogil:
    cdef floating part[BLOCK]
    cdef floating factor
    cdef Py_ssize_t block, i, j
    for block in range(stride // BLOCK):
        for j in range(BLOCK):
            part[j] = row[block * BLOCK + j]
        for i in range(rows):
            factor = column[i]
            for j in range(BLOCK):
                matrix[i * stride + block * BLOCK + j] += factor * part[j]


cdef inline floating _dot(const floating* a, const floating* b, Py_ssize_t count) noexcept nogil:
    cdef floating total = 0
    cdef Py_ssize_t j
    for j in range(count):
        total += a[j] * b[j]
    return total


cdef inline float _exponentials(floating* out, const float* x, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    """e^(x − its maximum), padded. Returns that maximum."""
    cdef float top = x[0]
    cdef Py_ssize_t j
    for j in range(count):
        top = larger(top, x[j])
    for j in range(count):
        out[j] = <floating>x[j] - top
    for j in range(count, stride):
        out[j] = 0
    for j in range(stride):
        if floating is float:
            out[j] = _exp_minus(larger(out[j], -87), 0)
        else:
            out[j] = exp(out[j])
    return top


cdef inline double _true_score(const Chain* chain, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t n = chain.tags, row, source = START
    cdef double score = chain.weight[END * n + chain.path[end - 1]]
    for row in range(first, end):
        score += <double>chain.x[row * n + chain.path[row]] + chain.weight[source * n + chain.path[row]]
        source = MOVES + chain.path[row]
    return score


cdef double _log_partition(
    const Chain* chain, const floating* factors, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t n = chain.tags, stride = chain.stride, row, j
    cdef double total = (end - first + 1) * chain.shift
    cdef floating scale
    cdef floating* alpha
    cdef floating* evidence
    for row in range(first, end):
        alpha, evidence = <floating*>chain.alpha + row * stride, <floating*>chain.evidence + row * stride
        total += _exponentials(evidence, chain.x + row * n, n, stride)
        if row == first:
            for j in range(stride):
                alpha[j] = factors[START * stride + j]
        else:
            _times_matrix(alpha, alpha - stride, factors + MOVES * stride, n, stride)
        scale = _dot(alpha, evidence, n)
        total += log(scale)
        scale = 1 / scale
        for j in range(stride):
            evidence[j] *= scale
            alpha[j] *= evidence[j]
    return total + log(_dot(<floating*>chain.alpha + (end - 1) * stride, factors + END * stride, n))


cdef void _gradient(const Chain* chain, floating* d_weight, Py_ssize_t first, Py_ssize_t end, float d) noexcept nogil:
    """The expected counts minus the true ones, times d. Alpha times beta is d times a step's probabilities."""
    cdef Py_ssize_t n = chain.tags, stride = chain.stride, row, j
    cdef floating* moves = d_weight + (MOVES + n) * stride
    cdef floating* beta = moves + n * stride
    cdef floating* arriving = beta + stride
    cdef const floating* ends = <floating*>chain.factors + END * stride
    cdef const floating* alpha = <floating*>chain.alpha + (end - 1) * stride
    cdef const floating* evidence
    cdef floating scale = d / _dot(alpha, ends, n)
    for j in range(stride):
        beta[j] = ends[j] * scale
    for row in range(end - 1, first - 1, -1):
        alpha, evidence = <floating*>chain.alpha + row * stride, <floating*>chain.evidence + row * stride
        for j in range(n):
            chain.d_x[row * n + j] = alpha[j] * beta[j]
        chain.d_x[row * n + chain.path[row]] -= d
        if row > first:
            for j in range(stride):
                arriving[j] = evidence[j] * beta[j]
            _add_outer(moves, alpha - stride, arriving, n, stride)
            _times_matrix(beta, arriving, <floating*>chain.reverse_moves, n, stride)
            d_weight[(MOVES + chain.path[row - 1]) * stride + chain.path[row]] -= d
    for j in range(n):
        d_weight[START * stride + j] += chain.d_x[first * n + j]
        d_weight[END * stride + j] += chain.d_x[(end - 1) * n + j]


cdef inline void _costs_part(const Chain* chain, const floating* factors, int index, int count) noexcept nogil:
    cdef Py_ssize_t s, first, end
    for s in range(share_start(chain.sequences, index, count), share_start(chain.sequences, index + 1, count)):
        first, end = chain.starts[s], chain.starts[s + 1]
        if first < end:
            chain.costs[s] = _log_partition(chain, factors, first, end) - _true_score(chain, first, end)


cdef inline void _gradients_part(const Chain* chain, floating* sums, int index, int count) noexcept nogil:
    cdef Py_ssize_t s
    sums += index * _sum_rows(chain.tags) * chain.stride
    for s in range(share_start(chain.sequences, index, count), share_start(chain.sequences, index + 1, count)):
        if chain.starts[s] < chain.starts[s + 1]:
            _gradient(chain, sums, chain.starts[s], chain.starts[s + 1], chain.costs[s])


cdef inline Py_ssize_t _sum_rows(Py_ssize_t tags) noexcept nogil:
    return MOVES + 2 * tags + 2


cdef void _float_costs(const void* task, int index, int count) noexcept nogil:
    _costs_part(<const Chain*>task, <float*>(<const Chain*>task).factors, index, count)


cdef void _double_costs(const void* task, int index, int count) noexcept nogil:
    _costs_part(<const Chain*>task, <double*>(<const Chain*>task).factors, index, count)


cdef void _float_gradients(const void* task, int index, int count) noexcept nogil:
    _gradients_part(<const Chain*>task, <float*>(<const Chain*>task).sums, index, count)


cdef void _double_gradients(const void* task, int index, int count) noexcept nogil:
    _gradients_part(<const Chain*>task, <double*>(<const Chain*>task).sums, index, count)


cdef inline void _best_arrivals(
    lanes out, const_lanes scores, const_lanes moves, Py_ssize_t rows, Py_ssize_t stride
) noexcept nogil:
    cdef float best[BLOCK]
    cdef Py_ssize_t block, i, j
    for block in range(stride // BLOCK):
        for j in range(BLOCK):
            best[j] = -INFINITY
        for i in range(rows):
            for j in range(BLOCK):
                best[j] = larger(best[j], scores[i] + moves[i * stride + block * BLOCK + j])
        for j in range(BLOCK):
            out[block * BLOCK + j] = best[j]


cdef inline Py_ssize_t _best_source(
    const float* scores, const float* moves, Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    """The first of those with the best sum."""
    cdef Py_ssize_t i, winner = 0
    cdef float best = -INFINITY
    for i in range(count):
        if scores[i] + moves[i * step] > best:
            best, winner = scores[i] + moves[i * step], i
    return winner


cdef void _paths_part(const void* task, int index, int count) noexcept nogil:
    """Viterbi's algorithm. Here `factors` is the padded weight, and `alpha` each tag's best score so far.

    No choice is stored on the way, so that the loop vectorises. The way back repeats one choice a step.
    """
    cdef const Chain* chain = <const Chain*>task
    cdef Py_ssize_t n = chain.tags, stride = chain.stride, s, first, end, row, j
    cdef const float* weight = <float*>chain.factors
    cdef float* best = <float*>chain.alpha
    for s in range(share_start(chain.sequences, index, count), share_start(chain.sequences, index + 1, count)):
        first, end = chain.starts[s], chain.starts[s + 1]
        if first == end:
            continue
        for j in range(n):
            best[first * stride + j] = weight[START * stride + j] + chain.x[first * n + j]
        for row in range(first + 1, end):
            _best_arrivals(best + row * stride, best + (row - 1) * stride, weight + MOVES * stride, n, stride)
            _add(best + row * stride, chain.x + row * n, n)
        chain.path[end - 1] = _best_source(best + (end - 1) * stride, weight + END * stride, 1, n)
        for row in range(end - 2, first - 1, -1):
            chain.path[row] = _best_source(
                best + row * stride, weight + MOVES * stride + chain.path[row + 1], stride, n
            )


cdef class Sequences:
    """A batch's scores under one weight. All arrays are C-contiguous."""

    cdef Chain chain
    cdef int team
    cdef Py_ssize_t work
    cdef object x, weight, factors
    cdef list kept

    def __init__(self, x, starts, weight, int threads):
        self.x, self.weight, self.kept = x, weight, []
        self.chain.sequences, self.chain.tags = len(starts) - 1, x.shape[1]
        self.chain.stride = BLOCK * ceil_divide(self.chain.tags, BLOCK)
        self.chain.x, self.chain.weight = <float*>self.keep(x), <float*>self.keep(weight)
        self.chain.starts = <int64_t*>self.keep(starts)
        self.work = x.size * (4 + self.chain.stride // BLOCK)
        self.team = max(1, min(self.chain.sequences, team_for(self.work, threads)))

    cdef void* keep(self, array) except? NULL:
        """The array's address, which stays valid as long as this object."""
        cdef const unsigned char[::1] memory = array.reshape(-1).view(np.uint8)
        self.kept.append(array)
        return <void*>&memory[0] if array.size else NULL

    cdef object padded(self, matrix, dtype):
        result = np.zeros((len(matrix), self.chain.stride), dtype)
        result[:, : self.chain.tags] = matrix
        return result

    cdef void* rows_for_steps(self, dtype) except? NULL:
        return self.keep(np.empty((len(self.x), self.chain.stride), dtype))

    cdef void run(self, PartFunction part) noexcept:
        run_sized(part, &self.chain, self.team, self.work)

    def best_paths(self):
        """The tag of each step on its sequence's best path."""
        path = np.empty(len(self.x), np.int64)
        self.chain.path, self.chain.alpha = <int64_t*>self.keep(path), self.rows_for_steps(np.float32)
        self.chain.factors = self.keep(self.padded(self.weight, np.float32))
        self.run(_paths_part)
        return path

    def costs(self, tags):
        """−ln P(tags) of each sequence, as [sequences, 1]."""
        self.chain.shift = self.weight.max()
        cdef bint is_narrow = self.chain.shift - self.weight.min() <= _WIDEST_FLOAT32_SPREAD
        dtype = np.float32 if is_narrow else np.float64
        self.factors = self.padded(np.exp(self.weight.astype(np.float64) - self.chain.shift), dtype)
        costs = np.zeros((self.chain.sequences, 1), np.float32)
        self.chain.path, self.chain.costs = <int64_t*>self.keep(tags), <float*>self.keep(costs)
        self.chain.alpha, self.chain.evidence = self.rows_for_steps(dtype), self.rows_for_steps(dtype)
        self.chain.factors = self.keep(self.factors)
        self.run(_float_costs if is_narrow else _double_costs)
        return costs

    def gradients(self, d):
        """Those of the scores and of the weight, given that of what `costs` returned."""
        n, dtype = self.chain.tags, self.factors.dtype
        moves, d_x = self.factors[MOVES:, :n], np.empty_like(self.x)
        sums = np.zeros((self.team, _sum_rows(n), self.chain.stride), dtype)
        self.chain.costs, self.chain.d_x = <float*>self.keep(d), <float*>self.keep(d_x)
        self.chain.sums, self.chain.reverse_moves = self.keep(sums), self.keep(self.padded(moves.T, dtype))
        self.run(_float_gradients if dtype == np.float32 else _double_gradients)
        total = sums.sum(axis=0)[:, :n]
        total[MOVES : MOVES + n] += moves * total[MOVES + n : MOVES + 2 * n]
        return d_x, np.ascontiguousarray(total[: MOVES + n], np.float32)
