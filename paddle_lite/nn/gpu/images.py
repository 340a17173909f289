"""Convolution and pooling. On the backward pass each pixel gathers from its windows, so it has one writer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.gpu.intrinsics import f32, i64, larger, smaller
from paddle_lite.nn.windows import Windows
from paddle_lite.records import record
from paddle_lite.tables.gpu.device import CudaDevice

_VALUES_PER_PIECE = 2**26  # of unfolded images


@record
class Axis:
    """The windows along one side of an image."""

    side: int
    window: int
    stride: int
    padding: int
    count: int

    def start(self, window: Any) -> Any:
        """It may lie in the padding."""
        return window * self.stride - self.padding

    def first_pixel(self, window: Any) -> Any:
        return larger(self.start(window), i64(0))

    def stop_pixel(self, window: Any) -> Any:
        return smaller(self.start(window) + self.window, i64(self.side))

    def first_window(self, pixel: Any) -> Any:
        return larger(pixel + self.padding - self.window + self.stride, i64(0)) // self.stride

    def stop_window(self, pixel: Any) -> Any:
        return smaller((pixel + self.padding) // self.stride + 1, i64(self.count))


def axes_of(w: Windows) -> tuple[Axis, Axis]:
    """The vertical axis of the windows, and then the horizontal one."""
    return (
        Axis(w.height, w.window_height, w.stride_y, w.padding_y, w.out_height),
        Axis(w.width, w.window_width, w.stride_x, w.padding_x, w.out_width),
    )


@record
class Unfolding:
    """Columns are [channel, window's y, window's x, image, output's y, output's x]."""

    y: Axis
    x: Axis
    channels: int

    def unfold(self, thread: Any, images: Any, count: Any, columns: Any) -> None:
        line = thread // self.x.count
        image = line // self.y.count % count
        tap = line // self.y.count // count
        y = self.y.start(line % self.y.count) + tap // self.x.window % self.y.window
        x = self.x.start(thread % self.x.count) + tap % self.x.window
        plane = image * self.channels + tap // (self.y.window * self.x.window)
        inside = (y >= 0) & (y < self.y.side) & (x >= 0) & (x < self.x.side)
        columns[thread] = images[(plane * self.y.side + y) * self.x.side + x] if inside else f32(0)

    def fold(self, thread: Any, columns: Any, count: Any, images: Any) -> None:
        x = thread % self.x.side
        y = thread // self.x.side % self.y.side
        plane = thread // (self.y.side * self.x.side)
        total = f32(0)
        for line in range(self.y.first_window(y), self.y.stop_window(y)):
            tap_line = plane % self.channels * self.y.window + y - self.y.start(line)
            for place in range(self.x.first_window(x), self.x.stop_window(x)):
                tap = tap_line * self.x.window + x - self.x.start(place)
                image = tap * count + plane // self.channels
                total += columns[(image * self.y.count + line) * self.x.count + place]
        images[thread] = total


@record
class Pooling:
    """The trace holds each window's winning pixel for "first_max", and its maximum for "every_max"."""

    y: Axis
    x: Axis
    reduction: str

    def pool(self, thread: Any, images: Any, outputs: Any, trace: Any) -> None:
        place = thread % self.x.count
        line = thread // self.x.count % self.y.count
        plane = thread // (self.y.count * self.x.count)
        result = f32(0)
        winner = i64(-1)
        for y in range(self.y.first_pixel(line), self.y.stop_pixel(line)):
            for x in range(self.x.first_pixel(place), self.x.stop_pixel(place)):
                value = images[(plane * self.y.side + y) * self.x.side + x]
                if self.reduction == "sum":
                    result += value
                elif (winner < 0) | (value > result) | (value != value):
                    result = value
                    winner = y * self.x.side + x
        outputs[thread] = result
        if self.reduction == "first_max":
            trace[thread] = winner
        if self.reduction == "every_max":
            trace[thread] = result

    def takes(self, images: Any, trace: Any, pixel: Any, window: Any) -> Any:
        if self.reduction == "first_max":
            return trace[window] == pixel % (self.y.side * self.x.side)
        if self.reduction == "every_max":
            return trace[window] == images[pixel]
        return True

    def spread(self, thread: Any, d: Any, images: Any, trace: Any, d_images: Any) -> None:
        x = thread % self.x.side
        y = thread // self.x.side % self.y.side
        plane = thread // (self.y.side * self.x.side)
        total = f32(0)
        for line in range(self.y.first_window(y), self.y.stop_window(y)):
            for place in range(self.x.first_window(x), self.x.stop_window(x)):
                window = (plane * self.y.count + line) * self.x.count + place
                if self.takes(images, trace, thread, window):
                    total += d[window]
        d_images[thread] = total


class Convolution:
    """cuBLAS multiplies each group's filters with the unfolded images, a piece of the batch at a time."""

    def __init__(self, gpu: CudaDevice, weight: Floats, windows: Windows) -> None:
        self._gpu, self._kernels = gpu, Unfolding(*axes_of(windows), windows.channels)
        self._taps = windows.channels * windows.window_height * windows.window_width
        self._places = windows.out_height * windows.out_width
        self._filters, depth = weight.shape
        self._groups = self._taps // depth
        self._weight = gpu.upload(weight).reshape(self._groups, -1, depth)

    def _pieces(self, images: Floats) -> Iterator[slice]:
        count = max(1, _VALUES_PER_PIECE // (self._taps * self._places))
        return (slice(first, first + count) for first in range(0, len(images), count))

    def _unfolded(self, images: Floats) -> Floats:
        columns = self._gpu.empty((self._groups, self._taps // self._groups, len(images) * self._places))
        self._gpu.launch(
            self._kernels.unfold, columns.size, images.ravel(), i64(len(images)), columns.ravel()
        )
        return columns

    def forward(self, images: Floats) -> Floats:
        outputs = self._gpu.empty((len(images), self._filters, self._places))
        for piece in self._pieces(images):
            products = self._weight @ self._unfolded(images[piece])
            outputs[piece] = products.reshape(self._filters, -1, self._places).swapaxes(0, 1)
        return outputs.reshape(len(images), self._filters * self._places)

    def backward(
        self, d: Floats, images: Floats, to_images: bool, to_weight: bool
    ) -> tuple[Floats | None, Floats | None]:
        gpu = self._gpu
        d_images = gpu.empty(images.shape) if to_images else None
        d_weight = gpu.xp.zeros(self._weight.shape, np.float32) if to_weight else None
        for piece in self._pieces(images):
            by_filter = d[piece].reshape(-1, self._filters, self._places).swapaxes(0, 1)
            d_products = by_filter.reshape(self._groups, self._filters // self._groups, -1)
            if d_weight is not None:
                d_weight += d_products @ self._unfolded(images[piece]).swapaxes(1, 2)
            if d_images is not None:
                d_columns, part = self._weight.swapaxes(1, 2) @ d_products, d_images[piece]
                gpu.launch(self._kernels.fold, part.size, d_columns.ravel(), i64(len(part)), part.ravel())
        return d_images, None if d_weight is None else d_weight.reshape(self._filters, -1)
