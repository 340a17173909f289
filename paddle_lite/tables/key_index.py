"""A hash table from 64-bit keys to rows. Whole keys are kept, so two never share a row."""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from paddle_lite._kernels import keys as kernels
from paddle_lite.arrays import Array, Indices
from paddle_lite.machine import memory_limit
from paddle_lite.tables.changes import Change, assignment, commit
from paddle_lite.tables.memory import Pages
from paddle_lite.tables.run_rows import Arrivals, RunRows

# `row` is above 0, or minus the occurrences of a key that still waits for one. `seen` is a step.
ENTRY = np.dtype([("key", "i8"), ("row", "i4"), ("seen", "u4")])
_FULLEST = 0.5  # beyond this, probes mispredict often enough to slow a step
MOST_BYTES_PER_KEY = int(2 * ENTRY.itemsize / _FULLEST)
MAX_KEYS = 2**31 - 1
FIRST_ROW = 2  # of a table in training
_GROWTH_IN_PLACE = 32
_LEAST_ROOM = _GROWTH_IN_PLACE << 21  # A smaller index should not be given a huge page.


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
        self._slots = self._room = np.zeros(1024, ENTRY)
        self._count = 0
        self._storing = threading.Lock()  # held while entries are added or moved

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes

    def _make_room(self, more: int) -> None:
        size = len(self._slots)
        while self._count + more > size * _FULLEST:
            size *= 2
        if size == len(self._slots):
            return
        if size <= len(self._room):
            widen = partial(kernels.widen, self._room[:size], len(self._slots))
            commit(self._stored(widen, assignment(self, _slots=self._room[:size])))
            return
        # Pages cost nothing until they are written, and fresh ones are dear. So it will grow where it lies.
        roomy = _GROWTH_IN_PLACE * size * ENTRY.itemsize
        room = size * (_GROWTH_IN_PLACE if _LEAST_ROOM <= roomy <= memory_limit() // 4 else 1)
        larger = Pages(room * ENTRY.itemsize, self._parameter).bytes.view(ENTRY)
        kernels.place(larger[:size], self._slots)
        commit([assignment(self, _room=larger, _slots=larger[:size])])

    def _stored(self, *changes: Change) -> list[Change]:
        return [self._storing.acquire, *changes, self._storing.release]

    def find(self, keys: Indices, threads: int = 1, end: int = MAX_KEYS + 1) -> tuple[Indices, Indices]:
        """Each key's row, or 0 if it has none below `end`; and the positions of the latter."""
        rows, absent = np.empty((2, len(keys)), np.int64)
        return rows, absent[: kernels.find(self._slots, keys, rows, absent, end, threads)]

    def find_ahead(self, keys: Indices) -> tuple[Indices, Indices]:
        """`find`, for another thread than the one that admits keys."""
        with self._storing:
            return self.find(keys)

    def admit_batches(self, run: RunRows, first: int, count: int, min_count: int, next_row: int) -> Arrivals:
        """Completes the rows of that many of the run's batches, at once. Nothing can undo it."""
        starts, ends = run.absent_starts[first : first + count + 1], np.empty(count, np.int64)
        admitted, counts = (
            np.empty(starts[-1] - starts[0], np.int64),
            run.ids.counts if min_count > 1 else None,
        )
        done, end = 0, next_row
        while done < count:  # Many absent keys recur, so room for them all at once would be far too much.
            self._make_room(starts[done + 1] - starts[done])
            room = int(len(self._slots) * _FULLEST) - self._count
            stop = int(starts.searchsorted(starts[done] + room, "right")) - 1
            given = self._slots, run.ids.distinct, counts, run.absent, starts[done:], min_count, end
            with self._storing:
                self._count += kernels.admit_batches(
                    *given, run.read, run.written, admitted[end - next_row :], ends[done:stop]
                )
            done, end = stop, int(ends[stop - 1])
        return Arrivals(admitted[: end - next_row], ends)

    def plan_admission(
        self, keys: Indices, counts: Indices | None, min_count: int, next_row: int
    ) -> Admission:
        """Counts keys that have no row. Those that reach `min_count` get one, from `next_row` on."""
        self._make_room(len(keys))
        entries = np.zeros(2 << len(keys).bit_length(), ENTRY)
        rows, admitted = np.empty_like(keys), np.empty_like(keys)
        added, given = kernels.admit(self._slots, keys, counts, min_count, next_row, entries, rows, admitted)
        # Where no key waits, a table that shares the index may have stored these already.
        count = self._count + added if min_count > 1 else next_row + given - FIRST_ROW
        changes = self._stored(partial(kernels.place, self._slots, entries), assignment(self, _count=count))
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
