"""Gathers chunks into a pool."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data import samples
from paddle_lite.data.batch import Batch
from paddle_lite.data.shuffling.pool_memory import pool_memory
from paddle_lite.records import mutable_record

_FIRST_SHARE = 1 / 32  # of a pool. Less data than this may well be all there is.
_SLACK = 1.25  # for later chunks whose slots have other sizes


@mutable_record
class _Room:
    spare: Array  # bytes

    def holding(self, array: Array) -> Array:
        """A copy that follows the last one, or the array itself if it does not fit."""
        if array.nbytes > len(self.spare):
            return array
        copy, self.spare = self.spare[: array.nbytes].view(array.dtype), self.spare[array.nbytes :]
        np.copyto(copy := copy.reshape(array.shape), array)
        return copy


def _arrays_of(chunk: Batch) -> Iterator[tuple[tuple[str, str], Array]]:
    for name, slot in chunk.slots.items():
        for field in ("ids", "values"):
            if (array := getattr(slot, field)) is not None:
                yield (name, field), array


class Pile:
    """Large ids and values go to their place in the pool as they come, while they are still in the cache.

    A chunk's memory then serves for the next one, and pools take half as much.
    """

    def __init__(self) -> None:
        self.chunks: list[Batch] = []
        self._rooms: dict[tuple[str, str], _Room] | None = None  # by slot and field

    def add(self, chunk: Batch, share: float) -> None:
        """With this chunk, the pool has that share of all that it can take."""
        self.chunks.append(self._placed(chunk))
        if self._rooms is None and len(self.chunks) > 1 and _FIRST_SHARE <= share < 1 / 2:
            sizes: Counter[tuple[str, str]] = Counter()
            for key, array in (each for held in self.chunks for each in _arrays_of(held)):
                sizes[key] += int(array.nbytes / share)
            large = {key: size for key, size in sizes.items() if size >= samples.OWN_PAGES_BYTES}
            self._rooms = {key: _Room(pool_memory(int(_SLACK * size))) for key, size in large.items()}
            self.chunks = list(map(self._placed, self.chunks))

    def _placed(self, chunk: Batch) -> Batch:
        if not self._rooms:
            return chunk
        slots = dict(chunk.slots)
        for (name, field), array in _arrays_of(chunk):
            if room := self._rooms.get((name, field)):
                slots[name] = replace(slots[name], **{field: room.holding(array)})
        return Batch(slots, chunk.size)
