"""The loops behind the CPU's layer operations.

Threads take whole rows, samples or bags, so no two write the same value.
"""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from common.bags cimport BagList, add_scaled, assign_scaled, bag_list, bag_start, weight_at
from common.calls cimport Call
from common.intrinsics cimport const_lanes, f32, flush_denormals, lanes, larger, set_float_mode
from common.parallel cimport run_sized, share_start, team_for
from dense.elementwise cimport (
    BRELU, LINEAR, RELU, SIGMOID, SOFTMAX, STANH, TANH, _add, _apply, _apply_slope, _copy, _exp_minus, _total,
)
from dense.matrices cimport Matrix
from portable.random_numbers cimport random_unit, subkey


def start_flushing_denormals():
    return flush_denormals()


def restore_float_mode(uint64_t mode):
    set_float_mode(mode)


def copy_columns(float[:, ::1] whole, parts, bint into_whole, int threads):
    """Copies between `whole` and the matrices that lie side by side in it."""
    cdef Py_ssize_t rows = whole.shape[0], count = len(parts), block, row, part, column, width
    if rows == 0:
        return
    cdef size_t[::1] addresses = np.empty(count, np.uintp)
    cdef int64_t[::1] widths = np.empty(count, np.int64)
    cdef const float[:, ::1] matrix
    for part in range(count):
        matrix = parts[part]
        addresses[part], widths[part] = <size_t>&matrix[0, 0], matrix.shape[1]
    cdef int team = team_for(rows * whole.shape[1], threads)
    # A few rows at a time, so that both sides are visited in runs.
    for block in prange((rows + 15) // 16, nogil=True, schedule="static", num_threads=team):
        column = 0
        for part in range(count):
            width = widths[part]
            for row in range(16 * block, min(rows, 16 * block + 16)):
                if into_whole:
                    _copy(&whole[row, column], <float*>addresses[part] + row * width, width)
                else:
                    _copy(<float*>addresses[part] + row * width, &whole[row, column], width)
            column = column + width


cdef void _drop(lanes out, const_lanes x, Py_ssize_t count, float rate, uint64_t key) noexcept nogil:
    cdef Py_ssize_t i
    cdef float value
    for i in range(count):
        value = x[i]
        out[i] = value if random_unit(key, <uint32_t>i) >= rate else f32(0)


def dropout(
    const float[:, ::1] values, const int64_t[::1] starts, float rate, uint64_t key, uint64_t first_sample,
    int threads,
):
    """Sample s has rows starts[s] to starts[s + 1], and its mask depends on (key, first_sample + s) alone."""
    cdef Py_ssize_t width = values.shape[1], sample, row
    result = np.empty((values.shape[0], width), np.float32)
    cdef float[:, ::1] out = result
    cdef int team = team_for(values.shape[0] * width, threads)
    for sample in prange(starts.shape[0] - 1, nogil=True, schedule="static", num_threads=team):
        row = starts[sample]
        if starts[sample + 1] > row:
            _drop(
                &out[row, 0], &values[row, 0], (starts[sample + 1] - row) * width, rate,
                subkey(key, first_sample + sample),
            )
    return result


def sum_bags_backward(const float[:, ::1] d, given, Py_ssize_t rows):
    """One thread, because bags may share a row."""
    cdef Py_ssize_t width = d.shape[1], bag, p
    cdef BagList bags = bag_list(given)
    result = np.zeros((rows, width), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        for bag in range(bags.bag_count):
            for p in range(bag_start(&bags, bag), bag_start(&bags, bag + 1)):
                add_scaled(&out[bags.ids[p], 0], &d[bag, 0], weight_at(bags.weights, p), width)
    return result


cdef inline void _keep_larger(
    lanes top, int32_t* winners, const_lanes x, int32_t row, bint first, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t j
    cdef bint wins
    for j in range(width):
        wins = first | (x[j] > top[j]) | (x[j] != x[j])
        winners[j] = row if wins else winners[j]
        top[j] = x[j] if wins else top[j]


def sequence_max(const float[:, ::1] values, const int64_t[::1] starts, int threads):
    cdef Py_ssize_t width = values.shape[1], sequence, row
    maxima = np.zeros((starts.shape[0] - 1, width), np.float32)
    winning_rows = np.full(maxima.shape, -1, np.int32)
    cdef float[:, ::1] top = maxima
    cdef int32_t[:, ::1] winners = winning_rows
    cdef int team = team_for(values.shape[0] * width, threads)
    for sequence in prange(top.shape[0], nogil=True, schedule="static", num_threads=team):
        for row in range(starts[sequence], starts[sequence + 1]):
            _keep_larger(
                &top[sequence, 0], &winners[sequence, 0], &values[row, 0], <int32_t>row,
                row == starts[sequence], width,
            )
    return maxima, winning_rows


cdef void _fill(lanes out, Py_ssize_t count, uint64_t key) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = random_unit(key, <uint32_t>i)


def uniform(Py_ssize_t rows, Py_ssize_t width, uint64_t key, uint64_t first_sample):
    """Values on (0, 1). Those of row r depend on (key, first_sample + r) alone."""
    cdef Py_ssize_t row
    result = np.empty((rows, width), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        for row in range(rows):
            _fill(&out[row, 0], width, subkey(key, first_sample + row))
    return result


# The second-order term of a factorization machine.

cdef enum:
    COLUMNS = 16


cdef inline void _meet(lanes products, lanes sums, const_lanes vector, Py_ssize_t width) noexcept nogil:
    """Each vector meets the sum of those before it. Unlike (Σv)² − Σv², this cancels nothing."""
    cdef Py_ssize_t j
    for j in range(width):
        products[j] += vector[j] * sums[j]
        sums[j] += vector[j]


cdef inline float _add_pairs(float total, lanes out, const_lanes vectors, Py_ssize_t count, Py_ssize_t width,
                             Py_ssize_t columns) noexcept nogil:
    """Of up to COLUMNS of the vectors' columns, whose running sums stay in registers."""
    cdef float products[COLUMNS]
    cdef float sums[COLUMNS]
    cdef Py_ssize_t i
    for i in range(columns):
        products[i] = sums[i] = 0
    for i in range(count):
        _meet(products, sums, vectors + i * width, columns)
    _copy(out, sums, columns)
    for i in range(columns):
        total += products[i]
    return total


cdef float _pair_sum(lanes sums, const_lanes vectors, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """Also writes the sum of the vectors."""
    cdef Py_ssize_t j = 0
    cdef float total = 0
    while j + COLUMNS <= width:
        total = _add_pairs(total, sums + j, vectors + j, count, width, COLUMNS)
        j += COLUMNS
    return _add_pairs(total, sums + j, vectors + j, count, width, width - j) if j < width else total


def pair_products(const float[:, ::1] vectors, const int64_t[::1] starts, int threads):
    cdef Py_ssize_t count = starts.shape[0] - 1, width = vectors.shape[1], group
    result, vector_sums = np.zeros((count, 1), np.float32), np.zeros((count, width), np.float32)
    cdef float[:, ::1] out = result, sums = vector_sums
    cdef const float* first = &vectors[0, 0] if vectors.shape[0] else NULL
    cdef int team = team_for(vectors.shape[0] * width, threads)
    for group in prange(count, nogil=True, schedule="static", num_threads=team):
        out[group, 0] = _pair_sum(&sums[group, 0], first + starts[group] * width, starts[group + 1] - starts[group], width)
    return result, vector_sums


cdef inline void _others(
    lanes out, const_lanes sums, const_lanes vector, float scale, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = scale * (sums[j] - vector[j])


cdef void _pair_slopes(lanes out, const_lanes sums, const_lanes vectors, float scale, Py_ssize_t count,
                       Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t row, j = 0
    while j + COLUMNS <= width:
        for row in range(count):
            _others(out + row * width + j, sums + j, vectors + row * width + j, scale, COLUMNS)
        j += COLUMNS
    for row in range(count if j < width else 0):
        _others(out + row * width + j, sums + j, vectors + row * width + j, scale, width - j)


def pair_products_backward(
    const float[:, ::1] d, const float[:, ::1] vectors, const float[:, ::1] sums, const int64_t[::1] starts,
    int threads,
):
    cdef Py_ssize_t width = vectors.shape[1], group, row
    result = np.empty((vectors.shape[0], width), np.float32)
    cdef float[:, ::1] out = result
    cdef int team = team_for(vectors.shape[0] * width, threads)
    for group in prange(d.shape[0], nogil=True, schedule="static", num_threads=team):
        row = starts[group]
        if starts[group + 1] > row:
            _pair_slopes(&out[row, 0], &sums[group, 0], &vectors[row, 0], d[group, 0], starts[group + 1] - row, width)
    return result


# Products of each sample's own matrix, whose `steps` vectors of `width` values lie side by side in its row.

cdef enum:
    DOTS, BLEND, OUTER

SAMPLE_PRODUCTS = {"dots": DOTS, "blend": BLEND, "outer": OUTER}


cdef inline float _dot(const_lanes a, const_lanes b, Py_ssize_t width) noexcept nogil:
    """Eight running sums vectorise, and still round alike on every processor."""
    cdef float sums[8]
    cdef Py_ssize_t j, k
    for k in range(8):
        sums[k] = 0
    for j in range(width // 8):
        for k in range(8):
            sums[k] += a[8 * j + k] * b[8 * j + k]
    if width % 8:
        for k in range(8):  # A fixed count leaves the sums in a register.
            if k < width % 8:
                sums[k] += a[width - width % 8 + k] * b[width - width % 8 + k]
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))


cdef void _multiply_samples(int form, const Matrix* operands, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """The operands are contiguous: the two factors, then the result."""
    cdef Py_ssize_t row, step, steps = operands[2 if form == DOTS else 0].columns
    cdef Py_ssize_t width = operands[2 if form == BLEND else 1].columns
    cdef float* a
    cdef float* b
    cdef float* out
    for row in range(first, stop):
        a, b = operands[0].first + row * operands[0].columns, operands[1].first + row * operands[1].columns
        out = operands[2].first + row * operands[2].columns
        if form == BLEND:
            memset(out, 0, 4 * width)
        for step in range(steps):
            if form == DOTS:
                out[step] = _dot(a + step * width, b, width)
            elif form == BLEND:
                add_scaled(out, b + step * width, a[step], width)
            else:
                assign_scaled(out + step * width, b, a[step], width)


def sample_product(int form, const float[:, ::1] a, const float[:, ::1] b, float[:, ::1] out, int threads):
    cdef Py_ssize_t rows = out.shape[0], part
    if not rows:
        return
    cdef Matrix operands[3]
    operands[0] = Matrix(<float*>&a[0, 0], rows, a.shape[1], a.shape[1], 1)
    operands[1] = Matrix(<float*>&b[0, 0], rows, b.shape[1], b.shape[1], 1)
    operands[2] = Matrix(&out[0, 0], rows, out.shape[1], out.shape[1], 1)
    cdef int team = team_for(rows * max(a.shape[1], b.shape[1], out.shape[1]), threads)
    for part in prange(team, nogil=True, schedule="static", num_threads=team):
        _multiply_samples(form, operands, share_start(rows, part, team), share_start(rows, part + 1, team))


# A layer's bias and activation, forwards and backwards.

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


cpdef int groups_for(Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    cdef int groups = 1
    while groups < min(team_for(rows * width, MOST_GROUPS), rows // 2):
        groups *= 2
    return groups


def activate_backward(float[:, ::1] d, const float[:, ::1] outputs, int activation, bint summed, int threads):
    """Takes `d` back through the activation, in place. With `summed`, returns its column sums."""
    cdef Activating task = Activating(NULL, NULL, NULL, d.shape[0], d.shape[1], activation,
                                      groups_for(d.shape[0], d.shape[1]))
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


# The same loops as operations for the executor. Their matrices are contiguous.

cdef bint replay_activate(const Call* call) noexcept nogil:
    """The operands are the values, and the bias if there is one."""
    cdef Matrix values = call.operands[0], bias = call.operands[1]
    cdef Activating task = Activating(values.first, NULL, bias.first, values.rows, values.columns, call.number, 0)
    _activate_part(&task, 0, 1)
    return True


cdef bint replay_slope(const Call* call) noexcept nogil:
    cdef Matrix d = call.operands[0]
    _activate_group_backward(Activating(d.first, call.operands[1].first, NULL, d.rows, d.columns, call.number, 1), 0)
    return True


cdef bint replay_column_sums(const Call* call) noexcept nogil:
    """The second operand has a row for each group, and the first of them gets the result."""
    cdef Matrix d = call.operands[0], sums = call.operands[1]
    cdef Activating task = Activating(d.first, d.first, sums.first, d.rows, d.columns, LINEAR, sums.rows)
    cdef int group
    memset(sums.first, 0, 4 * sums.rows * sums.columns)
    _activate_backward_part(&task, 0, 1)
    for group in range(1, task.groups):
        _add(sums.first, sums.first + group * sums.columns, d.columns)
    return True


cdef bint replay_dropout(const Call* call) noexcept nogil:
    """The operands are the values, the step's key and the result."""
    cdef Matrix values = call.operands[0]
    cdef uint64_t key = (<const uint64_t*>call.operands[1].first)[0]
    cdef Py_ssize_t row, width = values.columns
    # A batch's negatives can have several rows for each of its samples.
    cdef Py_ssize_t first = call.first_sample * values.rows // (call.stop_sample - call.first_sample)
    for row in range(values.rows):
        _drop(call.operands[2].first + row * width, values.first + row * width, width, <float>call.value,
              subkey(key, first + row))
    return True


cdef bint replay_pair_products(const Call* call) noexcept nogil:
    """The operands are the vectors, the sums of their products and their sums."""
    cdef Matrix vectors = call.operands[0], sums = call.operands[2]
    cdef Py_ssize_t group, width = sums.columns, count = vectors.rows // sums.rows
    for group in range(sums.rows):
        call.operands[1].first[group] = _pair_sum(sums.first + group * width, vectors.first + group * count * width,
                                                  count, width)
    return True


cdef bint replay_pair_products_backward(const Call* call) noexcept nogil:
    """The operands are the gradient of the products, the vectors, their sums and the result."""
    cdef Matrix vectors = call.operands[1], sums = call.operands[2]
    cdef Py_ssize_t group, width = sums.columns, count = vectors.rows // sums.rows
    for group in range(sums.rows):
        _pair_slopes(call.operands[3].first + group * count * width, sums.first + group * width,
                     vectors.first + group * count * width, call.operands[0].first[group], count, width)
    return True


cdef bint replay_sample_product(const Call* call) noexcept nogil:
    _multiply_samples(call.number, &call.operands[0], 0, call.operands[2].rows)
    return True


OPERATIONS = {
    "sample_product": <size_t>&replay_sample_product,
    "activate": <size_t>&replay_activate, "slope": <size_t>&replay_slope,
    "column_sums": <size_t>&replay_column_sums, "dropout": <size_t>&replay_dropout,
    "pair_products": <size_t>&replay_pair_products, "pair_products_backward": <size_t>&replay_pair_products_backward,
}
