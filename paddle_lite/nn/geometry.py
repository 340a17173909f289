"""What a config says about an image layer's input, as an argument of `Input`."""

from typing import TypeAlias

from paddle_lite.records import record

__all__ = ["Conv", "Image", "Norm", "Pool"]

ImageShape: TypeAlias = tuple[int, int, int]  # channels, height, width


@record
class Conv:
    """The filters of a low-level convolution, which `img_conv_layer` explains.

        Layer("c", "conv", inputs=Input("x", conv=Conv(3, channels=1)), num_filters=8, shared_biases=True)

    The types `exconv` and `cudnn_conv` are the same. `shared_biases` is False by default here. Each y value
    defaults to the x one.
    """

    filter_size: int
    channels: int | None = None
    padding: int = 0
    stride: int = 1
    groups: int = 1
    filter_size_y: int | None = None
    padding_y: int | None = None
    stride_y: int | None = None


@record
class Pool:
    """The windows of a low-level image pooling, which `img_pool_layer` explains.

        Layer("p", "pool", inputs=Input("x", pool=Pool("max-projection", 8, size_x=2, stride=2)))

    `pool_type` is `max-projection` or `avg-projection`. Each y value defaults to the x one, and the layer
    takes `ceil_mode`.
    """

    pool_type: str
    channels: int | None
    size_x: int
    size_y: int | None = None
    stride: int = 1
    stride_y: int | None = None
    padding: int = 0
    padding_y: int | None = None


@record
class Image:
    """The number of channels for a low-level batch norm, which `batch_norm_layer` explains.

    Layer("n", "batch_norm", inputs=Input("x", image=Image(8), initial_mean=1, initial_std=0))
    """

    channels: int | None = None


@record
class Norm:
    """The settings of a low-level response normalisation, which `img_cmrnorm_layer` explains.

        Layer("n", "norm", inputs=Input("x", norm=Norm("cmrnorm-projection", 8, 5, 0.0128, 0.75)))

    `norm_type` has no other value.
    """

    norm_type: str
    channels: int | None
    size: int
    scale: float
    pow: float
