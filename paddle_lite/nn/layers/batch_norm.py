"""Batch normalisation.

The input's weight is the scale. The moving mean and variance are ordinary parameters under plain SGD at the
rate 1 − f. With the gradient s − (the batch's value), a step gives s ← f·s + (1 − f)·value, so stores,
servers and checkpoints need to know nothing about them.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.geometry import Image
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type
from paddle_lite.nn.slots import dense, with_values

EPSILON = 1e-5
_STATISTICS = ("mean", "variance")


def _define(
    layer: Declaration,
    use_global_stats: bool = True,
    moving_average_fraction: float = 0.9,
    batch_norm_type: str = "batch_norm",
) -> SizeAndOptions:
    source, geometry = layer.inputs[0].layer, layer.inputs[0].geometry or Image()
    if not isinstance(geometry, Image):
        raise ConfigError("its input must be Input(..., image=Image(channels))")
    checks.one_of("batch_norm_type", batch_norm_type, ("batch_norm", "cudnn_batch_norm"))
    if (fraction := checks.non_negative("moving_average_fraction", moving_average_fraction)) > 1:
        raise ConfigError(f"moving_average_fraction must be from 0 to 1, not {fraction}")
    image = layer.model.images.get(source.name)
    channels = checks.whole("the number of channels", geometry.channels or (image or [source.size])[0])
    if source.size % channels:
        raise ConfigError(f"the {source.size} values of {source.name!r} are not {channels} channel(s)")
    if image:
        layer.model.images[layer.name] = image
    layer.type, layer.bias_size = "batch_norm", channels
    layer.weight(0, 1, channels)
    for index, role in enumerate(_STATISTICS, 1):  # Their names are those of v1's files.
        layer.parameter(role, 1, channels, parameter_name=f"_{layer.name}.w{index}", moving_fraction=fraction)
    return source.size, {"use_global_stats": checks.boolean("use_global_stats", use_global_stats)}


@layer_type(
    "batch_norm",
    "cudnn_batch_norm",
    define=_define,
    inputs=(1, 1),
    bias=True,
    takes_images=True,
    statistics=_STATISTICS,
    scores_depend_on_batch=lambda layer: not layer.options["use_global_stats"],
)
def batch_norm(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """scale·(x − mean)/√(variance + ε) for each channel, over the batch's rows and the channel's pixels."""
    xp, shape = context.device.xp, dense(inputs[0]).shape
    scale_name = str(node.layer.inputs[0].parameter)
    moving_names = [node.layer.parameters[role] for role in _STATISTICS]
    scale = context.weights[scale_name]
    x = dense(inputs[0]).reshape(shape[0], scale.size, shape[1] // scale.size)
    count = max(x.size // scale.size, 1)

    def channel_sums(*factors: Array) -> Any:
        if x.shape[2] == 1:
            by_row = reduce(xp.multiply, factors)[:, :, 0]
        else:
            by_row = xp.einsum(",".join(["rcp"] * len(factors)) + "->rc", *factors)
        return by_row.sum(axis=0, keepdims=True, dtype=np.float64).astype(np.float32)

    by_batch = context.training or not node.layer.options["use_global_stats"]
    if by_batch:
        mean = channel_sums(x) / count
        centred = x - mean[..., None]
        variance = channel_sums(centred, centred) / count
    else:
        mean, variance = (context.weights[name] for name in moving_names)
        centred = x - mean[..., None]
    if context.training and len(x):
        for name, value in zip(moving_names, (mean, variance), strict=True):
            accumulate(context.d_statistics, name, (context.weights[name] - value) / context.trainers)
    inverse = 1 / xp.sqrt(variance + EPSILON)
    gain = (scale * inverse)[..., None]

    def backward(d: Floats) -> list[Floats | None]:
        d_x = d.reshape(x.shape)
        d_scale = channel_sums(d_x, centred) * inverse
        if node.wanted[0]:
            if by_batch:
                d_x -= (channel_sums(d_x) / count)[..., None]
                d_x -= centred * (d_scale * inverse / count)[..., None]
            d_x *= gain
        if scale_name in context.learned:
            accumulate(context.d_weights, scale_name, d_scale)
        return [d_x.reshape(shape) if node.wanted[0] else None]

    return with_values(inputs[0], (centred * gain).reshape(shape)), backward
