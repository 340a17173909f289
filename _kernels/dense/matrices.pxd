# Views of matrices whose rows or columns are contiguous.

from common.parallel cimport ceil_divide, share_start


cdef struct Matrix:
    float* first
    Py_ssize_t rows, columns
    Py_ssize_t row_step, column_step  # one of them is 1


cdef inline Matrix matrix_of(const float[:, :] view):
    cdef Matrix matrix = Matrix(<float*>&view[0, 0], view.shape[0], view.shape[1], view.strides[0] // 4,
                                view.strides[1] // 4)
    if (matrix.rows > 1 and matrix.row_step < 1) or (matrix.columns > 1 and matrix.column_step < 1):
        raise ValueError("a product needs contiguous rows or columns")
    # NumPy gives an axis of length 1 any stride.
    if matrix.columns == 1 or (matrix.column_step == 1 and matrix.rows > 1):
        matrix.row_step, matrix.column_step = max(matrix.row_step, matrix.columns), 1
    elif matrix.column_step == 1:
        matrix.row_step = matrix.columns
    else:
        matrix.row_step, matrix.column_step = 1, max(matrix.column_step, matrix.rows)
    return matrix


cdef inline Matrix some_rows(Matrix m, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return Matrix(m.first + first * m.row_step, count, m.columns, m.row_step, m.column_step)


cdef inline Matrix some_columns(Matrix m, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return Matrix(m.first + first * m.column_step, m.rows, count, m.row_step, m.column_step)


cdef inline Matrix transposed(Matrix m) noexcept nogil:
    return Matrix(m.first, m.columns, m.rows, m.column_step, m.row_step)


cdef struct Product:
    Matrix a, b, out


cdef inline Product band_of(Product whole, int index, int count) noexcept nogil:
    """One thread's share, which may be empty. The result is cut across its longer side, at whole vectors.

    A weight's gradient, which has little depth, goes by rows, as its update will: that keeps it in the cache of
    the core that needs it.
    """
    cdef bint by_rows = whole.out.rows >= whole.out.columns or whole.out.rows >= 2 * whole.a.columns
    cdef Py_ssize_t length = whole.out.rows if by_rows else whole.out.columns, unit = 8 if by_rows else 16
    cdef Py_ssize_t first = share_start(ceil_divide(length, unit), index, count) * unit
    cdef Py_ssize_t size = min(share_start(ceil_divide(length, unit), index + 1, count) * unit, length) - first
    if by_rows:
        return Product(some_rows(whole.a, first, size), whole.b, some_rows(whole.out, first, size))
    return Product(whole.a, some_columns(whole.b, first, size), some_columns(whole.out, first, size))
