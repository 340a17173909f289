"""Batch normalisation.

Its three inputs name the same layer, and carry the scale, the moving mean and the moving variance. Those two
are ordinary parameters under plain SGD at the rate 1 − f. With the gradient s − (the batch's value), a step
gives s ← f·s + (1 − f)·value, so stores, servers and checkpoints need to know nothing about them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type, row_by_row
from paddle_lite.nn.slots import dense, with_values

_EPSILON = 1e-5


@layer_type("batch_norm", output=row_by_row)
def batch_norm(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    xp, shape = context.device.xp, dense(inputs[0]).shape
    scale_name, *moving_names = (str(source.parameter) for source in node.layer.inputs)
    scale = context.weights[scale_name]
    x = dense(inputs[0]).reshape(shape[0], scale.size, shape[1] // scale.size)
    count = max(x.size // scale.size, 1)

    def channel_sums(*factors: Array) -> Any:
        by_row = xp.einsum(",".join(["rcp"] * len(factors)) + "->rc", *factors)
        return by_row.sum(axis=0, keepdims=True, dtype=np.float64).astype(np.float32)

    if context.training or not node.layer.options["use_global_stats"]:
        mean = channel_sums(x) / count
        centred = x - mean[..., None]
        variance = channel_sums(centred, centred) / count
    else:
        mean, variance = (context.weights[name] for name in moving_names)
        centred = x - mean[..., None]
    if context.training and len(x):
        for name, value in zip(moving_names, (mean, variance), strict=True):
            accumulate(context.d_statistics, name, (context.weights[name] - value) / context.trainers)
    inverse = 1 / xp.sqrt(variance + _EPSILON)
    gain = (scale * inverse)[..., None]

    def backward(d: Floats) -> list[Floats | None]:
        d_x = d.reshape(x.shape)
        d_scale = channel_sums(d_x, centred) * inverse
        if node.wanted[0]:
            d_x -= (channel_sums(d_x) / count)[..., None]
            d_x -= centred * (d_scale * inverse / count)[..., None]
            d_x *= gain
        if scale_name in context.learned:
            accumulate(context.d_weights, scale_name, d_scale)
        return [d_x.reshape(shape) if node.wanted[0] else None]

    return with_values(inputs[0], (centred * gain).reshape(shape)), backward
