"""Labelled images in binary files: MNIST's IDX, CIFAR-10's records and SINGA's shards."""

import math
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.text.byte_stream import ByteStream
from paddle_lite.errors import DataError

LARGEST_IMAGE = 1 << 24  # values
_CHUNK_BYTES = 1 << 20
_IDX_LABELS, _IDX_IMAGES = b"\0\0\x08\x01", b"\0\0\x08\x03"
_CIFAR_SHAPE = (3, 32, 32)


class Images(NamedTuple):
    """Consecutive images of one shape, with their labels."""

    pixels: Array  # [count, channels, height, width], as bytes or float32
    labels: Array  # int64; -1 where the files have none


def read_images(paths: Sequence[str], path: str) -> Iterator[Images]:
    """The images in `path`, which is one of `paths`. IDX labels are among those too, or lie beside it."""
    with closing(ByteStream(path)) as stream:
        start = stream.peek(8)
        if start.startswith(_IDX_IMAGES):
            yield from _idx_images(stream, _labels_file(paths, path))
        elif Path(path).name.endswith(".dat") or (start[2:] == bytes(6) and ".bin" not in Path(path).name):
            from paddle_lite.data.images.singa_shard import read_shard  # it needs protobuf

            yield from read_shard(stream)
        elif start and not start.startswith(_IDX_LABELS):
            yield from _cifar_images(stream)


def image_shape(paths: Sequence[str]) -> tuple[int, ...]:
    """The channels, height and width of the first image in the files."""
    for path in paths:
        for images in read_images(paths, path):
            return images.pixels.shape[1:]
    raise DataError(f"the data is empty: there are no images in {', '.join(paths)}")


def _starts_with(path: str, mark: bytes) -> bool:
    with closing(ByteStream(path)) as stream:
        return stream.peek(len(mark)) == mark


def _labels_file(paths: Sequence[str], path: str) -> str | None:
    """The nth file of labels goes with the nth file of images."""
    images, labels = (
        [each for each in paths if _starts_with(each, mark)] for mark in (_IDX_IMAGES, _IDX_LABELS)
    )
    if len(labels) == len(images):
        return labels[images.index(path)]
    if labels:
        raise DataError(f"there are {len(images)} IDX file(s) of images but {len(labels)} of labels: {paths}")
    beside = str(Path(path).with_name(Path(path).name.replace("images", "labels").replace("idx3", "idx1")))
    return beside if beside != path and os.path.isfile(beside) else None


def _idx_images(stream: ByteStream, labels_path: str | None) -> Iterator[Images]:
    count, height, width = struct.unpack(">4xIII", stream.exactly(16, "its header"))
    if not 0 < height * width <= LARGEST_IMAGE:
        raise DataError(
            f"{stream.path} claims images of {height} x {width}; the limit is {LARGEST_IMAGE:,} values"
        )
    labels = _idx_labels(labels_path, count, stream.path) if labels_path else None
    step = max(1, _CHUNK_BYTES // (height * width))
    for first in range(0, count, step):
        size = min(step, count - first)
        data = stream.exactly(size * height * width, f"the {count:,} images that its header claims")
        own = np.full(size, -1) if labels is None else labels[first : first + size].astype(np.int64)
        yield Images(np.frombuffer(data, np.uint8).reshape(size, 1, height, width), own)
    if stream.peek(1):
        raise DataError(f"{stream.path} holds more than the {count:,} images that its header claims")


def _idx_labels(path: str, count: int, images_path: str) -> Array:
    with closing(ByteStream(path)) as stream:
        if stream.exactly(8, "its header") != _IDX_LABELS + struct.pack(">I", count):
            raise DataError(f"{path} is not an IDX file of {count:,} labels, as {images_path} needs")
        return np.frombuffer(stream.exactly(count, f"the {count:,} labels that its header claims"), np.uint8)


def _cifar_images(stream: ByteStream) -> Iterator[Images]:
    record = 1 + math.prod(_CIFAR_SHAPE)
    while data := stream.read(_CHUNK_BYTES // record * record):
        if len(data) % record or max(data[::record]) > 9:
            raise DataError(
                f"{stream.path} is not an IDX file of bytes, a shard.dat, or a whole CIFAR-10 binary file "
                f"(records of {record} bytes that begin with a label from 0 to 9)"
            )
        rows = np.frombuffer(data, np.uint8).reshape(-1, record)
        yield Images(rows[:, 1:].reshape(-1, *_CIFAR_SHAPE), rows[:, 0].astype(np.int64))
