# Views of matrices whose rows or columns are contiguous.

cdef struct Matrix:
    float* first
    Py_ssize_t rows, columns
    Py_ssize_t row_step, column_step  # one of them is 1


cdef Matrix matrix_of(const float[:, :] view):
    cdef Matrix matrix = Matrix(<float*>&view[0, 0], view.shape[0], view.shape[1], view.strides[0] // 4,
                                view.strides[1] // 4)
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


cdef bint splits_by_rows(const float[:, :] a, const float[:, :] b):
    """Threads share a·b across its longer side.

    A weight's gradient, which has little depth, goes by rows, as its update will: that keeps it in the cache of
    the core that needs it.
    """
    return a.shape[0] >= b.shape[1] or a.shape[0] >= 2 * a.shape[1]
