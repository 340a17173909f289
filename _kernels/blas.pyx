"""Large matrix products, split over our own threads so that no second pool spins beside them."""

import numpy as np

from common.parallel cimport run_parts
from dense.matrices cimport Matrix, Product, band_of, matrix_of

include "dense/sgemm.pxi"


cdef inline (char, Py_ssize_t) as_blas_sees(Matrix matrix) noexcept nogil:
    return (c'N', matrix.row_step) if matrix.column_step == 1 else (c'T', matrix.column_step)


cdef void multiply_band(const void* given, int index, int count) noexcept nogil:
    cdef Product task = band_of((<const Product*>given)[0], index, count)
    if not task.out.rows * task.out.columns:
        return
    a_form, a_step = as_blas_sees(task.a)
    b_form, b_step = as_blas_sees(task.b)
    multiply(a_form, task.a.first, a_step, b_form, task.b.first, b_step, 0, task.out.first, task.out.row_step,
             task.out.rows, task.out.columns, task.a.columns)


def product(const float[:, :] a, const float[:, :] b, int threads):
    """a·b. Neither is empty, and each has contiguous rows or columns. BLAS must be pinned to one thread."""
    result = np.empty((a.shape[0], b.shape[1]), np.float32)
    cdef Product task = Product(matrix_of(a), matrix_of(b), matrix_of(result))
    run_parts(multiply_band, &task, threads)
    return result
