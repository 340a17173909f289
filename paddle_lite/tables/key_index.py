"""A hash table from 64-bit keys to rows. Whole keys are kept, so two never share a row."""

import numpy as np

from paddle_lite._kernels import keys as kernels
from paddle_lite.arrays import Array, Indices
from paddle_lite.tables.memory import Pages

# `row` is above 0, or minus the occurrences of a key that still waits for one. `seen` is a step.
ENTRY = np.dtype([("key", "i8"), ("row", "i4"), ("seen", "u4")])
_FULLEST = 0.5  # beyond this, probes mispredict often enough to slow a step
MOST_BYTES_PER_KEY = int(2 * ENTRY.itemsize / _FULLEST)


def entries_of(keys: Array, rows: Array, seen: Array | int = 0) -> Array:
    entries = np.empty(len(keys), ENTRY)
    entries["key"], entries["row"], entries["seen"] = keys, rows, seen
    return entries


class KeyIndex:
    def __init__(self, parameter: str) -> None:
        self._parameter = parameter
        self._slots = np.zeros(1024, ENTRY)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes

    def _make_room(self, more: int) -> None:
        size = len(self._slots)
        while self._count + more > size * _FULLEST:
            size *= 2
        if size > len(self._slots):
            old, self._slots = self._slots, Pages(size * ENTRY.itemsize, self._parameter).bytes.view(ENTRY)
            kernels.place(self._slots, old)

    def find(self, keys: Indices, threads: int = 1) -> tuple[Indices, Indices]:
        """Each key's row, or 0; and the positions of those with none."""
        rows, absent = np.empty((2, len(keys)), np.int64)
        return rows, absent[: kernels.find(self._slots, keys, rows, absent, threads)]

    def admit(
        self, keys: Indices, counts: Indices | None, min_count: int, row_keys: Indices, next_row: int
    ) -> tuple[Indices, int]:
        """Counts keys that have no row. Returns their rows now, or 0, and the next free row."""
        self._make_room(len(keys))
        rows = np.empty_like(keys)
        added, next_row = kernels.admit(self._slots, keys, counts, min_count, row_keys, next_row, rows)
        self._count += added
        return rows, next_row

    def stamp(self, keys: Indices, step: int) -> None:
        kernels.stamp(self._slots, keys, step)

    def add(self, entries: Array) -> bool:
        """Whether every key was new."""
        self._make_room(len(entries))
        added = kernels.place(self._slots, entries)
        self._count += added
        return added == len(entries)

    def entries_for(self, keys: Indices) -> Array:
        entries = np.empty(len(keys), ENTRY)
        kernels.fetch(self._slots, keys, entries)
        return entries

    def entries(self, waiting_only: bool = False) -> Array:
        rows = self._slots["row"]
        return self._slots[rows < 0 if waiting_only else rows != 0]
