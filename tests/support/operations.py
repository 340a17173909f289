"""Calls of every device operation. Each takes a device, and returns the arrays that it made."""

from functools import partial

import numpy as np

from paddle_lite.gpu.matrix import Matrix
from paddle_lite.gpu.program import AtOnce
from paddle_lite.nn.activations import FUSED
from paddle_lite.nn.cell import Cell
from paddle_lite.nn.gpu.matrices import FUNCTIONS, Matrices
from paddle_lite.nn.windows import Windows
from paddle_lite.tables.bags import Bags

STARTS = np.array([0, 0, 3, 4, 4, 9, 11, 11])
KEY = 2**64 - 12345


def draws(device, *shapes, scale=1):
    random = np.random.default_rng(0)
    return [device.upload(scale * random.standard_normal(shape, np.float32)) for shape in shapes]


def products(device):
    a, b = draws(device, (4, 5), (5, 6))
    return [device.product(a, b[:, :3]), device.product(b.T, a.T), device.product(a[:, :0], b[:0])]


def columns(device):
    whole = device.join_columns(draws(device, (3, 2), (3, 1), (3, 4)))
    return [whole, *device.split_columns(whole, [4, 3])]


def activation(name, device):
    x, d, bias = draws(device, (6, 5), (6, 5), (1, 5), scale=10)
    unbiased = x.copy()
    device.activate(unbiased, None, name)
    device.activate(x, bias, name)
    return [unbiased, x, device.activate_backward(d, x, name, True), d]


def masks(device):
    (x,) = draws(device, (11, 7))
    return [device.dropout(x, STARTS, 0.4, KEY, 2**33), device.uniform(5, 9, KEY, 3)]


def bags(device):
    random, (matrix, d, d_each) = np.random.default_rng(1), draws(device, (4, 5), (7, 3), (110, 3))
    ids, weights = random.choice(3, 110, p=[0.8, 0.1, 0.1]), random.random(110, np.float32)
    results = []
    for each, gradient in ((Bags(ids, 10 * STARTS, weights), d), (Bags(ids), d_each)):
        results += [device.sum_bags(matrix[:, :3], each), device.sum_bags_backward(gradient, each, 4)]
    return results


def ranges(device):
    x, d = draws(device, (11, 3), (7, 1))
    pairs, sums = device.pair_products(x, STARTS)
    return [*device.sequence_max(x, STARTS), pairs, sums, device.pair_products_backward(d, x, sums, STARTS)]


def sample_products(device):
    matrices, weights, vectors = draws(device, (5, 6), (5, 2), (5, 3))
    factors = {"dots": (matrices, vectors), "blend": (weights, matrices), "outer": (weights, vectors)}
    return [device.sample_product(form, *pair) for form, pair in factors.items()]


def contrasts(device):
    results, ids = [], [device.upload(np.array(each)) for each in ([3, 2**40, 7], [[2**40, 1, 3, 3, 5]])]
    for is_softmax in (True, False):
        scores, offsets, own = draws(device, (3, 5), (1, 5), (3, 1), scale=3)
        results += [*device.contrast(scores, offsets, *ids, own, is_softmax), scores]
    return results


def recurrence(cell, device):
    width = cell.input_size
    shapes = (11, width), (3, width), (1, cell.bias_size), (7, 6), (11, 3)
    x, weight, bias, states, d = draws(device, *shapes, scale=0.5)
    output, trace = device.recur(cell, x, STARTS, weight, bias, states)
    return [output, trace, states, *device.recur_backward(cell, d, STARTS, weight, bias, trace)]


def windows_of(window, stride, padding, **options):
    return Windows.of({"image": [2, 5, 4], "window": window, "stride": stride, "padding": padding} | options)


def convolution(windows, groups, device):
    depth = 2 // groups * windows.window_height * windows.window_width
    x, wide, d = draws(device, (3, 40), (4, depth + 1), (3, 4 * windows.out_height * windows.out_width))
    weight = wide[:, :depth]
    return [device.convolve(x, weight, windows), *device.convolve_backward(d, x, weight, windows, True, True)]


def pooling(windows, reduction, device):
    with_ties = device.upload(np.random.default_rng(0).integers(-2, 2, (2, 40)).astype(np.float32))
    outputs, trace = device.pool_images(with_ties, windows, reduction)
    (d,) = draws(device, outputs.shape)
    return [outputs, device.pool_images_backward(d, with_ties, trace, windows, reduction)]


OVERLAPPING = windows_of([3, 2], [2, 1], [1, 1])
WITH_GAPS = windows_of([1, 2], [3, 3], [0, 1], rounding="ceil")  # its last windows hold no pixel
CALLS = {
    **{each.__name__: each for each in (products, columns, masks, bags, ranges, sample_products, contrasts)},
    **{name: partial(activation, name) for name in sorted(FUSED)},
    "lstm": partial(recurrence, Cell("lstm", 3, False, "tanh", "sigmoid", "relu")),
    "plain recurrence": partial(recurrence, Cell("plain", 3, True, "tanh")),
    "reverse lstm": partial(recurrence, Cell("lstm", 3, True, "tanh", "sigmoid", "relu")),
    "gru": partial(recurrence, Cell("gru", 3, False, "tanh", "sigmoid")),
    "reverse gru": partial(recurrence, Cell("gru", 3, True, "tanh", "sigmoid")),
    "convolution": partial(convolution, OVERLAPPING, 1),
    "grouped convolution": partial(convolution, windows_of([1, 2], [3, 3], [0, 1]), 2),
    **{
        f"{reduction} {name}": partial(pooling, windows, reduction)
        for reduction in ("sum", "first_max", "every_max")
        for name, windows in (("overlapping", OVERLAPPING), ("with gaps", WITH_GAPS))
    },
}


def applied_on_gpu(gpu, ufunc, *inputs):
    """`ufunc` of these matrices, by the kernel that a replayed step has for it."""
    out = gpu.empty(inputs[0].shape)
    Matrices(AtOnce(gpu)).apply(FUNCTIONS[ufunc], [Matrix.of(gpu.upload(x)) for x in inputs], Matrix.of(out))
    return gpu.download(out)
