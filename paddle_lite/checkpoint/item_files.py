"""A recommender's list of items, as the files of its checkpoint. They are its only raw values."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.files import DamagedCheckpoint, npy_header, read_npy, verify
from paddle_lite.checkpoint.layout import KEYS
from paddle_lite.checkpoint.manifest import Manifest
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.data.items import Items
from paddle_lite.errors import PaddleLiteError
from paddle_lite.job.matching import matching_of
from paddle_lite.tables.arguments import checked_bags, checked_floats

_FOLDER = f"{KEYS}/items"


def item_files(items: Items | None) -> dict[str, bytes]:
    """By name in the checkpoint."""
    arrays = items.to_arrays() if items else {}
    return {f"{_FOLDER}/{name}.npy": npy_header(x.dtype, x.shape) + x.tobytes() for name, x in arrays.items()}


def read_item_arrays(path: Path, manifest: Manifest) -> dict[str, Array]:
    """The files, which `items_from` turns into a list."""
    names = [name for name in manifest.files if name.startswith(f"{_FOLDER}/")]
    for name in names:
        verify(path / name, manifest.files[name])
    return {Path(name).stem: read_npy(path / name) for name in names}


def items_from(arrays: Mapping[str, Array], path: Path, manifest: Manifest) -> Items | None:
    """None unless the checkpoint's model matches users with items."""
    if not (matching := matching_of(manifest.setup.job)):
        return None
    try:
        items = Items.from_arrays(arrays, matching.item_data(manifest.setup.job))
        _check(items, manifest.setup.slots)
    except (PaddleLiteError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedCheckpoint(path / _FOLDER, f"it is no list of this model's items ({error})") from error
    return items


def _check(items: Items, types: Mapping[str, SlotType]) -> None:
    """The kernels trust these arrays."""
    count = len(items.names)
    if not (count and isinstance(items.names, list) and all(isinstance(x, str) for x in items.names)):
        raise ValueError("it has no names")
    if any(x.dtype != np.int64 or x.shape != (count,) for x in (items.keys, items.counts)):
        raise ValueError("each item needs a key and a count")
    if len(items.places) != count or items.counts.min() < 0:
        raise ValueError("an item is listed twice, or has a count below 0")
    for name, slot in items.features.slots.items():
        if _checked_samples(slot, types[name]) != count:
            raise ValueError(f"{name!r} does not describe each item")


def _checked_samples(slot: Slot, kind: SlotType) -> int:
    """The number of samples in the slot, once it is known to have that type."""
    given = [array for array in (slot.ids, slot.offsets, slot.starts) if array is not None]
    needed = [kind.kind != "dense", kind.kind.startswith("sparse"), kind.depth > 0]
    if [array is not None for array in (slot.ids, slot.offsets, slot.starts)] != needed:
        raise ValueError("an array is missing, or has no place")
    if any(x.dtype != np.int64 for x in given) or (
        slot.values is not None and slot.values.dtype != np.float32
    ):
        raise ValueError("an array has the wrong type")
    if slot.ids is None:
        values = np.asarray(slot.values)
        rows = len(checked_floats("values", values, (len(values), kind.dim)))
    else:
        rows = len(checked_bags(slot.ids, slot.offsets, slot.values, kind.dim or None))
    return len(checked_bags(np.arange(rows), slot.starts, None, None))
