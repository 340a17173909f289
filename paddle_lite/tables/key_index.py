"""A hash table from 64-bit keys to rows. Whole keys are kept, so two never share a row."""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from paddle_lite._kernels import keys as kernels
from paddle_lite.arrays import Array, Indices
from paddle_lite.tables.changes import Change, assignment
from paddle_lite.tables.memory import Pages

# `row` is above 0, or minus the occurrences of a key that still waits for one. `seen` is a step.
ENTRY = np.dtype([("key", "i8"), ("row", "i4"), ("seen", "u4")])
_FULLEST = 0.5  # beyond this, probes mispredict often enough to slow a step
MOST_BYTES_PER_KEY = int(2 * ENTRY.itemsize / _FULLEST)


def entries_of(keys: Array, rows: Array, seen: Array | int = 0) -> Array:
    """Packs parallel arrays into one array of `ENTRY`."""
    entries = np.empty(len(keys), ENTRY)
    entries["key"], entries["row"], entries["seen"] = keys, rows, seen
    return entries


class Admission(NamedTuple):
    """What a batch's keys would do to the index. Nothing happens until `changes` are committed."""

    rows: Indices  # of each key; 0 if it still waits
    admitted: Indices  # the keys that get a row, in the order of the rows
    entries: Array  # for the index, with free ones among them
    known: int  # the length of the index with them
    changes: list[Change]  # these store them


class KeyIndex:
    """Finds each key's row, and counts the occurrences of keys that have none yet."""

    def __init__(self, parameter: str) -> None:
        self._parameter = parameter
        self._slots = np.zeros(1024, ENTRY)
        self._count = 0
        self._storing = threading.Lock()  # held while an admission is stored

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
            larger = Pages(size * ENTRY.itemsize, self._parameter).bytes.view(ENTRY)
            kernels.place(larger, self._slots)
            self._slots = larger

    def slots_with_room(self, more: int) -> Array:
        """The hash table, for a kernel that adds up to `more` keys. `count_added` must follow."""
        # Few of them are new, as a rule, so the room for all of them may be tighter.
        self._make_room(max(0, more - len(self._slots) // 4))
        return self._slots

    def count_added(self, added: int) -> None:
        self._count += added

    def find(self, keys: Indices, threads: int = 1) -> tuple[Indices, Indices]:
        """Each key's row, or 0; and the positions of those with none."""
        rows, absent = np.empty((2, len(keys)), np.int64)
        return rows, absent[: kernels.find(self._slots, keys, rows, absent, threads)]

    def find_ahead(self, keys: Indices) -> Indices:
        """The rows of `find`, for another thread than the one that admits keys."""
        with self._storing:
            return self.find(keys)[0]

    def plan_admission(
        self, keys: Indices, counts: Indices | None, min_count: int, next_row: int
    ) -> Admission:
        """Counts keys that have no row. Those that reach `min_count` get one, from `next_row` on."""
        self._make_room(len(keys))
        entries = np.zeros(2 << len(keys).bit_length(), ENTRY)
        rows, admitted = np.empty_like(keys), np.empty_like(keys)
        added, given = kernels.admit(self._slots, keys, counts, min_count, next_row, entries, rows, admitted)
        count = self._count + added
        place, lock = partial(kernels.place, self._slots, entries), self._storing
        changes: list[Change] = [lock.acquire, place, lock.release, assignment(self, _count=count)]
        return Admission(rows, admitted[:given], entries, count, changes)

    def plan_stamp(self, keys: Indices, step: int) -> Change:
        return partial(kernels.stamp, self._slots, keys, step)

    def entries_after(self, arrivals: Array, keys: Indices, step: int) -> Array:
        """All entries as they will be once the planned `arrivals` are stored, and `keys` are stamped."""
        slots = self._slots.copy()
        kernels.place(slots, arrivals)
        kernels.stamp(slots, keys, step)
        entries: Array = slots[slots["row"] != 0]
        return entries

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

    def waiting_entries(self) -> Array:
        return self._slots[self._slots["row"] < 0]
