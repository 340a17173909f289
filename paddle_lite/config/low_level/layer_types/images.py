"""Convolution, image pooling and response normalisation."""

import math
from typing import Any, TypeVar

from paddle_lite.config.draft import ImageShape, current
from paddle_lite.config.low_level.images import Conv, Norm, Pool
from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, LayerInput, checks
from paddle_lite.nn.windows import Windows

T = TypeVar("T")
_POOLS = {
    "max-projection": {"pool": "max", "ties": "first"},
    "avg-projection": {"pool": "average", "divisor": "padded"},
}


def image_shape(source: Layer, channels: int | None) -> ImageShape:
    """The images in `source`. They are square unless it has a height and width."""
    known = current().images.get(source.name)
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
        "image": list(image_shape(layer.inputs[0].layer, geometry.channels)),
        "window": window,
        "stride": _pair("the stride", geometry.stride_y, geometry.stride),
        "padding": _pair("the padding", geometry.padding_y, geometry.padding, least=0),
    }


def _output_size(layer: Declaration, channels: int, height: int, width: int) -> int:
    current().images[layer.name] = channels, height, width
    return channels * height * width


@layer_type("conv", "exconv", "cudnn_conv", inputs=(1, 1), bias=True, takes_images=True)
def convolution(
    layer: Declaration, num_filters: int | None = None, shared_biases: bool = False
) -> SizeAndOptions:
    conv, filters = _geometry(layer, Conv), checks.whole("num_filters", num_filters)
    options = _window_options(layer, conv, _pair("the filter size", conv.filter_size_y, conv.filter_size))
    windows, groups = Windows.of(options), checks.whole("groups", conv.groups)
    if windows.channels % groups or filters % groups:
        raise ConfigError(
            f"{groups} groups must divide its {windows.channels} channels and {filters} filters"
        )
    weight = layer.weight(0, filters, windows.channels // groups * math.prod(options["window"]))
    layer.type, layer.connections[0] = "conv", LayerInput(layer.inputs[0].layer.name, weight)
    if checks.boolean("shared_biases", shared_biases):
        layer.bias_size = filters
    return _output_size(layer, filters, windows.out_height, windows.out_width), options


@layer_type("pool", inputs=(1, 1), takes_images=True)
def image_pool(layer: Declaration, ceil_mode: bool = True) -> SizeAndOptions:
    pool = _geometry(layer, Pool)
    options = _window_options(layer, pool, _pair("the pool size", pool.size_y, pool.size_x))
    options |= _POOLS[checks.one_of("pool_type", pool.pool_type, _POOLS)]
    options["rounding"] = "ceil" if checks.boolean("ceil_mode", ceil_mode) else "floor"
    windows = Windows.of(options)
    return _output_size(layer, windows.channels, windows.out_height, windows.out_width), options


@layer_type("norm", inputs=(1, 1), takes_images=True)
def response_norm(layer: Declaration) -> SizeAndOptions:
    norm = _geometry(layer, Norm)
    checks.one_of("norm_type", norm.norm_type, ("cmrnorm-projection",))
    image = image_shape(layer.inputs[0].layer, norm.channels)
    return _output_size(layer, *image), {
        "image": list(image),
        "span": checks.whole("size", norm.size),
        "scale": checks.non_negative("scale", norm.scale),
        "power": checks.number("the power", norm.pow),
        "offset": 1.0,
    }
