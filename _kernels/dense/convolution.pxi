# Convolution as matrix products. Each thread unfolds a cache-sized piece of its images, so that a column holds
# one window, and multiplies it while it is still in the cache. A piece is a run of output lines: a few small
# images, or a band of a large one. BLAS must be pinned to one thread.
#
# This file uses images.pyx, sgemm.pxi and sparse_tiles.pxi.

import numpy as np

from libc.string cimport memcpy, memset

from common.intrinsics cimport line_start
from common.parallel cimport ceil_divide, run_parts, share_start
from dense.matrices cimport Matrix, transposed

cdef enum:
    PIECE_VALUES = 65536
    FEWEST_COLUMNS = 256  # with fewer, BLAS spends too long packing the filters
    CHUNK = 8  # lines are copied in whole chunks, so buffers end with room for one more

cdef extern from *:
    "typedef float chunk_t __attribute__((vector_size(32), aligned(4), may_alias));"
    ctypedef float chunk_t  # CHUNK floats, which move and add as one

cdef enum Move:
    UNFOLD  # images to columns
    FOLD  # the gradient of columns to that of images
    SCATTER  # products to outputs
    GATHER  # the gradient of outputs to that of products

cdef struct Convolution:
    Windows windows
    Py_ssize_t count, filters, groups
    Py_ssize_t depth  # the length of a filter
    Py_ssize_t lines, leading  # of a piece, and the step between the rows of its matrices
    Py_ssize_t padded_height, padded_width, padded_size, scratch_size
    const float* images
    const float* weight
    Py_ssize_t weight_step
    float* outputs  # or their gradient
    float* d_images  # NULL if not wanted
    float* d_weights  # [thread, group, depth, filter], which BLAS fills faster than its transpose; or NULL
    bint skips_zeros  # of the outputs' gradient, as pooling leaves many. It swaps the last two axes of `d_weights`
    float* scratch

cdef struct Scratch:
    float* image  # with its padding
    float* d_image
    float* columns
    float* products
    float* tiles  # these two only if zeros are skipped
    float* d_weight


cdef void _copy_inside(const Convolution* task, float* image, float* padded, bint into_padded) noexcept nogil:
    cdef Windows w = task.windows
    cdef Py_ssize_t channel, y, run = w.width, runs = w.height, planes = w.channels
    cdef float* inside
    if w.padding_y == 0 and w.padding_x == 0:
        run, runs, planes = w.channels * w.height * w.width, 1, 1
    for channel in range(planes):
        for y in range(runs):
            inside = padded + (channel * task.padded_height + w.padding_y + y) * task.padded_width + w.padding_x
            memcpy(inside if into_padded else image, image if into_padded else inside, 4 * run)
            image += run


cdef inline void _move_lines(
    float* pixels, Py_ssize_t line_step, Py_ssize_t stride, float* row, Py_ssize_t lines, Py_ssize_t length,
    bint fold,
) noexcept nogil:
    """Between one row of the columns and the pixels that it holds."""
    cdef Py_ssize_t line, x, chunk
    cdef float* in_image
    cdef float* in_row
    cdef Py_ssize_t chunks = 0 if stride > 1 else length // CHUNK if fold else ceil_divide(length, CHUNK)
    # The last chunk goes first, because what it writes past the end of a line belongs to the next line.
    for chunk in range(chunks - 1, -1, -1):
        in_image, in_row = pixels + chunk * CHUNK, row + chunk * CHUNK
        for line in range(lines):
            if fold:
                (<chunk_t*>in_image)[0] += (<chunk_t*>in_row)[0]
            else:
                (<chunk_t*>in_row)[0] = (<chunk_t*>in_image)[0]
            in_image += line_step
            in_row += length
    if chunks * CHUNK < length:
        for line in range(lines):
            for x in range(chunks * CHUNK, length):
                if fold:
                    pixels[line * line_step + x * stride] += row[line * length + x]
                else:
                    row[line * length + x] = pixels[line * line_step + x * stride]


cdef inline void _move_windows(
    const Convolution* task, float* padded, float* columns, Py_ssize_t top, Py_ssize_t lines, bint fold
) noexcept nogil:
    cdef Windows w = task.windows
    cdef Py_ssize_t channel, y, x, width = task.padded_width, leading = task.leading
    cdef Py_ssize_t plane = task.padded_height * width, area = w.window_height * w.window_width
    padded += top * w.stride_y * width
    # With channels innermost, a fold seldom reads what it has only just written at another alignment.
    for y in range(w.window_height):
        for x in range(w.window_width):
            for channel in range(w.channels):
                _move_lines(
                    padded + channel * plane + y * width + x, w.stride_y * width, w.stride_x,
                    columns + (channel * area + y * w.window_width + x) * leading, lines, w.out_width, fold,
                )


cdef void _move(const Convolution* task, Scratch own, Py_ssize_t first, Py_ssize_t stop, Move move) noexcept nogil:
    """Does `move` for output lines `first` to `stop`. A thread's pieces come in order."""
    cdef Windows w = task.windows
    cdef Py_ssize_t line = first, image, top, lines, column, channel
    cdef Py_ssize_t image_size = w.channels * w.height * w.width
    cdef float* output
    cdef float* product
    while line < stop:
        image, top, column = line // w.out_height, line % w.out_height, (line - first) * w.out_width
        lines = min(w.out_height - top, stop - line)
        if move == UNFOLD:
            if top == 0:
                _copy_inside(task, <float*>task.images + image * image_size, own.image, True)
            _move_windows(task, own.image, own.columns + column, top, lines, False)
        elif move == FOLD:
            if top == 0:
                memset(own.d_image, 0, 4 * task.padded_size)
            _move_windows(task, own.d_image, own.columns + column, top, lines, True)
            if top + lines == w.out_height:
                _copy_inside(task, task.d_images + image * image_size, own.d_image, False)
        else:
            for channel in range(task.filters):
                output = task.outputs + ((image * task.filters + channel) * w.out_height + top) * w.out_width
                product = own.products + channel * task.leading + column
                if move == SCATTER:
                    memcpy(output, product, 4 * lines * w.out_width)
                else:
                    memcpy(product, output, 4 * lines * w.out_width)
        line += lines


cdef void _sparse_backward(
    const Convolution* task, Scratch own, int index, Py_ssize_t group, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i, leading = task.leading, depth = task.depth, filters = task.filters // task.groups
    cdef Matrix d = Matrix(own.products + group * filters * leading, filters, width, leading, 1)
    cdef Matrix windows = Matrix(own.columns + group * depth * leading, width, depth, 1, leading)
    cdef Matrix weight = Matrix(<float*>task.weight + group * filters * task.weight_step, filters, depth, task.weight_step, 1)
    cdef float* d_weight = task.d_weights + (index * task.groups + group) * depth * filters
    if task.d_weights != NULL:
        multiply_tiles(d, windows, Matrix(own.d_weight, filters, depth, depth, 1), own.tiles)
        for i in range(filters * depth):
            d_weight[i] += own.d_weight[i]
    if task.d_images != NULL:
        multiply_tiles(transposed(d), weight, windows, own.tiles)


cdef void _convolve_share(const void* given, int index, int count) noexcept nogil:
    """Forwards if no gradient is wanted, and otherwise backwards."""
    cdef const Convolution* task = <const Convolution*>given
    cdef Py_ssize_t leading = task.leading, depth = task.depth, filters = task.filters // task.groups
    cdef Scratch own
    own.columns = task.scratch + index * task.scratch_size
    own.products = own.columns + task.groups * depth * leading
    own.tiles = own.products + task.filters * leading
    own.d_weight = own.tiles + task.skips_zeros * tile_scratch_floats()
    own.image = own.d_weight + task.skips_zeros * filters * depth
    own.d_image = own.image + task.padded_size
    memset(own.image, 0, 4 * task.padded_size)
    cdef Py_ssize_t first = share_start(task.count, index, count) * task.windows.out_height
    cdef Py_ssize_t end = share_start(task.count, index + 1, count) * task.windows.out_height
    cdef Py_ssize_t stop, group, width
    cdef bint forwards = task.d_images == NULL and task.d_weights == NULL
    cdef const float* weight
    cdef float* columns
    cdef float* products
    while first < end:
        stop = min(end, first + task.lines)
        width = (stop - first) * task.windows.out_width
        if forwards or task.d_weights != NULL:
            _move(task, own, first, stop, UNFOLD)
        if not forwards:
            _move(task, own, first, stop, GATHER)
        for group in range(task.groups):
            weight = task.weight + group * filters * task.weight_step
            columns, products = own.columns + group * depth * leading, own.products + group * filters * leading
            if forwards:
                multiply(
                    b"N", weight, task.weight_step, b"N", columns, leading,
                    0, products, leading, filters, width, depth,
                )
            if task.skips_zeros:
                _sparse_backward(task, own, index, group, width)
                continue
            if task.d_weights != NULL:
                multiply(
                    b"N", columns, leading, b"T", products, leading,
                    1, task.d_weights + (index * task.groups + group) * depth * filters, filters,
                    depth, filters, width,
                )
            if task.d_images != NULL:
                multiply(
                    b"T", weight, task.weight_step, b"N", products, leading,
                    0, columns, leading, depth, width, filters,
                )
        if forwards:
            _move(task, own, first, stop, SCATTER)
        if task.d_images != NULL:
            _move(task, own, first, stop, FOLD)
        first = stop


cdef Py_ssize_t _groups(Windows w, Py_ssize_t depth):
    return w.channels * w.window_height * w.window_width // depth


cdef _convolve(
    const float[:, ::1] images, const float[:, :] weight, Windows w, float[:, ::1] outputs,
    float[:, ::1] d_images, float[:, :, :, ::1] d_weights, bint skips_zeros, int team,
):
    if images.shape[0] == 0:
        return
    cdef Convolution task
    task.windows, task.count, task.filters, task.depth = w, images.shape[0], weight.shape[0], weight.shape[1]
    task.groups = _groups(w, task.depth)
    cdef Py_ssize_t rows = task.groups * task.depth + task.filters
    task.lines = ceil_divide(max(FEWEST_COLUMNS, PIECE_VALUES // rows), w.out_width)
    if task.lines > w.out_height:
        task.lines -= task.lines % w.out_height
    # An odd number of cache lines, so that the rows do not compete for the same sets.
    task.leading = (ceil_divide(task.lines * w.out_width + CHUNK, 16) | 1) * 16
    task.padded_height, task.padded_width = w.height + 2 * w.padding_y, w.width + 2 * w.padding_x
    task.padded_size = w.channels * task.padded_height * task.padded_width + CHUNK
    task.skips_zeros = skips_zeros
    cdef Py_ssize_t for_skipping = skips_zeros * (tile_scratch_floats() + task.filters * task.depth)
    task.scratch_size = ceil_divide(rows * task.leading + for_skipping + 2 * task.padded_size, 16) * 16
    cdef float[::1] scratch = np.empty(team * task.scratch_size + 16, np.float32)
    task.scratch = <float*>line_start(&scratch[0])
    task.images, task.outputs, task.weight = &images[0, 0], &outputs[0, 0], &weight[0, 0]
    task.weight_step = max(task.depth, weight.strides[0] // 4)
    task.d_images = NULL if d_images is None else &d_images[0, 0]
    task.d_weights = NULL if d_weights is None else &d_weights[0, 0, 0, 0]
    run_parts(_convolve_share, &task, team)


def convolve(images, weight, Windows windows, int threads):
    outputs = np.empty((len(images), len(weight) * windows.out_height * windows.out_width), np.float32)
    _convolve(images, weight, windows, outputs, None, None, False, min(threads, len(images)))
    return outputs


def convolve_backward(d, images, weight, Windows windows, bint to_images, bint to_weight, bint skips_zeros,
                      int threads):
    cdef int team = min(threads, len(images))
    d_images = np.empty(images.shape, np.float32) if to_images else None
    filters, depth = weight.shape
    groups = _groups(windows, depth)
    d_weights = np.zeros((team, groups, depth, filters // groups), np.float32) if to_weight else None
    if to_images or to_weight:
        _convolve(images, weight, windows, d, d_images, d_weights, skips_zeros, team)
    if not to_weight:
        return d_images, None
    d_weight = d_weights.sum(axis=0)
    return d_images, (d_weight if skips_zeros else d_weight.transpose(0, 2, 1).copy()).reshape(filters, depth)
