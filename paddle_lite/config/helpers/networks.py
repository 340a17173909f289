"""Ready-made convolutional networks, for text and for images."""

from collections.abc import Sequence
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.activations import BaseActivation, LinearActivation, SoftmaxActivation
from paddle_lite.config.helpers.attributes import BiasAttr, ExtraAttr, ParamAttr
from paddle_lite.config.helpers.images import batch_norm_layer, img_conv_layer, img_pool_layer
from paddle_lite.config.helpers.layers import dropout_layer, fc_layer
from paddle_lite.config.helpers.mixed import context_projection, mixed_layer
from paddle_lite.config.helpers.pooling import BasePoolingType, pooling_layer
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = ["img_conv_group", "sequence_conv_pool", "simple_img_conv_pool", "small_vgg", "text_conv_pool"]


def sequence_conv_pool(
    input: LayerOutput,
    context_len: int,
    hidden_size: int,
    name: str | None = None,
    context_start: int | None = None,
    pool_type: BasePoolingType | None = None,
    context_proj_layer_name: str | None = None,
    context_proj_param_attr: BiasAttr = False,
    fc_layer_name: str | None = None,
    fc_param_attr: ParamAttr | None = None,
    fc_bias_attr: BiasAttr = None,
    fc_act: BaseActivation | None = None,
    pool_bias_attr: BiasAttr = None,
    fc_attr: ExtraAttr | None = None,
    context_attr: ExtraAttr | None = None,
    pool_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A convolution over a sequence of vectors, then pooling, which gives one row for each sequence.

    1. `<name>_conv_proj` is a `context_projection` of `context_len` steps from `context_start`. Its padding
    is zeros, unless `context_proj_param_attr` is given.
    2. `<name>_conv_fc` is an `fc_layer` of `hidden_size`, with tanh unless `fc_act` is given.
    3. `<name>` is a `pooling_layer`, which takes the maximum unless `pool_type` is given.

    The arguments that start with `context_`, `fc_` and `pool_` go to those three layers.
    """
    name = current().name_or_next(name, "sequence_conv_pooling")
    windows = mixed_layer(
        input=context_projection(input, context_len, context_start, context_proj_param_attr),
        name=context_proj_layer_name or f"{name}_conv_proj",
        layer_attr=context_attr,
    )
    hidden = fc_layer(
        windows, hidden_size, fc_act, fc_layer_name or f"{name}_conv_fc", fc_param_attr, fc_bias_attr, fc_attr
    )
    return pooling_layer(hidden, pool_type, name, pool_bias_attr, layer_attr=pool_attr)


text_conv_pool = sequence_conv_pool


def simple_img_conv_pool(
    input: LayerOutput,
    filter_size: int,
    num_filters: int,
    pool_size: int,
    name: str | None = None,
    pool_type: BasePoolingType | None = None,
    act: BaseActivation | None = None,
    groups: int = 1,
    conv_stride: int = 1,
    conv_padding: int = 0,
    bias_attr: BiasAttr = None,
    num_channel: int | None = None,
    param_attr: ParamAttr | None = None,
    shared_bias: bool = True,
    conv_layer_attr: ExtraAttr | None = None,
    pool_stride: int = 1,
    pool_padding: int = 0,
    pool_layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The `img_conv_layer` `<name>_conv`, then the `img_pool_layer` `<name>_pool`.

    The arguments that start with `pool_` go to the pooling, and the others to the convolution. As in v1,
    `num_channel` and `shared_bias` have no final s here, and `pool_stride` is 1 by default.
    """
    name = current().name_or_next(name, "conv_pool")
    convolved = img_conv_layer(
        input,
        filter_size,
        num_filters,
        name=f"{name}_conv",
        num_channels=num_channel,
        act=act,
        groups=groups,
        stride=conv_stride,
        padding=conv_padding,
        bias_attr=bias_attr,
        param_attr=param_attr,
        shared_biases=shared_bias,
        layer_attr=conv_layer_attr,
    )
    return img_pool_layer(
        convolved,
        pool_size,
        name=f"{name}_pool",
        pool_type=pool_type,
        stride=pool_stride,
        padding=pool_padding,
        layer_attr=pool_layer_attr,
    )


def img_conv_group(
    input: LayerOutput,
    conv_num_filter: Sequence[int],
    pool_size: int,
    num_channels: int | None = None,
    conv_padding: int | Sequence[int] = 1,
    conv_filter_size: int | Sequence[int] = 3,
    conv_act: BaseActivation | Sequence[BaseActivation] | None = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0,
    pool_stride: int = 1,
    pool_type: BasePoolingType | None = None,
    param_attr: ParamAttr | None = None,
) -> LayerOutput:
    """An `img_conv_layer` for each entry of `conv_num_filter`, then one `img_pool_layer`.

    Each `conv_` argument is one value for all the convolutions, or a list with one for each.
    `conv_with_batchnorm` puts a `batch_norm_layer` between a convolution and its activation, and
    `conv_batchnorm_drop_rate` is the dropout after that.
    """
    counts = checks.as_list(conv_num_filter)

    def for_each(what: str, value: Any) -> list[Any]:
        values = list(value) if isinstance(value, list | tuple) else [value] * len(counts)
        if len(values) > len(counts):
            current().ignored.append(f"the entries of {what} past the last convolution")
        if len(values) < len(counts):
            raise ConfigError(
                f"img_conv_group has {len(counts)} convolutions, but {what} lists {len(values)}"
            )
        return values[: len(counts)]

    layer = input
    for count, padding, filter_size, act, normalised, drop_rate in zip(
        counts,
        for_each("conv_padding", conv_padding),
        for_each("conv_filter_size", conv_filter_size),
        for_each("conv_act", conv_act),
        for_each("conv_with_batchnorm", conv_with_batchnorm),
        for_each("conv_batchnorm_drop_rate", conv_batchnorm_drop_rate),
        strict=True,
    ):
        layer = img_conv_layer(
            layer,
            filter_size,
            count,
            num_channels=num_channels if layer is input else None,
            act=LinearActivation() if normalised else act,
            padding=padding,
            param_attr=param_attr,
        )
        if normalised:
            layer = batch_norm_layer(layer, act, layer_attr=ExtraAttr(drop_rate=drop_rate))
        elif drop_rate:
            current().ignored.append(f"conv_batchnorm_drop_rate of {layer.name} (it has no batch norm)")
    return img_pool_layer(layer, pool_size, pool_type=pool_type, stride=pool_stride)


def small_vgg(input_image: LayerOutput, num_channels: int, num_classes: int) -> LayerOutput:
    """A small VGG network for images such as CIFAR-10's. It returns the softmax over `num_classes`.

    It has ten 3 × 3 convolutions with batch norm and dropout, in four groups of 64, 128, 256 and 512 filters,
    and a hidden layer of 512. Its five poolings each halve the image's side.
    """
    layer = input_image
    for filters, drop_rates in ((64, [0.3, 0]), (128, [0.4, 0]), (256, [0.4, 0.4, 0]), (512, [0.4, 0.4, 0])):
        layer = img_conv_group(
            layer,
            [filters] * len(drop_rates),
            pool_size=2,
            num_channels=num_channels if layer is input_image else None,
            conv_with_batchnorm=True,
            conv_batchnorm_drop_rate=drop_rates,
            pool_stride=2,
        )
    layer = dropout_layer(img_pool_layer(layer, 2, stride=2), 0.5)
    layer = fc_layer(layer, 512, LinearActivation(), layer_attr=ExtraAttr(drop_rate=0.5))
    return fc_layer(batch_norm_layer(layer), num_classes, SoftmaxActivation())
