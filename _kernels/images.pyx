"""Convolution and image pooling. An image is a row, in channel, height, width order.

Threads take whole images, so no two write the same value.
"""

cimport common.inlining

include "dense/sgemm.pxi"
include "dense/sparse_tiles.pxi"

# The fields of `paddle_lite.nn.windows.Windows`. Cython fills this from a dict.
cdef struct Windows:
    Py_ssize_t channels, height, width, window_height, window_width, stride_y, stride_x, padding_y, padding_x
    Py_ssize_t out_height, out_width


include "dense/convolution.pxi"
include "dense/image_pooling.pxi"
