# Products that skip the zeros of their left side, as ReLU's outputs, their gradients and pixels have many.
#
# Each non-zero adds a row of the right side to sums in registers. That is one load for each multiplication, which
# only the first cache can feed, so the right side passes through it in small panels.

from libc.stdint cimport uint64_t
from libc.string cimport memset

from common.intrinsics cimport count_ones, prefetch, trailing_zeros
from common.parallel cimport ceil_divide, share_start
from dense.matrices cimport Matrix, some_columns, some_rows, transposed
from dense.vectors cimport LANES, ZEROS, multiply_add, nonzero_bits, running_sum, transpose_four, vector

cdef extern from *:
    enum: STRIP "(2 * LANES)"  # panels are cut at multiples of this many columns
    enum: MOST_STRIPS "(LANES > 8 ? 3 : 6)"  # of a panel: a row's sums fit in registers, and the panel in 24 KiB

cdef enum:
    DEPTH = 64  # the rows of a panel, each with a bit in a mask
    TILE_ROWS = 256
    TILE_PANELS = 3
    DENSE_ROWS = 6  # with two vectors each, their sums fit in the registers


cdef void copy_matrix(float* out, Py_ssize_t step, Matrix source) noexcept nogil:
    """Copies into contiguous rows that are `step` apart, and transposes if it must."""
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


cdef struct Block:
    # DEPTH columns of a tile's rows of `a`.
    float* values
    uint64_t* masks  # of each row's non-zeros
    Py_ssize_t rows, depth
    bint is_dense  # too few are zeros for skipping them to pay


cdef inline Py_ssize_t tile_scratch_floats() noexcept nogil:
    return TILE_ROWS * (DEPTH + 2) + (DEPTH + TILE_PANELS * TILE_ROWS) * MOST_STRIPS * STRIP


cdef void pack_block(Block* block, Matrix a) noexcept nogil:
    cdef Py_ssize_t i, j, nonzeros = 0
    cdef uint64_t mask
    copy_matrix(block.values, DEPTH, a)
    for i in range(block.rows):
        mask = 0
        for j in range(DEPTH // LANES):
            mask |= nonzero_bits((<vector*>(block.values + i * DEPTH))[j]) << (j * LANES)
        block.masks[i] = mask & (~0ULL >> (DEPTH - a.columns))
        nonzeros += count_ones(block.masks[i])
    block.depth, block.is_dense = a.columns, 2 * nonzeros > block.rows * a.columns


cdef inline bint is_finite(const vector* values, Py_ssize_t count) noexcept nogil:
    cdef uint64_t others = 0
    cdef Py_ssize_t i
    for i in range(count):
        others |= nonzero_bits(multiply_add(ZEROS, values[i], 0))
    return not others


cdef inline void add_products(Block block, const vector* panel, const vector* earlier, float* out,
                              Py_ssize_t out_step, int strips) noexcept nogil:
    """out = earlier + block·panel. `earlier` may be NULL."""
    cdef running_sum left[6]
    cdef running_sum right[6]
    cdef Py_ssize_t i, j, k
    cdef uint64_t mask
    cdef float factor
    cdef const vector* row
    for i in range(block.rows):
        for j in range(strips):
            left[j] = right[j] = ZEROS
        if earlier:
            for j in range(strips):
                left[j], right[j] = earlier[2 * (i * strips + j)], earlier[2 * (i * strips + j) + 1]
        mask = block.masks[i]
        while mask:
            k = trailing_zeros(mask)
            mask &= mask - 1
            row, factor = panel + 2 * k * strips, block.values[i * DEPTH + k]
            for j in range(strips):
                left[j] = multiply_add(left[j], row[2 * j], factor)
                right[j] = multiply_add(right[j], row[2 * j + 1], factor)
        for j in range(strips):
            (<vector*>(out + i * out_step))[2 * j], (<vector*>(out + i * out_step))[2 * j + 1] = left[j], right[j]


cdef void add_dense_rows(const float* values, Py_ssize_t depth, const vector* panel, const vector* earlier, float* out,
                         Py_ssize_t out_step, Py_ssize_t strips) noexcept nogil:
    """One strip of `add_products` for DENSE_ROWS rows. It adds the zeros too, and loads the panel once for all."""
    cdef running_sum left[DENSE_ROWS]
    cdef running_sum right[DENSE_ROWS]
    cdef Py_ssize_t i, k
    for i in range(DENSE_ROWS):
        left[i] = right[i] = ZEROS
    if earlier:
        for i in range(DENSE_ROWS):
            left[i], right[i] = earlier[2 * i * strips], earlier[2 * i * strips + 1]
    for k in range(depth):
        for i in range(DENSE_ROWS):
            left[i] = multiply_add(left[i], panel[2 * k * strips], values[i * DEPTH + k])
            right[i] = multiply_add(right[i], panel[2 * k * strips + 1], values[i * DEPTH + k])
    for i in range(DENSE_ROWS):
        (<vector*>(out + i * out_step))[0], (<vector*>(out + i * out_step))[1] = left[i], right[i]


cdef void add_panel(Block block, const vector* panel, const vector* earlier, float* out, Py_ssize_t out_step,
                    int strips) noexcept nogil:
    cdef Py_ssize_t j
    while block.is_dense and block.rows >= DENSE_ROWS:
        for j in range(strips):
            add_dense_rows(block.values, block.depth, panel + 2 * j, earlier + 2 * j if earlier else NULL,
                           out + j * STRIP, out_step, strips)
        block.values, block.masks = block.values + DENSE_ROWS * DEPTH, block.masks + DENSE_ROWS
        block.rows, out = block.rows - DENSE_ROWS, out + DENSE_ROWS * out_step
        earlier = earlier + 2 * DENSE_ROWS * strips if earlier else NULL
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
    cdef Block block = Block(scratch, <uint64_t*>(scratch + TILE_ROWS * DEPTH), a.rows, 0, False)
    cdef float* panel = scratch + TILE_ROWS * (DEPTH + 2)
    cdef Py_ssize_t strips = ceil_divide(b.columns, STRIP), panels = ceil_divide(strips, MOST_STRIPS)
    cdef Py_ssize_t number, index, first, depth, column, width, row
    cdef float* sums
    cdef bint last, in_place
    cdef Matrix target
    for number in range(ceil_divide(a.columns, DEPTH)):
        first = number * DEPTH
        depth, last = min(DEPTH, a.columns - first), first + DEPTH >= a.columns
        pack_block(&block, some_columns(a, first, depth))
        for index in range(panels):
            column = share_start(strips, index, panels) * STRIP
            width = share_start(strips, index + 1, panels) * STRIP - column
            target = some_columns(out, column, min(width, out.columns - column))
            if target.columns < width:
                memset(panel, 0, 4 * depth * width)
            copy_matrix(panel, width, some_rows(some_columns(b, column, target.columns), first, depth))
            if not is_finite(<vector*>panel, depth * width // LANES):  # Zero times it is NaN, so none is skipped.
                for row in range(block.rows):
                    block.masks[row] = ~0ULL >> (DEPTH - depth)
            sums = panel + DEPTH * MOST_STRIPS * STRIP + column * a.rows
            in_place = last and target.column_step == 1 and target.columns == width
            add_panel(block, <vector*>panel, <vector*>sums if number else NULL, target.first if in_place else sums,
                      target.row_step if in_place else width, width // STRIP)
            if last and not in_place:
                assign_matrix(target, Matrix(sums, a.rows, target.columns, width, 1))


cdef void multiply_tiles(Matrix a, Matrix b, Matrix out, float* scratch) noexcept nogil:
    """out = a·b, on one thread. `scratch` starts on a cache line."""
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
