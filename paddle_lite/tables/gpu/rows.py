"""The kernels over a table's rows.

Threads never cooperate. All that the columns of a row share (its clock, and row-wise Adagrad's one sum) is
only read while they run, and `finish` writes it afterwards.
"""

from typing import Any, NamedTuple

from paddle_lite.gpu.intrinsics import f32, f64, i64, local, u32, u64
from paddle_lite.gpu.portable import portable
from paddle_lite.records import record
from paddle_lite.tables.gpu.catch_up import CatchUp, Records, Row, Step
from paddle_lite.tables.gpu.merging import Addends, GpuBags, Merged, Runs, Whole, bag_start, weight_at

WindowStarts: Any = portable.WindowStarts
SQUARE_SUMS = 8  # threads that share a row's sum of squares


class Memory(NamedTuple):
    """The rows' bytes, viewed as each type; and their keys, of which a table of fixed rows has none."""

    floats: Any
    halves: Any
    doubles: Any
    clocks: Any
    keys: Any


@record
class StoredRows:
    """Where a table's numbers lie, and the kernels that need no gradient."""

    layout: Any  # a portable.RowOffsets
    rule: Any  # a portable.Rule
    catch_up: CatchUp
    catches_up: bool

    def word(self, row: Any, offset: Any) -> Any:
        return (row * self.layout.stride + offset) >> 2

    def fetch(self, memory: Memory, row: Any, j: Any, offset: Any, is_half: Any) -> Any:
        if is_half:
            return portable.from_half(memory.halves[((row * self.layout.stride + offset) >> 1) + j])
        return memory.floats[self.word(row, offset) + j]

    def put(self, memory: Memory, row: Any, j: Any, offset: Any, is_half: Any, value: Any, key: Any) -> None:
        if is_half:
            name = u64(memory.keys[row] if len(memory.keys) > 0 else row)
            key = portable.subkey(key, u64(2) * name + u64(offset > 0))
            rounded = portable.to_half(value, portable.random_bits(key, u32(j)))
            memory.halves[((row * self.layout.stride + offset) >> 1) + j] = rounded
        else:
            memory.floats[self.word(row, offset) + j] = value

    def load(self, memory: Memory, row: Any, j: Any) -> Any:
        m, a, b = f32(0), f32(0), f32(0)
        if self.layout.m:
            m = self.fetch(memory, row, j, self.layout.m, False)
        if self.rule.row_wise:
            a = self.fetch(memory, row, 0, self.layout.a, False)
        elif self.layout.a:
            a = self.fetch(memory, row, j, self.layout.a, self.layout.half_a)
        if self.layout.b:
            b = self.fetch(memory, row, j, self.layout.b, False)
        return self.fetch(memory, row, j, 0, self.layout.half_weights), m, a, b

    def store(self, memory: Memory, row: Any, j: Any, w: Any, m: Any, a: Any, b: Any, key: Any) -> None:
        self.put(memory, row, j, 0, self.layout.half_weights, w, key)
        self.store_state(memory, row, j, m, a, b, key)

    def store_state(self, memory: Memory, row: Any, j: Any, m: Any, a: Any, b: Any, key: Any) -> None:
        if self.layout.m:
            self.put(memory, row, j, self.layout.m, False, m, key)
        if self.layout.a and not self.rule.row_wise:
            self.put(memory, row, j, self.layout.a, self.layout.half_a, a, key)
        if self.layout.b:
            self.put(memory, row, j, self.layout.b, False, b, key)

    def clock_of(self, memory: Memory, records: Records, row: Any) -> Any:
        if self.layout.clock:
            return i64(memory.clocks[self.word(row, self.layout.clock)])
        return records.now

    def set_clock(self, memory: Memory, row: Any, clock: Any) -> None:
        if self.layout.clock:
            memory.clocks[self.word(row, self.layout.clock)] = u32(clock)

    def sums_at(self, row: Any, j: Any) -> Any:
        at = ((row * self.layout.stride + self.layout.sums) >> 3) + j
        return at, at + self.layout.width

    def counted(
        self, memory: Memory, row: Any, j: Any, w: Any, windows: WindowStarts, since: Any, until: Any
    ) -> Any:
        old, current = self.sums_at(row, j)
        return portable.counted(memory.doubles[old], memory.doubles[current], w, windows, since, until)

    def count(
        self, memory: Memory, row: Any, j: Any, w: Any, windows: WindowStarts, since: Any, until: Any
    ) -> None:
        if self.layout.sums:
            old, current = self.sums_at(row, j)
            memory.doubles[old], memory.doubles[current] = self.counted(
                memory, row, j, w, windows, since, until
            )

    def caught_up(self, w: Any, m: Any, a: Any, b: Any, clock: Any, records: Records) -> Any:
        column: Row = Row(local(w), local(m), local(a), local(b))
        self.catch_up.apply(column, clock, records)
        return column.w[0], column.m[0], column.a[0], column.b[0]

    def load_caught_up(
        self, memory: Memory, records: Records, windows: WindowStarts, row: Any, j: Any
    ) -> Any:
        clock = self.clock_of(memory, records, row)
        w, m, a, b = self.load(memory, row, j)
        if clock != records.now:
            if self.catches_up:
                w, m, a, b = self.caught_up(w, m, a, b, clock, records)
            self.count(memory, row, j, w, windows, records.base + clock, records.base + records.now)
        return w, m, a, b

    def start(
        self, thread: Any, memory: Memory, records: Records, windows: WindowStarts, first: Any, rate: Any
    ) -> None:
        """The host has zeroed all but the weights."""
        row, j = first + thread // self.layout.width, thread % self.layout.width
        w = self.fetch(memory, row, j, 0, self.layout.half_weights)
        column: Row = Row(local(w), local(f32(0)), local(f32(0)), local(f32(0)))
        self.rule.start_state(column, rate, 1)
        self.store_state(memory, row, j, column.m[0], column.a[0], column.b[0], u64(0))
        self.count(memory, row, j, w, windows, i64(0), records.base + records.now)
        if j == 0:
            self.set_clock(memory, row, records.now)

    def arrive(
        self,
        thread: Any,
        memory: Memory,
        records: Records,
        windows: WindowStarts,
        first: Any,
        rate: Any,
        keys: Any,
        values: Any,
    ) -> None:
        """Gives new keys their rows, in a float32 table that keeps no average."""
        row, j = first + thread // self.layout.width, thread % self.layout.width
        self.put(memory, row, j, 0, False, values[thread], u64(0))
        if j == 0:
            memory.keys[row] = keys[thread // self.layout.width]
            if self.rule.row_wise:
                self.put(memory, row, 0, self.layout.a, False, f32(0), u64(0))
        self.start(thread, memory, records, windows, first, rate)

    def sweep(self, thread: Any, memory: Memory, records: Records, windows: WindowStarts, key: Any) -> None:
        row, j = thread // self.layout.width, thread % self.layout.width
        w, m, a, b = self.load_caught_up(memory, records, windows, row, j)
        self.store(memory, row, j, w, m, a, b, key)

    def move(self, thread: Any, memory: Memory, sources: Any, targets: Any) -> None:
        """No row is both a source and a target."""
        size = self.layout.stride // 2
        source, target, j = sources[thread // size], targets[thread // size], thread % size
        memory.halves[target * size + j] = memory.halves[source * size + j]
        if j == 0:
            memory.keys[target] = memory.keys[source]

    def reset_clocks(self, thread: Any, memory: Memory) -> None:
        self.set_clock(memory, thread, 0)


@record
class Reading:
    """Catches up a copy, and leaves the row alone."""

    rows: StoredRows
    averaged: bool

    def weight(self, memory: Memory, records: Records, windows: WindowStarts, row: Any, j: Any) -> Any:
        clock = self.rows.clock_of(memory, records, row)
        w, m, a, b = self.rows.load(memory, row, j)
        if self.rows.catch_up.moves_weights:
            w, m, a, b = self.rows.caught_up(w, m, a, b, clock, records)
        if self.averaged:
            until = records.base + records.now
            old, current = self.rows.counted(memory, row, j, w, windows, records.base + clock, until)
            w = f32((old + current) / f64(until - windows.old_start))
        return w

    def read(
        self, thread: Any, memory: Memory, records: Records, windows: WindowStarts, first: Any, out: Any
    ) -> None:
        row, j = first + thread // self.rows.layout.width, thread % self.rows.layout.width
        out[thread] = self.weight(memory, records, windows, row, j)

    def pool(
        self, thread: Any, memory: Memory, records: Records, windows: WindowStarts, bags: GpuBags, out: Any
    ) -> None:
        bag, j = thread // self.rows.layout.width, thread % self.rows.layout.width
        total = f32(0)
        for position in range(bag_start(bags, bag), bag_start(bags, bag + 1)):
            total += weight_at(bags, position) * self.weight(memory, records, windows, bags.ids[position], j)
        out[thread] = total


@record
class Updating:
    """Merging is fused with the update: a row's gradient exists in registers alone."""

    rows: StoredRows
    gradient: Merged | Whole
    lanes: int

    def sum_squares(self, thread: Any, runs: Runs, addends: Addends, squares: Any) -> None:
        """Row-wise Adagrad's first pass."""
        position = thread // SQUARE_SUMS
        if self.gradient.row_at(runs, position) < 0:
            return
        total = f32(0)
        for j in range(thread % SQUARE_SUMS, self.rows.layout.width, SQUARE_SUMS):
            g = self.gradient.value(runs, addends, position, j)
            if self.rows.rule.clip:
                g = portable.clamp(g, self.rows.rule.clip)
            total += g * g
        squares[thread] = total

    def stepped(self, w: Any, m: Any, a: Any, b: Any, g: Any, step: Step, squares: Any, position: Any) -> Any:
        total = f32(0)
        if self.rows.rule.row_wise:
            for part in range(SQUARE_SUMS):
                total += squares[position * SQUARE_SUMS + part]
        column: Row = Row(local(w), local(m), local(a), local(b))
        self.rows.rule.step_row(step, column, local(g, total / f32(self.rows.layout.width)), 1)
        return column.w[0], column.m[0], column.a[0], column.b[0]

    def row_to_write(self, runs: Runs, position: Any, halted: Any) -> Any:
        """It is −1 for all, once a cost that was not finite has set the flag `halted`, which may be empty."""
        if len(halted) > 0 and halted[0] != 0:
            return i64(-1)
        return self.gradient.row_at(runs, position)

    def update(
        self,
        thread: Any,
        memory: Memory,
        records: Records,
        windows: WindowStarts,
        later: WindowStarts,
        step: Step,
        key: Any,
        runs: Runs,
        addends: Addends,
        squares: Any,
        halted: Any,
    ) -> None:
        position = thread // self.lanes
        row = self.row_to_write(runs, position, halted)
        if row < 0:
            return
        before = records.base + records.now
        for j in range(thread % self.lanes, self.rows.layout.width, self.lanes):
            g = self.gradient.value(runs, addends, position, j)
            w, m, a, b = self.rows.load_caught_up(memory, records, windows, row, j)
            w, m, a, b = self.stepped(w, m, a, b, g, step, squares, position)
            self.rows.count(memory, row, j, w, later, before, before + 1)
            self.rows.store(memory, row, j, w, m, a, b, key)

    def finish(
        self, thread: Any, memory: Memory, clock: Any, step: Step, runs: Runs, squares: Any, halted: Any
    ) -> None:
        row = self.row_to_write(runs, thread, halted)
        if row < 0:
            return
        if self.rows.rule.row_wise:
            at = self.rows.word(row, self.rows.layout.a)
            zero = f32(0)
            _w, _m, a, _b = self.stepped(zero, zero, memory.floats[at], zero, zero, step, squares, thread)
            memory.floats[at] = a
        self.rows.set_clock(memory, row, clock)
