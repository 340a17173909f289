"""What providers import from `paddle.utils.image_util`.

An image is an array of [channels, height, width], or [height, width] if it is grey. The three functions
that read or resize image files need Pillow.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.compat.python2.modules import OLD_MODULES
from paddle_lite.compat.python2.strings import string_file
from paddle_lite.errors import DataError, ResourceError


class _Pillow:
    """Pillow's `Image` as v1 had it. Providers that use only arrays do not need it installed."""

    def __getattr__(self, name: str) -> Any:
        try:
            return getattr(OLD_MODULES["PIL.Image"], name)
        except ImportError:
            raise ResourceError("reading images needs Pillow; run `pip install pillow`") from None


# v1's module passed these on through `import *`.
Image, StringIO = _Pillow(), string_file


def load_image(img_path: str, is_color: bool = True) -> Any:
    """A Pillow image. As in v1, it keeps the file's own colours whatever `is_color` says."""
    with Image.open(img_path) as image:
        return image.copy()


def resize_image(img: Any, target_size: int) -> Any:
    """Scales a Pillow image until its shorter side has that length."""
    size = [round(side * target_size / min(img.size)) for side in img.size]
    return img.resize(size, Image.Resampling.LANCZOS)


def decode_jpeg(jpeg_string: bytes | str) -> Array:
    """The pixels of a JPEG file's bytes, with the channels first. It needs Pillow."""
    pixels = np.array(Image.open(string_file(jpeg_string)))
    return np.moveaxis(pixels, 2, 0) if pixels.ndim == 3 else pixels


def flip(im: Array) -> Array:
    """Mirrors left and right."""
    return im[..., ::-1]


def crop_img(im: Array, inner_size: int, color: bool = True, test: bool = True) -> Floats:
    """A square: the central one in a test, and otherwise a random one, mirrored half of the time.

    A smaller image is first centred on zeros.
    """
    if im.ndim != 2 + bool(color):
        raise DataError(f"an image of shape {im.shape} does not go with color={color}")
    side = int(inner_size)
    if min(im.shape[-2:]) < side:
        lacking = [0] * (im.ndim - 2) + [max(side - length, 0) for length in im.shape[-2:]]
        im = np.pad(im, [(count // 2, count - count // 2) for count in lacking])
    spare = [length - side for length in im.shape[-2:]]
    top, left = (room // 2 if test else np.random.randint(room + 1) for room in spare)
    square = im[..., top : top + side, left : left + side]
    return np.array(square if test or np.random.randint(2) else flip(square), np.float32, order="C")


def preprocess_img(im: Array, img_mean: Array, crop_size: int, is_train: bool, color: bool = True) -> Floats:
    """Crops, subtracts the mean image and flattens."""
    square = crop_img(im, crop_size, color, test=not is_train)
    square -= img_mean
    return square.ravel()


def load_meta(meta_path: str, mean_img_size: int, crop_size: int, color: bool = True) -> Floats:
    """The centre of the mean image, which a pickled dict or an .npz file holds as `data_mean`."""
    with open(meta_path, "rb") as file:
        mean = np.load(file, allow_pickle=True, encoding="latin1")["data_mean"]
    shape = (3,) * bool(color) + (int(mean_img_size),) * 2
    if mean.size != np.prod(shape):
        raise DataError(f"the mean image in {meta_path} has {mean.size} values, which is not {shape}")
    return crop_img(mean.reshape(shape), crop_size, color)


def oversample(img: Sequence[Array], crop_dims: Sequence[int]) -> Floats:
    """Ten crops of each [height, width, channels] image: the corners and the centre, then those mirrored."""
    (height, width), crops = crop_dims, []
    for image in img:
        bottom, right = image.shape[0] - height, image.shape[1] - width
        corners = [(0, 0), (0, right), (bottom, 0), (bottom, right), (bottom // 2, right // 2)]
        five = [image[top : top + height, left : left + width] for top, left in corners]
        crops += five + [crop[:, ::-1] for crop in five]
    return np.array(crops, np.float32)


class ImageTransformer:
    """Reorders the axes, then the channels, then subtracts a mean image or a mean for each channel."""

    def __init__(
        self,
        transpose: Sequence[int] | None = None,
        channel_swap: Sequence[int] | None = None,
        mean: Array | None = None,
        is_color: bool = True,
    ) -> None:
        self.transpose, self.channel_swap, self.mean, self.is_color = transpose, channel_swap, mean, is_color

    def set_transpose(self, order: Sequence[int] | None) -> None:
        self.transpose = order

    def set_channel_swap(self, order: Sequence[int] | None) -> None:
        self.channel_swap = order

    def set_mean(self, mean: Array | None) -> None:
        self.mean = mean

    def transformer(self, data: Array) -> Array:
        if self.transpose is not None:
            data = data.transpose(self.transpose)
        if self.channel_swap is not None:
            data = data[list(self.channel_swap)]
        if self.mean is not None:
            data = data - (self.mean[:, None, None] if self.mean.ndim == 1 else self.mean)
        return data
