# Products that skip the zeros of their left side, as ReLU's outputs, their gradients and pixels have many.
#
# Each non-zero adds a row of the right side to sums in registers. That is one load for each multiplication, which
# only the first cache can feed, so the right side passes through it in small panels.

from libc.stdint cimport uint64_t
from libc.string cimport memset

from common.intrinsics cimport prefetch, prefetch_to_second_cache, trailing_zeros, u32, u64
from common.parallel cimport ceil_divide, share_start
from dense.matrices cimport Matrix, some_columns, some_rows, transposed
from dense.vectors cimport LANES, SQUARE, ZEROS, multiply_add, nonzero_bits, running_sum, transpose_square, vector
from portable.random_numbers cimport subkey

cdef extern from *:
    enum: STRIP "(2 * LANES)"  # panels are cut at multiples of this many columns
    enum: MOST_STRIPS "(LANES > 8 ? 3 : 6)"  # of a panel: a row's sums fit in registers, and the panel in 24 KiB
    enum: DENSE_STRIPS "(LANES > 8 ? 2 : 1)"  # the sums of DENSE_ROWS rows of this many fit in the registers

cdef enum:
    DEPTH = 64  # the rows of a panel, each with a bit in a mask
    TILE_ROWS = 256
    TILE_PANELS = 3
    DENSE_ROWS = 6
    LOOKS = 64  # at a block's values, to judge its share of zeros
    MOST_LOOKS = 256  # at a whole matrix


cdef void copy_matrix(float* out, Py_ssize_t step, Matrix source) noexcept nogil:
    """Copies into contiguous rows that are `step` apart, and transposes if it must."""
    cdef Py_ssize_t i, j, row, rows = source.rows, columns = source.columns // LANES * LANES
    cdef const float* line
    if source.column_step == 1:
        for i in range(rows):
            line = source.first + i * source.row_step
            for j in range(columns // LANES):
                prefetch(line + 8 * source.row_step + j * LANES)
                (<vector*>(out + i * step))[j] = (<const vector*>line)[j]
    elif min(rows, source.columns) >= SQUARE:  # The last squares overlap those before them.
        for j in range(ceil_divide(source.columns, SQUARE)):
            columns = min(j * SQUARE, source.columns - SQUARE)
            line = source.first + columns * source.column_step
            for i in range(ceil_divide(rows, SQUARE)):
                row = min(i * SQUARE, rows - SQUARE)
                transpose_square(out + row * step + columns, step, line + row, source.column_step)
        return
    else:
        columns = 0
    for i in range(rows if columns < source.columns else 0):
        for j in range(columns, source.columns):
            out[i * step + j] = source.first[i * source.row_step + j * source.column_step]


cdef inline void assign_matrix(Matrix target, Matrix source) noexcept nogil:
    if target.column_step != 1:
        target, source = transposed(target), transposed(source)
    copy_matrix(target.first, target.row_step, source)


cdef struct Block:
    # Up to DEPTH columns of a tile's rows of `a`.
    Matrix values
    uint64_t* masks  # of each row's non-zeros, or NULL if too few are zeros for skipping them to pay
    Matrix coming  # the next panel where it lies, which is requested meanwhile


cdef inline Py_ssize_t tile_scratch_floats() noexcept nogil:
    return TILE_ROWS * (DEPTH + 2) + (DEPTH + TILE_PANELS * TILE_ROWS) * MOST_STRIPS * STRIP


cdef double density_of(Matrix matrix, int looks) noexcept nogil:
    """The share of non-zeros in a sample, which is the same for every matrix of this shape."""
    cdef Py_ssize_t places[MOST_LOOKS]
    cdef uint64_t place
    cdef int i, found = 0
    for i in range(looks):
        place = subkey(0, i)
        places[i] = (((place >> 32) * matrix.rows >> 32) * matrix.row_step
                     + (u64(u32(place)) * matrix.columns >> 32) * matrix.column_step)
    for i in range(looks):  # Many are in other cores' caches, and so short a loop waits for them all at once.
        prefetch(matrix.first + places[i])
    for i in range(looks):
        found += matrix.first[places[i]] != 0
    return <double>found / looks


cdef Block block_of(Matrix a, Py_ssize_t strips, float* scratch) noexcept nogil:
    """A copy pays only if its zeros are skipped, or if it is read several times."""
    cdef Block block = Block(Matrix(scratch, a.rows, a.columns, DEPTH, 1), <uint64_t*>(scratch + TILE_ROWS * DEPTH), a)
    cdef Py_ssize_t i, j
    cdef uint64_t mask
    if density_of(a, LOOKS) > (0.3 if strips == 1 else 0.5 if strips == 2 else 0.6):
        block.masks = NULL
        if strips <= MOST_STRIPS:
            block.values = a
            return block
    copy_matrix(scratch, DEPTH, a)
    for i in range(a.rows if block.masks else 0):
        mask = 0
        for j in range(DEPTH // LANES):
            mask |= nonzero_bits((<vector*>(scratch + i * DEPTH))[j]) << (j * LANES)
        block.masks[i] = mask & (~0ULL >> (DEPTH - a.columns))
    return block


cdef inline bint is_finite(const vector* values, Py_ssize_t count) noexcept nogil:
    cdef uint64_t others = 0
    cdef Py_ssize_t i
    for i in range(count):
        others |= nonzero_bits(multiply_add(ZEROS, values[i], 0))
    return not others


cdef inline void request_rows(Matrix coming, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(first, min(first + count, coming.rows)):
        for j in range(0, coming.columns, 16):
            prefetch_to_second_cache(coming.first + i * coming.row_step + j)


cdef inline void add_products(Block block, const vector* panel, const vector* earlier, float* out,
                              Py_ssize_t out_step, int strips) noexcept nogil:
    """out = earlier + block·panel. `earlier` may be NULL."""
    cdef running_sum left[6]
    cdef running_sum right[6]
    cdef Py_ssize_t i, j, k
    cdef uint64_t mask
    cdef float factor
    cdef const vector* row
    for i in range(block.values.rows):
        for j in range(strips):
            left[j] = right[j] = ZEROS
        if earlier:
            for j in range(strips):
                left[j], right[j] = earlier[2 * (i * strips + j)], earlier[2 * (i * strips + j) + 1]
        request_rows(block.coming, i, 1)
        mask = block.masks[i]
        while mask:
            k = trailing_zeros(mask)
            mask &= mask - 1
            row, factor = panel + 2 * k * strips, block.values.first[i * DEPTH + k]
            for j in range(strips):
                left[j] = multiply_add(left[j], row[2 * j], factor)
                right[j] = multiply_add(right[j], row[2 * j + 1], factor)
        for j in range(strips):
            (<vector*>(out + i * out_step))[2 * j], (<vector*>(out + i * out_step))[2 * j + 1] = left[j], right[j]


cdef inline void add_dense_rows(Matrix a, const vector* panel, const vector* earlier, float* out, Py_ssize_t out_step,
                                Py_ssize_t panel_step, int height, int vectors) noexcept nogil:
    """Some rows and vectors of `add_products`. It adds the zeros too, and loads the panel once for all the rows."""
    cdef running_sum sums[DENSE_ROWS][4]
    cdef Py_ssize_t i, j, k
    for i in range(height):
        for j in range(vectors):
            sums[i][j] = (<const vector*>(<const float*>earlier + i * panel_step))[j] if earlier else ZEROS
    for k in range(a.columns):
        for i in range(height):
            for j in range(vectors):
                sums[i][j] = multiply_add(sums[i][j], (<const vector*>(<const float*>panel + k * panel_step))[j],
                                          a.first[i * a.row_step + k * a.column_step])
    for i in range(height):
        for j in range(vectors):
            (<vector*>(out + i * out_step))[j] = sums[i][j]


cdef inline void add_dense_band(Matrix a, const vector* panel, const vector* earlier, float* out, Py_ssize_t out_step,
                                Py_ssize_t strips, int height) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + DENSE_STRIPS <= strips:
        add_dense_rows(a, panel + 2 * j, earlier + 2 * j if earlier else NULL, out + j * STRIP, out_step,
                       strips * STRIP, height, 2 * DENSE_STRIPS)
        j += DENSE_STRIPS
    if j < strips:
        add_dense_rows(a, panel + 2 * j, earlier + 2 * j if earlier else NULL, out + j * STRIP, out_step,
                       strips * STRIP, height, 2)


cdef void add_dense_panel(Block block, const vector* panel, const vector* earlier, float* out, Py_ssize_t out_step,
                          Py_ssize_t strips) noexcept nogil:
    cdef Matrix a = block.values
    cdef int height
    while a.rows:
        height = DENSE_ROWS if a.rows >= DENSE_ROWS else 2 if a.rows >= 2 else 1
        request_rows(block.coming, block.values.rows - a.rows, height)
        if height == DENSE_ROWS:
            add_dense_band(a, panel, earlier, out, out_step, strips, DENSE_ROWS)
        elif height == 2:
            add_dense_band(a, panel, earlier, out, out_step, strips, 2)
        else:
            add_dense_band(a, panel, earlier, out, out_step, strips, 1)
        a, out = some_rows(a, height, a.rows - height), out + height * out_step
        earlier = earlier + 2 * height * strips if earlier else NULL


cdef void add_panel(Block block, const vector* panel, const vector* earlier, float* out, Py_ssize_t out_step,
                    int strips) noexcept nogil:
    # Zero times what is not finite is NaN, so it cannot be skipped.
    if not block.masks or not is_finite(panel, 2 * strips * block.values.columns):
        add_dense_panel(block, panel, earlier, out, out_step, strips)
        return
    # Only a constant width keeps the sums in registers.
    if strips == 1:
        add_products(block, panel, earlier, out, out_step, 1)
    elif strips == 2:
        add_products(block, panel, earlier, out, out_step, 2)
    elif strips == 3:
        add_products(block, panel, earlier, out, out_step, 3)
    elif strips == 4:
        add_products(block, panel, earlier, out, out_step, 4)
    elif strips == 5:
        add_products(block, panel, earlier, out, out_step, 5)
    else:
        add_products(block, panel, earlier, out, out_step, 6)


cdef void multiply_tile(Matrix a, Matrix b, Matrix out, float* scratch) noexcept nogil:
    cdef Block block
    cdef float* panel = scratch + TILE_ROWS * (DEPTH + 2)
    cdef Py_ssize_t strips = ceil_divide(b.columns, STRIP), panels = ceil_divide(strips, MOST_STRIPS)
    cdef Py_ssize_t number, index, first, depth, column, width
    cdef float* sums
    cdef bint last, in_place
    cdef Matrix target
    for number in range(ceil_divide(a.columns, DEPTH)):
        first = number * DEPTH
        depth, last = min(DEPTH, a.columns - first), first + DEPTH >= a.columns
        block = block_of(some_columns(a, first, depth), strips, scratch)
        for index in range(panels):
            column = share_start(strips, index, panels) * STRIP
            width = share_start(strips, index + 1, panels) * STRIP - column
            target = some_columns(out, column, min(width, out.columns - column))
            if target.columns < width:
                memset(panel, 0, 4 * depth * width)
            copy_matrix(panel, width, some_rows(some_columns(b, column, target.columns), first, depth))
            block.coming = some_rows(some_columns(b, column, target.columns), first + depth,
                                     min(DEPTH, a.columns - first - depth) if b.column_step == 1 else 0)
            sums = panel + DEPTH * MOST_STRIPS * STRIP + column * a.rows
            in_place = last and target.column_step == 1 and target.columns == width
            add_panel(block, <vector*>panel, <vector*>sums if number else NULL, target.first if in_place else sums,
                      target.row_step if in_place else width, width // STRIP)
            if last and not in_place:
                assign_matrix(target, Matrix(sums, a.rows, target.columns, width, 1))


cdef inline void multiply_row(Matrix a, Matrix b, Matrix out, int vectors) noexcept nogil:
    """One row reads `b` once, so it reads it in place. The last columns overlap those before them."""
    cdef Py_ssize_t i, column
    for i in range(ceil_divide(b.columns, vectors * LANES)):
        column = min(i * vectors * LANES, b.columns - vectors * LANES)
        add_dense_rows(a, <const vector*>(b.first + column), NULL, out.first + column, 0, b.row_step, 1, vectors)


cdef void multiply_tiles(Matrix a, Matrix b, Matrix out, float* scratch) noexcept nogil:
    """out = a·b, on one thread. `scratch` starts on a cache line."""
    if a.rows == 1 and b.column_step == 1 and out.column_step == 1 and b.columns >= LANES:
        if b.columns >= 4 * LANES:
            multiply_row(a, b, out, 4)
        else:
            multiply_row(a, b, out, 1)
        return
    cdef Py_ssize_t i, j, strips = ceil_divide(out.columns, STRIP), row, height, column, width
    cdef Py_ssize_t down = ceil_divide(out.rows, TILE_ROWS), across = ceil_divide(strips, TILE_PANELS * MOST_STRIPS)
    for i in range(down):
        row = share_start(out.rows, i, down)
        height = share_start(out.rows, i + 1, down) - row
        for j in range(across):
            column = share_start(strips, j, across) * STRIP
            width = min(share_start(strips, j + 1, across) * STRIP, out.columns) - column
            multiply_tile(some_rows(a, row, height), some_columns(b, column, width),
                          some_columns(some_rows(out, row, height), column, width), scratch)
