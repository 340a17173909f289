"""Turns what callers pass into arrays that the kernels can trust."""

import operator
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.machine import MAX_THREADS, default_threads
from paddle_lite.tables.bags import Bags

LARGEST_INDEX = 2**63 - 1


def whole_number(name: str, value: object, lowest: int, highest: int = LARGEST_INDEX) -> int:
    if not isinstance(value, SupportsIndex) or not lowest <= operator.index(value) <= highest:
        raise ConfigError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}")
    return operator.index(value)


def thread_count(threads: int | None) -> int:
    return default_threads() if threads is None else whole_number("threads", threads, 1, MAX_THREADS)


def _numbers(name: str, given: ArrayLike, kinds: str, wanted: str) -> Array:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise DataError(f"{name} must be an array of {wanted}: {error}") from None
    if array.size and array.dtype.kind not in kinds:
        raise DataError(f"{name} must hold {wanted}, not {array.dtype}")
    return array


def checked_indices(name: str, given: ArrayLike, limit: int | None) -> Indices:
    """A private copy, so that nothing can change it before the kernel runs. With no limit, they are keys."""
    array = _numbers(name, given, "iu", "integers")
    if array.ndim != 1:
        raise DataError(f"{name} must have one dimension, not the shape {array.shape}")
    indices = array.astype(np.int64)
    unsigned = indices.view(np.uint64)  # negative numbers become huge ones
    if limit is not None and len(indices) and unsigned.max() >= limit:
        place = int(np.argmax(unsigned >= limit))
        raise DataError(f"{name}[{place}] is {array[place]}, outside 0 to {limit - 1}")
    return indices


def shaped_numbers(name: str, given: ArrayLike, shape: tuple[int | None, ...]) -> Array:
    """None in `shape` allows any size."""
    array = _numbers(name, given, "fiub", "numbers")
    if array.ndim != len(shape) or any(
        size not in (None, got) for size, got in zip(shape, array.shape, strict=True)
    ):
        raise DataError(f"{name} must have the shape {str(shape).replace('None', 'any')}, not {array.shape}")
    return array


def checked_floats(name: str, given: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    return np.require(shaped_numbers(name, given, shape), np.float32, ["C", "A"])


def checked_bags(
    ids: ArrayLike, offsets: ArrayLike | None, weights: ArrayLike | None, rows: int | None
) -> Bags:
    ids = checked_indices("ids", ids, rows)
    if offsets is not None:
        offsets = checked_indices("offsets", offsets, len(ids) + 1)
        if not len(offsets) or offsets[0] != 0 or offsets[-1] != len(ids):
            raise DataError(
                f"offsets must start with 0 and end with len(ids), {len(ids)}: one entry more than bags"
            )
        if (falls := offsets[1:] < offsets[:-1]).any():
            raise DataError(f"offsets must not fall, but offsets[{falls.argmax() + 1}] does")
    return Bags(ids, offsets, None if weights is None else checked_floats("weights", weights, (len(ids),)))
