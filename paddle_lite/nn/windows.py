"""Where the windows of a convolution or a pooling lie on an image."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from paddle_lite.errors import ConfigError


class Windows(NamedTuple):
    """The sides of an image, of a window and of the output, in the order that the kernels read them."""

    channels: int
    height: int
    width: int
    window_height: int
    window_width: int
    stride_y: int
    stride_x: int
    padding_y: int
    padding_x: int
    out_height: int
    out_width: int

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Reads a layer's options.

        "image" is [channels, height, width], and "window", "stride" and "padding" are each [y, x]. With
        "rounding" "ceil" in place of "floor", a last window may reach past the padding.
        """
        image, window, stride, padding = (options[key] for key in ("image", "window", "stride", "padding"))
        rounds_up, counts = options.get("rounding") == "ceil", []
        for side, size, step, margin in zip(image[1:], window, stride, padding, strict=True):
            counts.append((side + 2 * margin - size + (step - 1 if rounds_up else 0)) // step + 1)
        if min(counts) < 1:
            raise ConfigError(
                f"a window of {window[0]} x {window[1]} does not fit in an image of {image[1]} x {image[2]}; "
                "make it smaller, or add padding"
            )
        return cls._make((*image, *window, *stride, *padding, *counts))
