"""Image layers. Each inherits `num_channels` from the layer before, and a y value defaults to the x one."""

import math
from collections.abc import Sequence
from typing import Any

from paddle_lite.compat import unsupported
from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.activations import BaseActivation, ReluActivation
from paddle_lite.config.helpers.attributes import (
    BiasAttr,
    ExtraAttr,
    ParamAttr,
    helper_layer,
    weight_attributes,
)
from paddle_lite.config.helpers.pooling import AvgPooling, BasePoolingType, MaxPooling
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.nn.geometry import Conv, Image, Norm, Pool
from paddle_lite.nn.layers.images import image_shape

__all__ = ["batch_norm_layer", "img_cmrnorm_layer", "img_conv_layer", "img_pool_layer"]


def _x_and_y(what: str, x: Any, y: int | None) -> tuple[int, int | None]:
    if not isinstance(x, list | tuple):
        return x, y
    if len(x) != 2 or y is not None:
        raise ConfigError(f"{what} must be a number, or a pair (x, y) with no {what}_y")
    return x[0], x[1]


def img_conv_layer(
    input: LayerOutput,
    filter_size: int | Sequence[int],
    num_filters: int,
    name: str | None = None,
    num_channels: int | None = None,
    act: BaseActivation | None = None,
    groups: int = 1,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr | None = None,
    shared_biases: bool = True,
    layer_attr: ExtraAttr | None = None,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    trans: bool = False,
    layer_type: str | None = None,
) -> LayerOutput:
    """Slides `num_filters` filters over an image, as a cross-correlation. It has a bias and ReLU by default.

    An image is a row in channel, height, width order. It is square unless its data layer has a `height` and
    `width`. The first image layer needs `num_channels`, or those two. Later ones inherit the shape, also
    through `addto_layer` and `concat_layer`. Each image layer takes one input.

    - `filter_size`, `stride` and `padding` are each a number or a pair (x, y). The `_y` arguments default to
      the x values. Padding is zeros, and each side of the output is ⌊(side + 2·padding − filter)/stride⌋ + 1.
    - `groups` splits the channels and the filters into that many separate convolutions, so it must divide
      both.
    - `shared_biases` gives one bias for each filter. Without it, each output value has its own.
    - `trans=True` is not supported. `layer_type`, which chose between v1's two convolutions, has no effect.

    The weight is `[filters, channels/groups · height · width]`. With no `initial_*`, it starts with a
    deviation of √(2/(`filter_size`² · channels)). The low-level form is in `Conv`.
    """
    if trans:
        raise ConfigError(unsupported.refusal("transposed convolution"))
    if layer_type is not None:
        checks.one_of("layer_type", layer_type, ("exconv", "cudnn_conv"))
        current().ignored.append("layer_type")
    filter_size, filter_size_y = _x_and_y("filter_size", filter_size, filter_size_y)
    stride, stride_y = _x_and_y("stride", stride, stride_y)
    padding, padding_y = _x_and_y("padding", padding, padding_y)
    channels, _, _ = image_shape(current(), current().layer(input), num_channels)
    attributes = weight_attributes(param_attr)
    if attributes.get("initial_smart"):
        spread = math.sqrt(2 / channels) / checks.whole("filter_size", filter_size)
        attributes = attributes | ParamAttr(initial_mean=0, initial_std=spread).attr
    conv = Conv(filter_size, channels, padding, stride, groups, filter_size_y, padding_y, stride_y)
    return helper_layer(
        name,
        "conv",
        "conv",
        Input(input, conv=conv, **attributes),
        num_filters=num_filters,
        shared_biases=shared_biases,
        act=act or ReluActivation(),
        bias_attr=True if bias_attr is None else bias_attr,
        layer_attr=layer_attr,
    )


def img_pool_layer(
    input: LayerOutput,
    pool_size: int,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: BasePoolingType | None = None,
    stride: int = 1,
    padding: int = 0,
    layer_attr: ExtraAttr | None = None,
    pool_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    ceil_mode: bool = True,
) -> LayerOutput:
    """Takes the maximum or the mean of each window of each channel.

    - `pool_type` is `MaxPooling()`, the default, or `AvgPooling()`.
    - The `_y` arguments default to the x values.
    - Each side of the output is (side + 2·padding − `pool_size`)/stride + 1, rounded up, or down with
      `ceil_mode=False`.

    Padding never wins a maximum, whose gradient goes to the first pixel that holds it. A mean divides by the
    window's area within the padded image. A window that holds no pixel gives 0. The low-level form is in
    `Pool`.
    """
    if pool_type not in (None, MaxPooling(), AvgPooling()):
        raise ConfigError("an image's pool_type must be MaxPooling() or AvgPooling()")
    kind = "avg-projection" if pool_type == AvgPooling() else "max-projection"
    pool = Pool(kind, num_channels, pool_size, pool_size_y, stride, stride_y, padding, padding_y)
    return helper_layer(
        name, "pool", "pool", Input(input, pool=pool), ceil_mode=ceil_mode, layer_attr=layer_attr
    )


def img_cmrnorm_layer(
    input: LayerOutput,
    size: int,
    scale: float = 0.0128,
    power: float = 0.75,
    name: str | None = None,
    num_channels: int | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Local response normalisation across channels: x·(1 + `scale`/`size`·Σx²)^−`power`.

    For channel c, the sum is over those of the `size` channels from c − ⌊(`size` − 1)/2⌋ that exist, at the
    same pixel. The low-level form is in `Norm`.
    """
    norm = Norm("cmrnorm-projection", num_channels, size, scale, power)
    # v1 misspelt the default name.
    return helper_layer(name, "crmnorm", "norm", Input(input, norm=norm), layer_attr=layer_attr)


def batch_norm_layer(
    input: LayerOutput,
    act: BaseActivation | None = None,
    name: str | None = None,
    num_channels: int | None = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
    batch_norm_type: str | None = None,
    moving_average_fraction: float = 0.9,
    use_global_stats: bool | None = None,
) -> LayerOutput:
    """Batch normalisation: scale·(x − mean)/√(variance + 10⁻⁵) + bias for each channel, then ReLU by default.

    Each value of an input that is no image is a channel of its own. With no `initial_*` in `param_attr`, the
    scales start at 1.

    Training uses the batch's mean and biased variance; on a cluster, each trainer uses its own. Testing and
    scoring use moving averages, or the batch's own statistics with `use_global_stats=False`. The averages
    start at 0 and follow s ← f·s + (1 − f)·(the batch's value), where f is `moving_average_fraction`.

    The scale, mean and variance are saved as `_<name>.w0`, `.w1` and `.w2`. A synchronous step gives the
    averages the mean over the trainers. The job's optimizer, penalties, schedule and model averaging do not
    reach them. `batch_norm_type` is accepted for v1's sake, and changes nothing. The low-level form is in
    `Image`.
    """
    attributes = weight_attributes(param_attr)
    if attributes.get("initial_smart"):
        attributes = attributes | ParamAttr(initial_mean=1, initial_std=0).attr
    return helper_layer(
        name,
        "batch_norm",
        "batch_norm",
        Input(input, image=Image(num_channels), **attributes),
        act=act or ReluActivation(),
        bias_attr=True if bias_attr is None else bias_attr,
        layer_attr=layer_attr,
        batch_norm_type=batch_norm_type,
        moving_average_fraction=moving_average_fraction,
        use_global_stats=use_global_stats,
    )
