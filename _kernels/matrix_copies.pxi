# Copies between views of matrices, which transpose where they must.

cdef void copy_matrix(float* out, Py_ssize_t step, Matrix source) noexcept nogil:
    """Into contiguous rows that are `step` apart."""
    cdef Py_ssize_t i, j, rows = source.rows, columns = source.columns // LANES * LANES
    cdef const float* line
    if source.column_step == 1:
        for i in range(rows):
            line = source.first + i * source.row_step
            for j in range(columns // LANES):
                prefetch(line + 8 * source.row_step + j * LANES)
                (<vector*>(out + i * step))[j] = (<const vector*>line)[j]
    else:
        rows, columns = rows & ~3, source.columns & ~3
        for j in range(columns // 4):
            line = source.first + 4 * j * source.column_step
            for i in range(rows // 4):
                prefetch(line + (8 + (i & 3)) * source.column_step + 4 * (i & ~3))
                transpose_four(out + 4 * (i * step + j), step, line + 4 * i, source.column_step)
    for i in range(0 if columns < source.columns else rows, source.rows):
        for j in range(columns if i < rows else 0, source.columns):
            out[i * step + j] = source.first[i * source.row_step + j * source.column_step]


cdef inline void assign_matrix(Matrix target, Matrix source) noexcept nogil:
    if target.column_step != 1:
        target, source = transposed(target), transposed(source)
    copy_matrix(target.first, target.row_step, source)
