"""A table's lookups and updates, as part of a GPU's program.

The reading thread numbers a run's keys, finds their rows, uploads them and sorts them. That leaves the
training thread the keys that were new, and each step's scalars.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.gpu.intrinsics import i64, u64
from paddle_lite.gpu.matrix import Matrix
from paddle_lite.gpu.program import Program, Values, Variable, copy_elements
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.gpu import merging
from paddle_lite.tables.gpu.catch_up import Step, work_out_gaps
from paddle_lite.tables.gpu.device import CudaDevice
from paddle_lite.tables.gpu.kernel import GpuKernel
from paddle_lite.tables.gpu.merging import LONG_PIECE, SHORT_PIECE, Addends, GpuBags, Merged, Runs, Whole
from paddle_lite.tables.gpu.rows import SQUARE_SUMS, Memory, Reading, Updating
from paddle_lite.tables.key_index import KeyIndex
from paddle_lite.tables.keyed_table import KeyedTable
from paddle_lite.tables.run_rows import RunIds, RunRows, batch_starts
from paddle_lite.tables.table import Table
from paddle_lite.tape import NotRecordable, Operand


class SortedIds:
    """The ids of a run's batches, on the GPU. Tables that read the same ids share them.

    Keys are replaced by their numbers among the distinct keys of their own batch.
    """

    def __init__(self, gpu: CudaDevice, ids: Indices, starts: Indices, *, are_keys: bool) -> None:
        self.starts, self.lengths = starts[:-1], np.diff(starts)
        if are_keys:
            self.keys = RunIds(ids, starts)
            self.found: dict[KeyIndex, RunRows] = {}
            ids = self.keys.numbers
        self.ids = sortable = gpu.upload(ids)
        bound = int(ids.max(initial=0)) + 1
        if len(self.starts) > 1:  # One sort then serves all the batches, and keeps them apart.
            sortable = ids + np.repeat(np.arange(len(self.starts)) * bound, self.lengths)
        self.order = merging.sorted_order(gpu, sortable, len(self.starts) * bound)


class PreparedBags(NamedTuple):
    """What the training thread still needs of one table's bags in a run."""

    ids: SortedIds
    rows: RunRows | None  # if the table is keyed
    uploaded: list[Array]  # This keeps them alive.


def look_up_rows(thread: Any, numbers: Any, rows: Any, out: Any) -> None:
    """Gives each position the row of its key."""
    out[thread] = rows[numbers[thread]]


class GpuRecordedTable:
    """Has the methods with which `RecordedTable` records. `matrix_of` finds an operand on the GPU."""

    def __init__(
        self, table: Table, program: Program, matrix_of: Callable[[Operand], Matrix], halted: Matrix
    ) -> None:
        parameter = table.parameter
        if parameter.optimizer and parameter.optimizer.average:
            raise NotRecordable("model averaging")
        self._keyed = table if isinstance(table, KeyedTable) else None
        if self._keyed is not None and (
            self._keyed.evicts or parameter.dtype != "float32" or not parameter.optimizer
        ):
            raise NotRecordable("a keyed table that evicts, is float16 or is static")
        self.table, self._program, self._matrix_of, self._halted = table, program, matrix_of, halted
        self._gpu, self._kernel = cast(CudaDevice, table.device), cast(GpuKernel, table.kernel)
        self._width, self._stored = parameter.width, self._kernel.rows
        self._memory, self._records, self._windows = self._kernel.state
        self._step = Step._make(program.scalar(np.float32) for _ in Step._fields)
        self._key: Any = program.scalar(np.uint64) if self._kernel.rounds else u64(0)
        self._clock: Any = i64(0)  # of the rows that a step updates
        self._mirrors: list[tuple[Variable, Variable]] = []  # the source and target of each kind of record
        self._scratch: dict[Variable, Array] = {}
        if self._stored.layout.clock:
            self._records, self._clock = self._records._replace(now=program.scalar()), program.scalar()
        if self._keyed is not None:
            self._memory = Memory._make(program.array(each.dtype) for each in self._memory)

    def _name(self, part: str) -> Hashable:
        """For the program to see what depends on what."""
        return self, part

    def _room(self, dtype: Any = np.float32) -> Variable:
        """An array that one step writes and reads, and whose length goes with the count of ids."""
        self._scratch[variable := self._program.array(dtype)] = self._gpu.empty(0, dtype)
        return variable

    def lookup(self, pooled: Operand, parts: Sequence[Hashable], uses: Sequence[Bags]) -> int:
        """Returns no feed, because `prepare` sets the bags."""
        program, out = self._program, self._matrix_of(pooled)
        self._given = program.array(np.int64 if self._keyed is None else np.int32)
        self._bags = self._read = GpuBags(self._given, program.array(np.int64), program.array())
        self._order, self._first_position = program.array(np.int64), program.scalar()
        self._id_count = program.count(self._given)
        self._lengths: dict[Variable, Callable[[int], int]] = {}  # of room with another length than the ids
        if self._keyed is not None:
            self._record_keys(self._keyed)
        arguments = self._memory, self._records, self._windows, self._read, out
        reads = [self._name("rows"), self._name("gaps"), self._read.ids]
        program.add(Reading(self._stored, False).pool, out.size, arguments, reads, [out])
        return -1

    def _record_keys(self, table: KeyedTable) -> None:
        """Where keys wait for `min_count`, a step reads other rows than it writes."""
        program = self._program
        self._rows = [program.array(np.int64) for _ in range(1 + table.has_waiting_keys)]
        found = [self._room(np.int64) for _ in self._rows]
        for rows, out in zip(self._rows, found, strict=True):
            program.add(look_up_rows, self._id_count, [self._given, rows, out], [], [out])
        self._read, self._bags = self._bags._replace(ids=found[0]), self._bags._replace(ids=found[-1])
        self._new_keys, self._new_values, self._first_new = (
            program.array(np.int64),
            program.array(),
            program.scalar(),
        )
        arrivals = self._first_new, self._step.rate, self._new_keys, self._new_values
        arguments = self._memory, self._records, self._windows, *arrivals
        program.add(self._stored.arrive, program.count(self._new_values), arguments, [], [self._name("rows")])

    def update(self, d_pooled: Operand, parts: Sequence[Hashable], cost: Hashable) -> None:
        program, gradient, width = self._program, self._matrix_of(d_pooled), self._width
        runs = Runs(self._room(np.int64), self._room(np.int32), self._room())
        arguments = self._bags, self._order, self._first_position, runs
        program.add(merging.arrange, self._id_count, arguments, [self._bags.ids], [runs])
        addends = Addends(gradient, pieces := self._room())
        self._lengths[pieces] = lambda ids: merging.count_pieces(ids) * width
        for size in (SHORT_PIECE, LONG_PIECE):
            threads = program.count(self._given, lambda ids, size=size: ids // size * width)  # type: ignore[misc]
            program.add(
                Merged(width).sum_pieces, threads, [runs, addends, np.int32(size)], [runs, gradient], [pieces]
            )
        squares: Any = self._gpu.empty(0)
        if self._stored.rule.row_wise:
            self._lengths[squares := self._room()] = lambda ids: ids * SQUARE_SUMS

        def times(factor: int) -> Variable:
            return program.count(self._given, lambda ids: ids * factor)

        self._record_step(
            Merged(width), times, runs, addends, squares, [runs, pieces, gradient], self._name("rows")
        )

    def update_dense(self, weights: Operand, gradient: Operand, cost: Hashable) -> None:
        gpu, height, values = self._gpu, len(self.table), self._matrix_of(gradient)
        squares = gpu.empty(height * SQUARE_SUMS if self._stored.rule.row_wise else 0)
        no_runs, addends = merging.empty_runs(gpu, 0), Addends(values, gpu.empty(0))
        written = self._matrix_of(weights)
        self._record_step(Whole(self._width), height.__mul__, no_runs, addends, squares, [values], written)

    def _record_step(
        self,
        gradient: Merged | Whole,
        times: Callable[[int], int | Variable],
        runs: Runs,
        addends: Addends,
        squares: Any,
        reads: list[Hashable],
        rows: Hashable,
    ) -> None:
        """`times` multiplies the count of occurrences, or of a dense parameter's rows."""
        add, kernels = self._program.add, Updating(self._stored, gradient, merging.lanes_for(self._width))
        if self._stored.rule.row_wise:
            add(
                kernels.sum_squares,
                times(SQUARE_SUMS),
                [runs, addends, squares],
                reads,
                [self._name("squares")],
            )
        reads = [*reads, self._name("squares"), self._name("gaps"), self._halted]
        state = self._memory, self._records, self._windows, self._windows, self._step, self._key
        add(
            kernels.update,
            times(kernels.lanes),
            [*state, runs, addends, squares, self._halted],
            reads,
            [rows],
        )
        if self._stored.rule.row_wise or self._stored.layout.clock:
            arguments = self._memory, self._clock, self._step, runs, squares, self._halted
            add(kernels.finish, times(1), arguments, [self._name("squares"), self._halted], [rows])
        if self._stored.catches_up:
            self._record_gaps()

    def _record_gaps(self) -> None:
        program = self._program
        for records in self._kernel.history:
            source, target = program.array(records.dtype), program.array(records.dtype)
            program.add(copy_elements, program.count(source), [source, target], [], [target])
            self._mirrors.append((source, target))
        arguments = self._kernel.gap_arguments(self._records._replace(now=self._clock))
        threads = program.count(self._clock, lambda now: now + 1)
        program.add(
            work_out_gaps, threads, arguments, [target for _, target in self._mirrors], [self._name("gaps")]
        )

    def prepare(self, values: Values, bags: Bags, shared: dict[bool, SortedIds]) -> PreparedBags:
        """On the reading thread, sets a run's bags. `shared` has what other tables made of the same ids."""
        gpu, are_keys, size = self._gpu, self._keyed is not None, len(bags) // len(values)
        if are_keys not in shared:
            shared[are_keys] = SortedIds(gpu, bags.ids, batch_starts(bags, len(values)), are_keys=are_keys)
        ids, uploaded, rows = shared[are_keys], [], None
        values.set_array(self._given, ids.ids, ids.starts, ids.lengths)
        values.set_array(self._order, ids.order, ids.starts, ids.lengths)
        values.set(self._first_position, ids.starts)
        if bags.offsets is not None:
            offsets = (
                bags.offsets[np.arange(0, len(bags), size)[:, None] + np.arange(size + 1)]
                - ids.starts[:, None]
            )
            uploaded.append(gpu.upload(offsets))
            values.set_rows(self._bags.offsets, uploaded[-1])
        if bags.weights is not None:
            uploaded.append(gpu.upload(bags.weights))
            values.set_array(self._bags.weights, uploaded[-1], ids.starts, ids.lengths)
        if self._keyed is not None:
            rows, starts = self._keyed.find_ahead(ids.keys, ids.found), ids.keys.distinct_starts
            uploaded.append(gpu.upload(rows.read))
            for variable in self._rows:
                values.set_array(variable, uploaded[-1], starts[:-1], np.diff(starts))
        return PreparedBags(ids, rows, uploaded)

    def begin_steps(self, values: Values, bags: PreparedBags | None, first: int) -> None:
        """Takes the host's part of scheduled steps, from the run's batch `first`, and sets the rest."""
        if bags and self._scratch:
            self._set_scratch(values, bags.ids.lengths[first : first + len(values)])
        if bags and bags.rows and self._keyed is not None:
            self._admit(self._keyed, values, bags.rows, first)
        if self.table.parameter.optimizer:
            self._advance(values)

    def _set_scratch(self, values: Values, id_counts: Indices) -> None:
        most = int(id_counts.max())
        for variable, array in self._scratch.items():
            length_for = self._lengths.get(variable)
            if (needed := length_for(most) if length_for else most) > len(array):
                array = self._scratch[variable] = self._gpu.empty(needed + needed // 4, array.dtype)
            values.set_array(variable, array, 0, None if length_for else id_counts)

    def _admit(self, table: KeyedTable, values: Values, rows: RunRows, first: int) -> None:
        """A step that had absent keys is sent its rows again."""
        steps, heights = len(values), np.full(len(values) + 1, table.kernel.height)
        keys, starts = rows.absent[:0], rows.ids.distinct_starts[first : first + steps + 1].tolist()
        if arrivals := table.admit_steps(rows, first, steps):
            keys, heights[1:], table.kernel.height = *arrivals, int(arrivals.heights[-1])
        had_absent = np.diff(rows.absent_starts[first : first + steps + 1]).tolist()
        new = (heights - heights[0]).tolist()
        sent: list[tuple[Variable, Array, list[int]]] = [
            *zip(self._rows, (rows.read, rows.written), repeat(starts)),
            (self._new_keys, keys, new),
            (self._new_values, table.initial_values(keys), new),
        ]
        for variable, array, bounds in sent:
            parts = zip(had_absent, pairwise(bounds), strict=True)
            values.send(variable, [array[start:stop] if sends else None for sends, (start, stop) in parts])
        values.set(self._first_new, heights[:-1])
        for variable, array in zip(self._memory, self._kernel.state[0], strict=True):  # It may have grown.
            values.set_array(variable, array)

    def _advance(self, values: Values) -> None:
        kernel, steps, keys = self._kernel, [], []
        changes: list[list[tuple[int, Array]]] = []
        now = int(kernel.state[1].now)
        for rate in self.table.scheduled_rates(len(values)).tolist():
            steps.append(kernel.advance(rate, self._windows))
            if kernel.rounds:
                keys.append(kernel.step_key())
            if self._mirrors:
                changed = kernel.changed_records(since=now + len(changes))
                changes.append([(first, records.copy()) for first, records in changed])
        values.set_floats(self._step, steps)
        if keys:
            values.set(self._key, keys)
        if self._stored.layout.clock:
            values.set(self._records.now, clocks := np.arange(now, now + len(values)))
            values.set(self._clock, clocks + 1)
        for place, (source, target) in enumerate(self._mirrors):
            firsts, records = zip(*(each[place] for each in changes), strict=True)
            values.send(source, records)
            whole = kernel.history[place]
            values.set_array(
                target, whole, np.array(firsts) * whole.shape[1], [each.size for each in records]
            )
