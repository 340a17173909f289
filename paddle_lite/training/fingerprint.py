"""Tells one set of samples from another, however they are cut into batches or dealt to trainers."""

from collections.abc import Iterable, Iterator

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Batch, Slot

MODULUS = 2**53  # every reader of JSON keeps such numbers exactly


class Fingerprint:
    """The sum of the samples' hashes."""

    def __init__(self) -> None:
        self.value = 0

    def adding(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            hashes = np.ones(batch.size, np.uint64)
            for _, slot in sorted(batch.slots.items()):
                hashes = _mixed(hashes + _sample_hashes(slot))
            self.value = (self.value + int(hashes.sum())) % MODULUS
            yield batch


def _sample_hashes(slot: Slot) -> Array:
    if slot.ids is None:
        assert slot.values is not None
        columns = _mixed(np.arange(1, slot.values.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
        hashes = slot.values.view(np.uint32) @ columns
    else:
        hashes = slot.ids.astype(np.uint64)
    if slot.offsets is not None:
        values = np.ones(1, np.float32) if slot.values is None else slot.values
        hashes = _sums(_mixed(hashes) + values.view(np.uint32), slot.offsets)
    return hashes if slot.starts is None else _sums(hashes, slot.starts)


def _sums(hashes: Array, offsets: Indices) -> Array:
    totals = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(_mixed(hashes), out=totals[1:])
    return np.diff(totals[offsets])


def _mixed(values: Array) -> Array:
    """SplitMix64's finalizer."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = values ^ (values >> np.uint64(31))
    return mixed
