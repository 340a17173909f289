"""Batches of images and their labels."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.bad_lines import Report
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.data.file_reader import Reading, Rows
from paddle_lite.data.images.files import Images, image_shape, read_images
from paddle_lite.data.indexed_reader import IndexedReader, MappedArrays
from paddle_lite.data.reader import layer_size
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource, Job


class ImageReader(IndexedReader):
    """The option "labels" lists data layers, and "images" says what each of the others gets.

    That is (pixels − "mean")·"scale" − "shift", cut down to a square of side "crop": the middle one, or in
    training a random one. With "mirror", training flips half of the images from left to right.
    """

    def __init__(self, source: DataSource, job: Job, reading: Reading) -> None:
        super().__init__(source, job, reading)
        self._shape = image_shape(self.paths)
        self._views: dict[str, dict[str, Any]] = {
            name: view | {"mean": np.array(view["mean"], np.float32)} if "mean" in view else view
            for name, view in source.options["images"].items()
        }
        if tuple(source.options.get("shape", self._shape)) != self._shape:
            raise DataError(f"{self.description} has images of {self._shape}, not {source.options['shape']}")
        self._labels = [name for name in source.options["labels"] if name in job.inputs and reading.labelled]
        self.label = next(iter(self._labels), None)
        self.slots = {name: SlotType("index", layer_size(job, name)) for name in self._labels}
        for name, view in self._views.items():
            side = view.get("crop")
            self.slots[name] = SlotType("dense", self._shape[0] * side**2 if side else math.prod(self._shape))
        self.read_ahead()

    @cached_property
    def _images(self) -> MappedArrays:
        classes = [self.slots[name].dim for name in self._labels]
        return self.unpack((chunk for path in self.paths for chunk in self._read(path)), classes)

    def sample_count(self) -> int:
        return len(self._images[0])

    def gather(self, samples: Indices, rng: np.random.Generator) -> Batch:
        pixels, labels = self._images
        return self._batch(
            Images(pixels.take(samples, axis=0), labels[samples]), rng if self.training else None
        )

    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        return (Rows(self._batch(images, None)) for images in self._read(path))

    @cached_property
    def _pixel_type(self) -> np.dtype[Any]:
        return next(chunk for path in self.paths for chunk in read_images(self.paths, path)).pixels.dtype

    def _read(self, path: str) -> Iterator[Images]:
        done = 0
        for images in read_images(self.paths, path):
            if (images.pixels.shape[1:], images.pixels.dtype) != (self._shape, self._pixel_type):
                raise DataError(
                    f"{path}, image {done + 1}: it is {images.pixels.shape[1:]} of {images.pixels.dtype}, "
                    f"but the first is {self._shape} of {self._pixel_type}"
                )
            for name in self._labels:
                _check_labels(images.labels, self.slots[name].dim, path, done)
            done += len(images.labels)
            yield images

    def _batch(self, images: Images, rng: np.random.Generator | None) -> Batch:
        slots = {name: Slot(values=_prepared(images.pixels, view, rng)) for name, view in self._views.items()}
        return Batch(slots | dict.fromkeys(self._labels, Slot(ids=images.labels)), len(images.labels))


def _check_labels(labels: Array, classes: int, path: str, done: int) -> None:
    if (wrong := np.flatnonzero((labels < 0) | (labels >= classes))).size:
        if labels[wrong[0]] == -1:
            raise DataError(f"{path} has no labels; name the file of its labels too")
        raise DataError(
            f"{path}, image {done + wrong[0] + 1}: the label {labels[wrong[0]]} is not one of the model's "
            f"{classes} classes, 0 to {classes - 1}"
        )


def _prepared(pixels: Array, view: dict[str, Any], rng: np.random.Generator | None) -> Floats:
    values, (count, channels, height, width) = pixels.astype(np.float32), pixels.shape
    if "mean" in view:
        values -= view["mean"].reshape(channels, height, width)
    if side := view.get("crop"):
        top, left = (
            rng.integers(room + 1, size=count) if rng else room // 2 for room in (height - side, width - side)
        )
        values = sliding_window_view(values, (side, side), (2, 3))[np.arange(count), :, top, left]
    if rng and view.get("mirror"):
        flipped = rng.random(count) < 0.5
        values[flipped] = values[flipped, :, :, ::-1]
    values *= view["scale"]
    if view.get("shift"):
        values -= view["shift"]
    return np.ascontiguousarray(values).reshape(count, -1)
