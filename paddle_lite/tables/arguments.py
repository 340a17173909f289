"""Turns what callers pass into arrays that the kernels can trust.

Each array is checked where it lies, and stays there: on the host, or on the `device` that will use it.
"""

import operator
from contextlib import suppress
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from paddle_lite._kernels.tables import usual_bags
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.machine import MAX_THREADS, default_threads
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.devices import HOST, TableDevice, device_of

LARGEST_INDEX = 2**63 - 1


def whole_number(name: str, value: object, lowest: int, highest: int = LARGEST_INDEX) -> int:
    """Returns it as an int if it is an integer in that range, ends included. Floats are refused."""
    if not isinstance(value, SupportsIndex) or not lowest <= operator.index(value) <= highest:
        raise ConfigError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}")
    return operator.index(value)


def thread_count(threads: int | None) -> int:
    """Checks a `threads` argument, where None means the default for this machine."""
    return default_threads() if threads is None else whole_number("threads", threads, 1, MAX_THREADS)


def _as_array(name: str, given: ArrayLike, wanted: str, device: TableDevice) -> Array:
    if (home := device_of(given)) not in (HOST, device):
        raise DataError(f"{name} is on {home.name}, but is needed on {device.name}")
    try:
        return home.view(given)
    except (BufferError, RuntimeError, ValueError) as error:  # PyTorch raises the first two
        raise DataError(f"{name} must be an array of {wanted}: {error}") from None


def _numbers(name: str, given: ArrayLike, kinds: str, wanted: str, device: TableDevice) -> Array:
    array = given if type(given) is np.ndarray else _as_array(name, given, wanted, device)
    if array.size and array.dtype.kind not in kinds:
        raise DataError(f"{name} must hold {wanted}, not {array.dtype}")
    return array


def checked_indices(name: str, given: ArrayLike, limit: int | None, device: TableDevice = HOST) -> Indices:
    """With no limit, they are keys."""
    array = _numbers(name, given, "iu", "integers", device)
    if array.ndim != 1:
        raise DataError(f"{name} must have one dimension, not the shape {array.shape}")
    home = device_of(array)
    indices = home.private_indices(array)
    if limit is not None and not home.all_below(indices, limit):
        place = int(np.argmax(home.download(indices).view(np.uint64) >= limit))
        raise DataError(f"{name}[{place}] is {int(array[place])}, outside 0 to {limit - 1}")
    return indices


def shaped_numbers(
    name: str, given: ArrayLike, shape: tuple[int | None, ...], device: TableDevice = HOST
) -> Array:
    """None in `shape` allows any size."""
    array = _numbers(name, given, "fiub", "numbers", device)
    if array.shape != shape and (
        array.ndim != len(shape)
        or any(size not in (None, got) for size, got in zip(shape, array.shape, strict=True))
    ):
        raise DataError(f"{name} must have the shape {str(shape).replace('None', 'any')}, not {array.shape}")
    return array


def checked_floats(
    name: str, given: ArrayLike, shape: tuple[int | None, ...], device: TableDevice = HOST
) -> Floats:
    """Returns a contiguous float32 array of that shape, which stays on its own device."""
    array = shaped_numbers(name, given, shape, device)
    return device_of(array).upload(array, np.float32)


def check_finite(name: str, values: Floats, threads: int, first_row: int = 0) -> None:
    """`values` come from `checked_floats`, and begin at that row of what the caller passed."""
    home = device_of(values)
    if not home.all_finite(values, threads):
        on_host = home.download(values)
        place = np.unravel_index(np.isfinite(on_host).argmin(), on_host.shape)
        subscript = ", ".join(map(str, [first_row + place[0], *place[1:]]))
        raise DataError(
            f"{name}[{subscript}] is {on_host[place]} in float32; a table takes only finite numbers"
        )


def _checked_offsets(given: ArrayLike, count: int, device: TableDevice) -> Indices:
    offsets = checked_indices("offsets", given, None, device)
    home = device_of(offsets)
    if home.rises_to(offsets, count):
        return offsets
    offsets = checked_indices("offsets", home.download(home.view(given)), count + 1)
    if not len(offsets) or offsets[0] != 0 or offsets[-1] != count:
        raise DataError(f"offsets must start with 0 and end with len(ids), {count}: one entry more than bags")
    raise DataError(f"offsets must not fall, but offsets[{(offsets[1:] < offsets[:-1]).argmax() + 1}] does")


def _as_keys(given: ArrayLike) -> ArrayLike:
    """NumPy makes floats of a list that holds both signed and unsigned 64-bit numbers."""
    if not isinstance(given, list | tuple):
        return given
    with suppress(TypeError):  # the usual check names anything but whole numbers
        keys = [operator.index(key) for key in given]
        if max(keys, default=0) > LARGEST_INDEX:
            if min(keys) < -(2**63) or max(keys) >= 2**64:
                raise DataError("ids must fit in 64 bits, signed or unsigned")
            return np.array([key % 2**64 for key in keys], np.uint64)
    return given


def checked_bags(
    ids: ArrayLike,
    offsets: ArrayLike | None,
    weights: ArrayLike | None,
    rows: int | None,
    device: TableDevice = HOST,
) -> Bags:
    """Checks the arguments of a lookup or an update. `rows` is None for a keyed table."""
    if weights is None and (usual := usual_bags(ids, offsets, rows)):
        return Bags(usual.ids, usual.offsets)
    ids = checked_indices("ids", _as_keys(ids) if rows is None else ids, rows, device)
    return Bags(
        ids,
        None if offsets is None else _checked_offsets(offsets, len(ids), device),
        None if weights is None else checked_floats("weights", weights, (len(ids),), device),
    )
