"""Products that skip the zeros of their left side. Each sum is in one order, however the work is split."""

import numpy as np

cimport common.inlining
from common.calls cimport Call
from common.intrinsics cimport line_start
from common.parallel cimport run_sized
from dense.matrices cimport Product, band_of, matrix_of, transposed

include "dense/sparse_tiles.pxi"

cdef enum:
    LARGE_PRODUCT = 1 << 22  # multiplications, beside which sampling costs nothing


cdef struct Task:
    Product product
    float* scratch


cdef inline bint is_faster_transposed(Product product) noexcept nogil:
    cdef Matrix out = product.out
    if 4 * out.columns <= min(STRIP, out.rows):  # Most of each vector would be padding.
        return True
    if out.rows < 2 * STRIP or out.rows * out.columns * product.a.columns < LARGE_PRODUCT:
        return False
    return density_of(product.b, MOST_LOOKS) + 0.1 < min(density_of(product.a, MOST_LOOKS), 0.55)


cdef void multiply_band(Product whole, int index, int count, float* scratch) noexcept nogil:
    cdef Product own = band_of(whole, index, count)
    if is_faster_transposed(own):
        own = Product(transposed(own.b), transposed(own.a), transposed(own.out))
    multiply_tiles(own.a, own.b, own.out, scratch)


cdef void multiply_part(const void* given, int index, int count) noexcept nogil:
    cdef const Task* task = <const Task*>given
    multiply_band(task.product, index, count, task.scratch + index * tile_scratch_floats())


cdef bint replay_multiply(const Call* call) noexcept nogil:
    multiply_band(Product(call.operands[0], call.operands[1], call.operands[2]), call.index, call.count,
                  <float*>call.scratch)
    return True


OPERATIONS = {"multiply": <size_t>&replay_multiply}
SCRATCH_BYTES = 4 * tile_scratch_floats()


def multiply(const float[:, :] a, const float[:, :] b, float[:, :] out, int threads):
    """out = a·b. None is empty, and each has contiguous rows or columns."""
    cdef float[::1] scratch = np.empty(threads * tile_scratch_floats() + 16, np.float32)
    cdef Task task = Task(Product(matrix_of(a), matrix_of(b), matrix_of(out)), <float*>line_start(&scratch[0]))
    run_sized(multiply_part, &task, threads, a.shape[0] * a.shape[1] * b.shape[1] // 32)


def density(const float[:, :] matrix):
    return density_of(matrix_of(matrix), MOST_LOOKS)
