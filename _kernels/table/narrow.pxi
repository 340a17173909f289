# Loops for the rows that the general ones spend more time on finding than on their arithmetic. They give the same bits.
#
# This file uses rules.pxi.

from libc.stdint cimport int64_t

from common.bags cimport copy_as_sum, prefetch_row, request
from common.parallel cimport ceil_divide, share_start
from portable.optimizer cimport Row, Rule
from table.structs cimport Part, Storage, Task

cdef enum:
    NARROW_ROWS_AHEAD = 48
    SIDE_BY_SIDE = 16


cdef inline void read_singles(const Task* task, int index, int count, Py_ssize_t width) noexcept nogil:
    """Looks up bags of one id, in narrow rows that are read as they are stored."""
    cdef const int64_t* ids = task.bags.ids
    cdef Py_ssize_t i, stride = task.table.layout.stride, stop = share_start(task.bags.id_count, index + 1, count)
    for i in range(share_start(task.bags.id_count, index, count), stop):
        prefetch_row(task.table.rows + ids[min(i + NARROW_ROWS_AHEAD, stop - 1)] * stride, 4 * width, False)
        copy_as_sum(task.values + i * width, <const float*>(task.table.rows + ids[i] * stride), width)


cdef inline void update_single_weights(const Task* task, int index, Rule rule) noexcept nogil:
    """Steps Adagrad's rows of one weight, which miss no steps. Several of them fill a vector, as one wide row would."""
    cdef const Storage* table = &task.table
    cdef Part part = task.parts[index]
    cdef Py_ssize_t block, i, k, a_at = table.layout.a // 4
    cdef float[SIDE_BY_SIDE] w, a, g
    cdef float* rows[SIDE_BY_SIDE]
    cdef float[2] spare = [0, 0]  # stands for the row of a key that still waits
    for block in range(ceil_divide(part.distinct, SIDE_BY_SIDE)):
        for k in range(SIDE_BY_SIDE):
            i = min(block * SIDE_BY_SIDE + k, part.distinct - 1)  # The last row fills its block, with equal results.
            request(table.rows + part.rows[min(i + NARROW_ROWS_AHEAD, part.distinct - 1)] * table.layout.stride, True)
            rows[k] = <float*>(table.rows + part.rows[i] * table.layout.stride) if part.rows[i] >= 0 else &spare[0]
            w[k], a[k], g[k] = rows[k][0], rows[k][a_at], part.sums[i]
        step_row(rule, task.update.step, Row(&w[0], NULL, &a[0], NULL), &g[0], SIDE_BY_SIDE)
        for k in range(SIDE_BY_SIDE):
            rows[k][0], rows[k][a_at] = w[k], a[k]
