"""A table that takes any 64-bit key, and grows as keys arrive."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from paddle_lite._kernels.tables import TableSteps
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import CheckpointError, ResourceError
from paddle_lite.job import Keyed, Parameter
from paddle_lite.machine import memory_limit
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.changes import Change, assignment, commit
from paddle_lite.tables.devices import HOST, TableDevice
from paddle_lite.tables.key_index import ENTRY, MOST_BYTES_PER_KEY, KeyIndex, entries_of
from paddle_lite.tables.shards import WHOLE, Shard
from paddle_lite.tables.table import ROWS, Table

WAITING = "waiting"
MAX_KEYS = 2**31 - 1

# A key with no row reads row 0, which stays zero, and sends its gradient to row 1, which nothing reads.
_SINK, _FIRST = 1, 2
_WAITING_KEY = np.dtype([("count", "i4"), ("key", "i8"), ("seen", "u4")])
_KEY_BYTES = 8
_NO_ARRIVALS = np.empty(0, ENTRY)
_ROOMY_BYTES = 1 << 28
_SMALL_BYTES = 1 << 19  # below this, a table should not be given a huge page
_FULLEST_GPU = 15 / 16  # of the memory that a table could take, which leaves the rest to steps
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
        self._index = KeyIndex(parameter.name)
        self._end = 0
        self._reserve(_FIRST)
        self._end = self._kernel.height = _FIRST
        self._found: tuple[Indices, Indices, Indices] | None = None  # the last keys, their rows, the absent
        self._waiting: Array | None = None

    def __len__(self) -> int:
        return self._end - _FIRST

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

    def steps_with_room(self, distinct_keys: Sequence[int]) -> int:
        return bisect_right(list(accumulate(distinct_keys)), self._most_keys - self._end)

    def _reserve(self, more: int) -> None:
        needed, stride = self._end + more, self._row_dtype.itemsize
        if needed <= len(self._keys):
            return
        if self.device is not HOST:
            self._grow_on_gpu(needed)
            return
        # The host's pages cost nothing until they are written, so it can afford to move rows seldom.
        roomy = min(32 * needed, _ROOMY_BYTES // stride) if needed * stride >= _SMALL_BYTES else 0
        self._move(self._capacity(needed, max(2 * needed, roomy), self._most_keys))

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
            self._found = keys, *self._index.find(keys, self.threads)
        return self._found[1:]

    def _draw_spare_rows(self, keys: Indices) -> None:
        """Puts initial weights in the rows past the end, where nothing sees them."""
        self._reserve(len(keys))
        self._draw(self._end, keys)

    def lookup(self, bags: Bags, scoring: bool = False) -> Floats:
        """An unseen key reads as zeros, but in training as the values that it is about to start with."""
        keys = self._keys_of(bags)
        rows, absent = self._find(keys)
        init = self.parameter.init
        if len(absent) and not scoring and self._limits.min_count == 1 and (init.spread or init.mean):
            self._draw_spare_rows(keys[absent])
            self._kernel.start_rows(self._end, len(absent), 1, self.threads)
            rows = rows.copy()
            rows[absent] = np.arange(self._end, self._end + len(absent))
        return super().lookup(bags.renamed(rows), scoring)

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
        if limits.max_age or limits.max_bytes:
            changes.append(self._index.plan_stamp(keys, self.step + 1))
            changes += self._plan_eviction(entries, keys, end - _FIRST, known)
        return changes

    @property
    def admits_every_key(self) -> bool:
        """Whether a step gives each new key a float32 row at once, and never takes one away."""
        parameter = self.parameter
        return self._limits == Keyed() and parameter.dtype == "float32" and parameter.optimizer is not None

    @property
    def keeps_its_rows(self) -> bool:
        """Whether it learns, in float32, and a key that has a row keeps that row."""
        parameter, limits = self.parameter, self._limits
        return (
            not (limits.max_age or limits.max_bytes)
            and parameter.dtype == "float32"
            and bool(parameter.optimizer)
        )

    @property
    def has_waiting_keys(self) -> bool:
        return self._limits.min_count > 1

    def find_ahead(self, keys: Indices) -> Indices:
        """Each key's row, or 0. If the table `keeps_its_rows`, a thread that reads ahead may ask."""
        return self._index.find_ahead(keys)

    def admit(self, keys: Indices, counts: Indices | None) -> tuple[Indices, Indices, int, Indices]:
        """The index's part of a step on these distinct keys. The caller must fill the new rows.

        Returns each key's row before and after it, or 0; the first new row; and the new rows' keys.
        """
        self._found = self._waiting = None
        (before, absent), first = self._index.find(keys), self._end
        counts = None if counts is None else counts[absent]
        admission = self._index.plan_admission(keys[absent], counts, self._limits.min_count, first)
        self._reserve(len(admission.admitted))
        commit([*admission.changes, *self._plan_end(first + len(admission.admitted))])
        after = before.copy()
        after[absent] = admission.rows
        return before, after, first, admission.admitted

    def begin_replay(self, steps: TableSteps, most_ids: int, keys: int) -> None:
        self._reserve(keys)
        self._found = self._waiting = None
        steps.begin(self._rates[self.step - self._swept_at :], most_ids, self._index.slots_with_room(keys))

    def end_replay(self, count: int) -> None:
        super().end_replay(count)
        self._index.count_added(self._kernel.height - self._end)
        self._end = self._kernel.height

    def _plan_end(self, end: int) -> list[Change]:
        return [partial(setattr, self._kernel, "height", end), assignment(self, _end=end)]

    def _plan_eviction(self, arrivals: Array, keys: Indices, rows: int, known: int) -> list[Change]:
        """For the end of the coming step, when `rows` of the `known` keys will have a row."""
        step, max_age = self.step + 1, self._limits.max_age
        budget = (self._limits.max_bytes or np.inf) / self._shard.count
        checks_ages = max_age and step >= max_age and step % max(1, max_age // _AGE_CHECKS) == 0
        if not checks_ages and rows * self.bytes_per_key + (known - rows) * MOST_BYTES_PER_KEY <= budget:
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
        end = _FIRST + int(np.count_nonzero(places > 0))
        movers = np.flatnonzero(places >= end)
        movers = movers[np.argsort(places[movers])]
        gaps = np.setdiff1d(np.arange(_FIRST, end), places[places > 0], assume_unique=True)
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
        return range(_FIRST, self._end)[start:stop]

    def read_keys(self, start: int, stop: int) -> Indices:
        return np.array(self.device.download(self._keys[_FIRST : self._end][start:stop]))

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
        state[["key", "seen"]] = self._index.entries_for(self.read_keys(start, stop))[["key", "seen"]]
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
