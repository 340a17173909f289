"""Layers on images, which are rows in channel, height, width order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type, row_by_row
from paddle_lite.nn.slots import dense, with_values
from paddle_lite.nn.windows import Windows


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    output, (channels, height, width) = row_by_row(layer, inputs), layer.options["image"]
    if inputs[0].dim != channels * height * width:
        raise ConfigError(
            f"layer {layer.name!r} takes images of {channels} x {height} x {width}, "
            f"but {layer.inputs[0].layer!r} has {inputs[0].dim} values"
        )
    return output


@layer_type("conv", output=_output)
def convolution(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The weight is [filters, channels / groups · window height · window width], which implies the groups."""
    (slot,), device, name = inputs, context.device, str(node.layer.inputs[0].parameter)
    x, weight, windows = dense(slot), context.weights[name], Windows.of(node.layer.options)

    def backward(d: Floats) -> list[Floats | None]:
        d_x, d_weight = device.convolve_backward(
            d, x, weight, windows, node.wanted[0], name in context.learned
        )
        if d_weight is not None:
            accumulate(context.d_weights, name, d_weight)
        return [d_x]

    return with_values(slot, device.convolve(x, weight, windows)), backward


@layer_type("pool", output=_output)
def pool(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The option "pool" is "max", with "ties" "first" or "all", or else "average", with a "divisor"."""
    (slot,), device, options = inputs, context.device, node.layer.options
    x, windows, scales = dense(slot), Windows.of(options), None
    if options["pool"] == "average":
        reduction = "sum"
        scales = device.xp.asarray(np.tile(_inverse_areas(windows, options["divisor"]), windows.channels))
    else:
        reduction = {"first": "first_max", "all": "every_max"}[options["ties"]]
    y, trace = device.pool_images(x, windows, reduction)

    def scaled(values: Floats) -> Floats:
        if scales is not None:
            values *= scales
        return values

    def backward(d: Floats) -> list[Floats]:
        return [device.pool_images_backward(scaled(d), x, trace, windows, reduction)]

    return with_values(slot, scaled(y)), backward


def _inverse_areas(w: Windows, divisor: str) -> Floats:
    """For "window", of whole windows; for "padded", of their parts within the padded image."""
    heights, widths = np.full(w.out_height, w.window_height), np.full(w.out_width, w.window_width)
    if divisor == "padded":
        heights = np.clip(w.height + 2 * w.padding_y - w.stride_y * np.arange(w.out_height), 1, heights)
        widths = np.clip(w.width + 2 * w.padding_x - w.stride_x * np.arange(w.out_width), 1, widths)
    return np.asarray(1 / np.outer(heights, widths), np.float32).ravel()


@layer_type("norm", output=_output)
def response_norm(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """x·(offset + scale/span·Σx²)^−power, where the sum is over `span` neighbouring channels."""
    (slot,), xp, options = inputs, context.device.xp, node.layer.options
    (channels, height, width), span, power = options["image"], options["span"], options["power"]
    before, after, scale = (span - 1) // 2, span // 2, options["scale"] / span
    x = dense(slot).reshape(-1, channels, height * width)
    base = _channel_sums(x * x, before, after)
    base *= scale
    base += options["offset"]
    factor = _negative_power(xp, base, power)

    def backward(d: Floats) -> list[Floats]:
        d_x = d.reshape(x.shape)
        d_x *= factor
        d_x -= 2 * scale * power * x * _channel_sums(d_x * x / base, after, before)
        return [d_x.reshape(d.shape)]

    return with_values(slot, (x * factor).reshape(dense(slot).shape)), backward


def _negative_power(xp: Any, base: Floats, power: float) -> Any:
    """NumPy vectorises exp and log on more processors than it does power."""
    return xp.exp(-power * xp.log(base))


def _channel_sums(values: Floats, before: int, after: int) -> Floats:
    sums, channels = values.copy(), values.shape[1]
    for shift in range(1, min(before + 1, channels)):
        sums[:, shift:] += values[:, :-shift]
    for shift in range(1, min(after + 1, channels)):
        sums[:, :-shift] += values[:, shift:]
    return sums
