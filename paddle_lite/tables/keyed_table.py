"""A table that takes any 64-bit key, and grows as keys arrive."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import CheckpointError, ResourceError
from paddle_lite.job import Keyed, Parameter
from paddle_lite.machine import memory_limit
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.changes import Change, assignment, commit
from paddle_lite.tables.devices import HOST, TableDevice
from paddle_lite.tables.key_index import ENTRY, FIRST_ROW, MAX_KEYS, MOST_BYTES_PER_KEY, KeyIndex, entries_of
from paddle_lite.tables.run_rows import Arrivals, RunIds, RunRows
from paddle_lite.tables.shards import WHOLE, Shard
from paddle_lite.tables.table import ROWS, Table

WAITING = "waiting"

# A key with no row reads row 0, which stays zero, and sends its gradient to row 1, which nothing reads.
_SINK = 1
_WAITING_KEY = np.dtype([("count", "i4"), ("key", "i8"), ("seen", "u4")])
_KEY_BYTES = 8
_NO_ARRIVALS = np.empty(0, ENTRY)
_SMALL_BYTES = 1 << 19  # below this, a table should not be given a huge page
_FULLEST_GPU = 15 / 16  # of the memory that a table could take, which leaves the rest to steps
_RUNS_AHEAD = 3  # of training, for which the reading thread makes pages ready
_AGE_CHECKS = 8  # in each max_age steps
_FILL_AFTER_EVICTION = 7 / 8  # of max_bytes, so that evictions are rare


class KeyedTable(Table):
    """Only `update` adds keys. Rows are in the order of arrival, until evictions move some.

    The index of keys is on the host, wherever the rows are.
    """

    def __init__(
        self,
        parameter: Parameter,
        *,
        seed: int,
        threads: int,
        shard: Shard = WHOLE,
        device: TableDevice = HOST,
        keyed_tables: int = 1,
    ) -> None:
        assert parameter.keyed
        super().__init__(
            parameter,
            dense=False,
            seed=seed,
            threads=threads,
            shard=shard,
            device=device,
            keyed_tables=keyed_tables,
        )
        self._limits = parameter.keyed
        self._roomy_bytes = memory_limit() // (4 * keyed_tables)
        self._index = KeyIndex(parameter.name)
        self._end = self._last_arrivals = 0
        self._reserve(FIRST_ROW)
        self._end = self._kernel.height = FIRST_ROW
        self._found: tuple[Indices, Indices, Indices] | None = None  # the last keys, their rows, the absent
        self._waiting: Array | None = None

    def __len__(self) -> int:
        return self._end - FIRST_ROW

    @property
    def bytes_per_key(self) -> int:
        """At most, with its share of the index."""
        return int(self._row_dtype.itemsize + _KEY_BYTES + MOST_BYTES_PER_KEY)

    @property
    def nbytes(self) -> int:
        return int(self._end * (self._row_dtype.itemsize + _KEY_BYTES) + self._index.nbytes)

    @cached_property
    def _most_keys(self) -> int:
        if self.device is HOST:
            return min(MAX_KEYS, memory_limit() // self.bytes_per_key)
        rows = self.device.memory_limit() // (self._row_dtype.itemsize + _KEY_BYTES)
        return min(MAX_KEYS, rows, memory_limit() // MOST_BYTES_PER_KEY)

    def _reserve(self, more: int) -> None:
        needed, stride = self._end + more, self._row_dtype.itemsize
        if needed <= len(self._keys):
            return
        if self.device is not HOST:
            self._grow_on_gpu(needed)
            return
        # The host's pages cost nothing until they are written, so it can afford to move rows seldom.
        roomy = min(32 * needed, self._roomy_bytes // stride) if needed * stride >= _SMALL_BYTES else 0
        try:
            self._move(self._capacity(needed, max(2 * needed, roomy), self._most_keys))
        except (ResourceError, MemoryError):  # Under `ulimit -v`, even addresses are scarce.
            self._move(self._capacity(needed, 2 * needed, self._most_keys))

    def _capacity(self, needed: int, wanted: int, most: int) -> int:
        if needed > most:
            raise ResourceError(
                f"parameter {self.parameter.name!r} has outgrown the {most:,} keys that it can hold here; "
                "set its min_count, max_age or max_bytes, or use parameter servers"
            )
        return min(max(wanted, 1024), most)

    def _move(self, capacity: int) -> None:
        stride = self._row_dtype.itemsize
        pages = self.device.pages(capacity * stride, self.parameter.name)
        keys = self.device.empty(capacity, np.int64)
        self.device.assign(keys[: self._end], self._keys[: self._end])
        commit([*self._pages.plan_move(pages, self._end * stride), *self._plan_use(pages, keys)])

    def _grow_on_gpu(self, needed: int) -> None:
        """Spare rows cost a GPU as much as used ones, so there are few. With no room for two copies of the
        rows, they move by way of the host.
        """
        stride, size = self._row_dtype.itemsize, self._row_dtype.itemsize + _KEY_BYTES
        wanted = needed + min(needed, max(needed // 4, _SMALL_BYTES // size))
        if self._limits.max_bytes:  # Keys leave only after the step that brought too many.
            wanted = max(
                needed, min(wanted, self._limits.max_bytes // self.bytes_per_key + 2 * (needed - self._end))
            )
        beside = self.device.free_memory(2 * wanted * size) // size
        instead = len(self._keys) if 2 * self._end * size < memory_limit() else 0
        capacity = self._capacity(
            needed, wanted, min(self._most_keys, int((beside + instead) * _FULLEST_GPU))
        )
        if capacity < beside * _FULLEST_GPU:
            self._move(capacity)
        else:
            with self.set_aside() as held:
                self._use_new_memory(capacity * stride, capacity, *held)

    def _keys_of(self, bags: Bags) -> Indices:
        return bags.distinct.ids if bags.distinct else self.device.download(bags.ids)

    def _counts_of(self, bags: Bags, chosen: Indices) -> Indices | None:
        if bags.distinct:
            return bags.distinct.counts()[chosen]
        return None if bags.counts is None else self.device.download(bags.counts)[chosen]

    def _find(self, keys: Indices) -> tuple[Indices, Indices]:
        if self._found is None or self._found[0] is not keys:
            self._found = keys, *self._index.find(keys, self.threads, self._end)
        return self._found[1:]

    def _draw_spare_rows(self, keys: Indices) -> None:
        """Puts initial weights in the rows past the end, where nothing sees them."""
        self._reserve(len(keys))
        self._draw(self._end, keys)

    def lookup(self, bags: Bags, scoring: bool = False) -> Floats:
        """An unseen key reads as zeros, but in training as the values that it is about to start with."""
        keys = self._keys_of(bags)
        rows, absent = self._find(keys)
        if len(absent) and not scoring and self._starts_with_values:
            self._lend_spare_rows(keys, rows := rows.copy(), absent)
        return super().lookup(bags.renamed(rows), scoring)

    @property
    def _starts_with_values(self) -> bool:
        init = self.parameter.init
        return self._limits.min_count == 1 and bool(init.spread or init.mean)

    def _lend_spare_rows(self, keys: Indices, rows: Indices, absent: Indices) -> None:
        self._draw_spare_rows(keys[absent])
        self._kernel.start_rows(self._end, len(absent), 1, self.threads)
        rows[absent] = np.arange(self._end, self._end + len(absent))

    def plan_update(self, bags: Bags, d_pooled: Floats, progress: Progress) -> list[Change]:
        if (rate := self._next_rate(progress)) is None:
            return []
        keys, limits, threads = self._keys_of(bags), self._limits, self.threads
        rows, absent = self._find(keys)
        self._found = self._waiting = None
        start = end = self._end
        entries, known = _NO_ARRIVALS, len(self._index)
        arrivals: list[Change] = []
        if len(absent):
            counts = None if limits.min_count == 1 else self._counts_of(bags, absent)
            given, admitted, entries, known, arrivals = self._index.plan_admission(
                keys[absent], counts, limits.min_count, start
            )
            end += len(admitted)
            self._draw_spare_rows(admitted)
            self.device.assign(self._keys[start:end], admitted)
            arrivals += [
                partial(self._kernel.start_rows, start, end - start, rate, threads),
                *self._plan_end(end),
            ]
            rows[absent] = np.maximum(given, _SINK)
        by_row = bags.renamed(rows)
        if by_row.distinct and len(absent) and limits.min_count > 1:  # keys that wait share a row
            by_row = Bags(by_row.distinct.each(), bags.offsets, bags.weights)
        changes = self._plan_rows(by_row, d_pooled, rate, end, threads, arrivals)
        if self.evicts:
            changes.append(self._index.plan_stamp(keys, self.step + 1))
            changes += self._plan_eviction(entries, keys, end - FIRST_ROW, known)
        return changes

    @property
    def evicts(self) -> bool:
        return bool(self._limits.max_age or self._limits.max_bytes)

    @property
    def has_waiting_keys(self) -> bool:
        return self._limits.min_count > 1

    def share_index_with(self, other: "KeyedTable") -> None:
        """Takes the other's index, if each key has the same row in both and always will.

        The caller promises that every step from now on gives the two the same keys.
        """
        may_share = self._admits_every_key and other._admits_every_key
        if may_share and np.array_equal(self.read_keys(0, len(self)), other.read_keys(0, len(other))):
            self._index, self._found = other._index, None

    @property
    def _admits_every_key(self) -> bool:
        return self._limits == Keyed() and self.takes_every_step

    def find_ahead(self, ids: RunIds, found: dict[KeyIndex, RunRows]) -> RunRows:
        """For a thread that reads ahead. `found` has what other tables made of the same ids."""
        if self.evicts:  # Its rows may move before their step.
            rows = np.empty_like(ids.distinct)
            return RunRows(ids, rows, rows[:0], may_wait=self.has_waiting_keys)
        if self._index not in found:
            rows, absent = self._index.find_ahead(ids.distinct)
            found[self._index] = RunRows(ids, rows, absent, may_wait=self.has_waiting_keys)
        if self.device is HOST:
            coming = min(self._last_arrivals, len(found[self._index].absent)) * _RUNS_AHEAD
            self._pages.touch_ahead((self._end + coming) * self._row_dtype.itemsize)
        return found[self._index]

    def steps_with_room(self, run: RunRows, first: int, count: int) -> int:
        """How many of these steps evict nothing and fit, even if all their absent keys are new."""
        room = self._most_keys - self._end
        if self._limits.max_age:
            count = next((i for i in range(count) if self._checks_ages(self.step + 1 + i)), count)
        if self._limits.max_bytes:
            room = min(room, int(self._spare_bytes(len(self), len(self._index)) // self.bytes_per_key))
        if self.evicts:
            start, stop = run.ids.distinct_starts[[first, first + count]]
            run.found_again(first, *self._index.find(run.ids.distinct[start:stop], self.threads))
        starts = run.absent_starts[first : first + count + 1]
        return int(starts[1:].searchsorted(starts[0] + room, "right"))

    def admit_steps(self, run: RunRows, first: int, count: int) -> Arrivals | None:
        """The index's part of steps that have room. The caller fills the new rows, if there are any."""
        self._found = self._waiting = arrivals = None
        if len(run.absent_in(first, count)):
            if first not in run.admitted:
                min_count = self._limits.min_count
                run.admitted[first] = self._index.admit_batches(run, first, count, min_count, self._end)
            self._reserve(len((arrivals := run.admitted[first]).keys))
        for i in range(count if self.evicts else 0):
            start, stop = run.ids.distinct_starts[first + i : first + i + 2]
            self._index.plan_stamp(run.ids.distinct[start:stop], self.step + 1 + i)()
        return arrivals

    def draw_arrivals(self, run: RunRows, first: int, count: int) -> Indices | None:
        """`admit_steps`, with the initial weights of the new rows. Returns the height in each step."""
        if not self.parameter.optimizer:
            if self._starts_with_values and len(absent := run.absent_in(first, count)):
                self._lend_spare_rows(run.ids.distinct, run.read, absent)
            return None
        if not (arrivals := self.admit_steps(run, first, count)):
            return None
        self._draw_spare_rows(arrivals.keys)
        self._keys[self._end : self._end + len(arrivals.keys)] = arrivals.keys
        self._last_arrivals = len(arrivals.keys)
        return arrivals.heights

    def end_replay(self, count: int) -> None:
        super().end_replay(count)
        self._end = self._kernel.height

    def _plan_end(self, end: int) -> list[Change]:
        return [partial(setattr, self._kernel, "height", end), assignment(self, _end=end)]

    def _checks_ages(self, step: int) -> bool:
        max_age = self._limits.max_age
        return bool(max_age and step >= max_age and step % max(1, max_age // _AGE_CHECKS) == 0)

    @property
    def _budget(self) -> float:
        return (self._limits.max_bytes or np.inf) / self._shard.count

    def _spare_bytes(self, rows: int, known: int) -> float:
        return self._budget - rows * self.bytes_per_key - (known - rows) * MOST_BYTES_PER_KEY

    def _plan_eviction(self, arrivals: Array, keys: Indices, rows: int, known: int) -> list[Change]:
        """For the end of the coming step, when `rows` of the `known` keys will have a row."""
        step, max_age, budget = self.step + 1, self._limits.max_age, self._budget
        if not (checks_ages := self._checks_ages(step)) and self._spare_bytes(rows, known) >= 0:
            return []
        entries = self._index.entries_after(arrivals, keys, step)
        if max_age and checks_ages:
            entries = entries[entries["seen"] > step - max_age]
        sizes = np.where(entries["row"] > 0, self.bytes_per_key, MOST_BYTES_PER_KEY)
        if sizes.sum() > budget:
            order = np.lexsort((entries["key"], entries["seen"]))[::-1]
            entries = entries[order[sizes[order].cumsum() <= budget * _FILL_AFTER_EVICTION]]
        return self._plan_keeping(entries) if len(entries) < known else []

    def _plan_keeping(self, entries: Array) -> list[Change]:
        """Only these stay. The last rows move into the gaps."""
        places = entries["row"]
        end = FIRST_ROW + int(np.count_nonzero(places > 0))
        movers = np.flatnonzero(places >= end)
        movers = movers[np.argsort(places[movers])]
        gaps = np.setdiff1d(np.arange(FIRST_ROW, end), places[places > 0], assume_unique=True)
        sources, targets = self.device.upload(places[movers], np.int64), self.device.upload(gaps)
        places[movers] = gaps
        index = KeyIndex(self.parameter.name)
        index.add(entries)
        return [
            partial(self._kernel.move_rows, sources, targets),
            *self._plan_end(end),
            assignment(self, _index=index),
        ]

    def _stored(self, start: int, stop: int) -> range:
        return range(FIRST_ROW, self._end)[start:stop]

    def read_keys(self, start: int, stop: int) -> Indices:
        return np.array(self.device.download(self._keys[FIRST_ROW : self._end][start:stop]))

    def _add_entries(self, entries: Array) -> None:
        self._found = self._waiting = None
        if not self._index.add(entries):
            raise CheckpointError(f"a key of parameter {self.parameter.name!r} is given twice")

    def _append(self, keys: Array, seen: Array | int = 0) -> int:
        """Adds rows for new keys, and returns the number of the first."""
        self._reserve(len(keys))
        first, rows = len(self), np.arange(self._end, self._end + len(keys))
        self._add_entries(entries_of(keys, rows, seen))
        self.device.assign(self._keys[self._end : self._end + len(keys)], keys)
        self._end = self._kernel.height = self._end + len(keys)
        return first

    def append(self, keys: Indices, values: Array) -> None:
        """Adds keys with their weights, before the first step."""
        self.write(self._append(keys), values)

    def _waiting_keys(self) -> Array:
        """In the order of the keys, which unlike that of the index does not depend on the past."""
        if self._waiting is None:
            entries = self._index.waiting_entries()
            entries = entries[np.argsort(entries["key"])]
            self._waiting = np.empty(len(entries), _WAITING_KEY)
            self._waiting["count"] = -entries["row"]
            self._waiting[["key", "seen"]] = entries[["key", "seen"]]
        return self._waiting

    def state_dtype(self, section: str = ROWS) -> np.dtype[Any]:
        if section == WAITING:
            return _WAITING_KEY
        return np.dtype([*super().state_dtype().descr, ("key", "i8"), ("seen", "u4")])

    def state_length(self, section: str = ROWS) -> int:
        return len(self._index) - len(self) if section == WAITING else len(self)

    def read_state(self, section: str, start: int, stop: int) -> Array:
        if section == WAITING:
            return self._waiting_keys()[start:stop]
        state = super().read_state(section, start, stop)
        state["key"] = keys = self.read_keys(start, stop)
        state["seen"] = self._index.entries_for(keys)["seen"] if self.evicts else 0
        return state

    def write_state(self, section: str, start: int, state: Array) -> None:
        """Appends, wherever `start` is."""
        if section == WAITING:
            if ((state["count"] < 1) | (state["count"] >= self._limits.min_count)).any():
                raise CheckpointError(f"a key's count in parameter {self.parameter.name!r} is out of range")
            self._add_entries(entries_of(state["key"], -state["count"], state["seen"]))
        else:
            super().write_state(section, self._append(state["key"], state["seen"]), state)


def make_table(
    parameter: Parameter,
    *,
    dense: bool,
    seed: int,
    threads: int,
    shard: Shard = WHOLE,
    device: TableDevice = HOST,
    keyed_tables: int = 1,
) -> Table:
    """Makes a keyed or a fixed table, whichever the parameter asks for."""
    if parameter.keyed:
        return KeyedTable(
            parameter, seed=seed, threads=threads, shard=shard, device=device, keyed_tables=keyed_tables
        )
    return Table(parameter, dense=dense, seed=seed, threads=threads, shard=shard, device=device)
