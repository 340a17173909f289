"""Products that skip the zeros of their left side. Each sum is in one order, however the work is split."""

import numpy as np

from libc.stdint cimport uint64_t

cimport common.inlining
from common.calls cimport Call
from common.intrinsics cimport line_start, u32, u64
from common.parallel cimport run_sized
from dense.matrices cimport Product, band_of, matrix_of, transposed
from portable.random_numbers cimport subkey

include "dense/sparse_tiles.pxi"

cdef enum:
    SAMPLES = 256


cdef struct Task:
    Product product
    float* scratch


cdef void multiply_band(Product whole, int index, int count, float* scratch) noexcept nogil:
    cdef Product own = band_of(whole, index, count)
    if 4 * own.out.columns <= min(STRIP, own.out.rows):  # Most of each vector would be padding.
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
    """The share of non-zeros in a sample, which is the same for every matrix of this shape."""
    cdef uint64_t place
    cdef int i, found = 0
    for i in range(SAMPLES):
        place = subkey(0, i)
        found += matrix[(place >> 32) * matrix.shape[0] >> 32, u64(u32(place)) * matrix.shape[1] >> 32] != 0
    return <double>found / SAMPLES
