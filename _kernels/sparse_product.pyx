"""Products whose left side has many zeros, split over threads."""

import numpy as np

from libc.stdint cimport uint64_t

cimport common.inlining
from common.intrinsics cimport line_start, u32, u64
from common.parallel cimport run_parts
from dense.matrices cimport Product, band_of, matrix_of
from portable.random_numbers cimport subkey

include "dense/sparse_tiles.pxi"

cdef enum:
    SAMPLES = 256


cdef struct Task:
    Product product
    float* scratch


cdef void multiply_part(const void* given, int index, int count) noexcept nogil:
    cdef const Task* task = <const Task*>given
    cdef Product own = band_of(task.product, index, count)
    multiply_tiles(own.a, own.b, own.out, task.scratch + index * tile_scratch_floats())


def multiply(const float[:, :] a, const float[:, :] b, float[:, :] out, int threads):
    """out = a·b. None is empty, and each has contiguous rows or columns."""
    cdef float[::1] scratch = np.empty(threads * tile_scratch_floats() + 16, np.float32)
    cdef Task task = Task(Product(matrix_of(a), matrix_of(b), matrix_of(out)), <float*>line_start(&scratch[0]))
    run_parts(multiply_part, &task, threads)


def density(const float[:, :] matrix):
    """The share of non-zeros in a sample, which is the same for every matrix of this shape."""
    cdef uint64_t place
    cdef int i, found = 0
    for i in range(SAMPLES):
        place = subkey(0, i)
        found += matrix[(place >> 32) * matrix.shape[0] >> 32, u64(u32(place)) * matrix.shape[1] >> 32] != 0
    return <double>found / SAMPLES
