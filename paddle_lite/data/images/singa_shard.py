"""SINGA's mean images, and its shard.dat: a run of keys and values, each after its size."""

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import count, groupby, islice
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.images.files import LARGEST_IMAGE, Images
from paddle_lite.data.text.byte_stream import ByteStream
from paddle_lite.errors import DataError
from paddle_lite.protos import message_classes

_MESSAGES = message_classes(
    {
        "Record": "5:image:Image",
        "Image": "1:shape:int32[] 2:label:int32 3:pixel:bytes 4:data:float[packed]",
        "CaffeBlob": "5:data:float[packed]",
    }
)
_LARGEST_RECORD = 4 * LARGEST_IMAGE + 1024
_CHUNK_VALUES = 1 << 20


def read_shard(stream: ByteStream) -> Iterator[Images]:
    """The shard's images, in runs that have one shape and type."""
    for (shape, _), alike in groupby(_records(stream), lambda record: (record[0].shape, record[0].dtype)):
        while chunk := list(islice(alike, max(1, _CHUNK_VALUES // math.prod(shape)))):
            pixels, labels = zip(*chunk, strict=True)
            yield Images(np.array(pixels), np.array(labels, np.int64))


def _records(stream: ByteStream) -> Iterator[tuple[Array, int]]:
    for number in count(1):
        if not stream.peek(1):
            return
        place = f"{stream.path}, record {number}"
        if _sized(stream, place) is None or not (value := _sized(stream, place)):
            raise DataError(f"{place} is empty or cut short; copy or create the shard again")
        try:
            image = _MESSAGES["Record"].FromString(value).image
        except DecodeError:
            raise DataError(f"{place} is not a SINGA record; create the shard again") from None
        yield _pixels(image, place), image.label


def _sized(stream: ByteStream, place: str) -> bytes | None:
    """None if the file ends first."""
    if len(header := stream.read(8)) < 8:
        return None
    if (size := int.from_bytes(header, "little")) > _LARGEST_RECORD:
        raise DataError(
            f"{place} claims {size:,} bytes, over the limit of {_LARGEST_RECORD:,}; is this a shard?"
        )
    data = stream.read(size)
    return data if len(data) == size else None


def _pixels(image: Any, place: str) -> Array:
    values = np.frombuffer(raw, np.uint8) if (raw := image.pixel) else np.array(image.data, np.float32)
    shape = tuple(image.shape)
    if not 1 <= len(shape) <= 3 or min(shape) < 1 or math.prod(shape) != len(values):
        raise DataError(f"{place}: its {len(values)} values are not an image of shape {list(shape[:8])}")
    if not raw and not np.isfinite(values).all():
        raise DataError(f"{place} holds values that are not finite")
    return values.reshape((1, 1, *shape)[-3:])


def read_mean(path: str) -> Floats:
    """The values of a mean image, from SINGA's file or Caffe's `binaryproto`."""
    with closing(ByteStream(path)) as stream:
        data = stream.read(_LARGEST_RECORD)
    try:
        mean = np.array(
            _MESSAGES["CaffeBlob" if "binaryproto" in path else "Image"].FromString(data).data, "f"
        )
    except DecodeError:
        raise DataError(f"{path} is not a file of a mean image") from None
    if not np.isfinite(mean).all():
        raise DataError(f"{path} holds values that are not finite")
    return mean
