"""Layers on images, which are rows in channel, height, width order."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, checks
from paddle_lite.nn.declaration import Declaration, ModelSoFar, SizeAndOptions
from paddle_lite.nn.geometry import Conv, ImageShape, Norm, Pool
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type, row_by_row
from paddle_lite.nn.slots import dense, with_values
from paddle_lite.nn.windows import Windows

T = TypeVar("T")
_POOLS = {
    "max-projection": {"pool": "max", "ties": "first"},
    "avg-projection": {"pool": "average", "divisor": "padded"},
}


def image_shape(model: ModelSoFar, source: Layer, channels: int | None) -> ImageShape:
    """The images in `source`. They are square unless it has a height and width."""
    known = model.images.get(source.name)
    if known and channels in (None, known[0]):
        return known
    if channels is None:
        raise ConfigError(f"{source.name!r} does not say how many channels it has; give num_channels")
    channels = checks.whole("the number of channels", channels)
    if known:
        raise ConfigError(f"{source.name!r} has {known[0]} channel(s), not {channels}")
    side = math.isqrt(source.size // channels)
    if channels * side * side != source.size:
        raise ConfigError(
            f"the {source.size} values of {source.name!r} are not {channels} square channel(s); "
            "correct the channels, or give the data layer a height and width"
        )
    return channels, side, side


def _geometry(layer: Declaration, kind: type[T]) -> T:
    if not isinstance(geometry := layer.inputs[0].geometry, kind):
        raise ConfigError(f"its input must be Input(..., {kind.__name__.lower()}={kind.__name__}(...))")
    return geometry


def _pair(what: str, y: int | None, x: int, least: int = 1) -> list[int]:
    return [checks.whole(what, side, least) for side in (x if y is None else y, x)]


def _window_options(layer: Declaration, geometry: Conv | Pool, window: list[int]) -> dict[str, Any]:
    return {
        "image": list(image_shape(layer.model, layer.inputs[0].layer, geometry.channels)),
        "window": window,
        "stride": _pair("the stride", geometry.stride_y, geometry.stride),
        "padding": _pair("the padding", geometry.padding_y, geometry.padding, least=0),
    }


def _output_size(layer: Declaration, channels: int, height: int, width: int) -> int:
    layer.model.images[layer.name] = channels, height, width
    return channels * height * width


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    output, (channels, height, width) = row_by_row(layer, inputs), layer.options["image"]
    if inputs[0].dim != channels * height * width:
        raise ConfigError(
            f"layer {layer.name!r} takes images of {channels} x {height} x {width}, "
            f"but {layer.inputs[0].layer!r} has {inputs[0].dim} values"
        )
    return output


def _define_convolution(
    layer: Declaration, num_filters: int | None = None, shared_biases: bool = False
) -> SizeAndOptions:
    conv, filters = _geometry(layer, Conv), checks.whole("num_filters", num_filters)
    options = _window_options(layer, conv, _pair("the filter size", conv.filter_size_y, conv.filter_size))
    windows, groups = Windows.of(options), checks.whole("groups", conv.groups)
    if windows.channels % groups or filters % groups:
        raise ConfigError(
            f"{groups} groups must divide its {windows.channels} channels and {filters} filters"
        )
    layer.weight(0, filters, windows.channels // groups * math.prod(options["window"]))
    layer.type = "conv"
    if checks.boolean("shared_biases", shared_biases):
        layer.bias_size = filters
    return _output_size(layer, filters, windows.out_height, windows.out_width), options


def _filters(layer: Layer, read: Callable[[str], Floats]) -> tuple[str, Floats]:
    (source,) = layer.inputs
    weight = read(str(source.parameter))
    return source.layer, weight.reshape(len(weight), -1, *layer.options["window"])


_image_layer = partial(layer_type, output=_output, inputs=(1, 1), takes_images=True)


@_image_layer("conv", "exconv", "cudnn_conv", define=_define_convolution, bias=True, filters=_filters)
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


def _define_pool(layer: Declaration, ceil_mode: bool = True) -> SizeAndOptions:
    pool = _geometry(layer, Pool)
    options = _window_options(layer, pool, _pair("the pool size", pool.size_y, pool.size_x))
    options |= _POOLS[checks.one_of("pool_type", pool.pool_type, _POOLS)]
    options["rounding"] = "ceil" if checks.boolean("ceil_mode", ceil_mode) else "floor"
    windows = Windows.of(options)
    return _output_size(layer, windows.channels, windows.out_height, windows.out_width), options


@_image_layer("pool", define=_define_pool)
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


def _define_norm(layer: Declaration) -> SizeAndOptions:
    norm = _geometry(layer, Norm)
    checks.one_of("norm_type", norm.norm_type, ("cmrnorm-projection",))
    image = image_shape(layer.model, layer.inputs[0].layer, norm.channels)
    return _output_size(layer, *image), {
        "image": list(image),
        "span": checks.whole("size", norm.size),
        "scale": checks.non_negative("scale", norm.scale),
        "power": checks.number("the power", norm.pow),
        "offset": 1.0,
    }


@_image_layer("norm", define=_define_norm)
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
