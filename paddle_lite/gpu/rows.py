"""The kernels over a table's rows.

Threads never cooperate. All that the columns of a row share (its clock, and row-wise Adagrad's one sum) is
only read while they run, and `finish` writes it afterwards.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from paddle_lite._kernels.intrinsics import f32, f64, i64, u32, u64
from paddle_lite.gpu.elements import History, Rule, Step
from paddle_lite.gpu.merging import Addends, CardBags, Merged, Runs, Whole, bag_start, weight_at
from paddle_lite.gpu.shared import averages, half, random_numbers, rules

SQUARE_SUMS = 8  # threads that share a row's sum of squares


class Memory(NamedTuple):
    """The rows' bytes, viewed as each type; and their keys, of which a table of fixed rows has none."""

    floats: Any
    halves: Any
    doubles: Any
    clocks: Any
    keys: Any


class Windows(NamedTuple):
    old_start: Any
    start: Any


@dataclass(frozen=True)
class Layout:
    """Byte offsets within a row, as `RowLayout.for_kernel` gives them. 0 marks a part that is absent."""

    m: int
    a: int
    b: int
    sums: int
    clock: int
    width: int
    weights_size: int
    stride: int
    size: int
    half_weights: bool
    half_a: bool


@dataclass(frozen=True)
class Rows:
    layout: Layout
    rule: Rule
    catches_up: bool

    def word(self, row: Any, offset: Any) -> Any:
        return (row * self.layout.stride + offset) >> 2

    def fetch(self, memory: Memory, row: Any, j: Any, offset: Any, is_half: Any) -> Any:
        if is_half:
            return half.from_half(memory.halves[((row * self.layout.stride + offset) >> 1) + j])
        return memory.floats[self.word(row, offset) + j]

    def put(self, memory: Memory, row: Any, j: Any, offset: Any, is_half: Any, value: Any, key: Any) -> None:
        if is_half:
            name = u64(memory.keys[row] if len(memory.keys) > 0 else row)
            key = random_numbers.subkey(key, u64(2) * name + u64(offset > 0))
            rounded = half.to_half(value, random_numbers.random_bits(key, u32(j)))
            memory.halves[((row * self.layout.stride + offset) >> 1) + j] = rounded
        else:
            memory.floats[self.word(row, offset) + j] = value

    def load(self, memory: Memory, row: Any, j: Any) -> Any:
        m, a, b = f32(0), f32(0), f32(0)
        if self.layout.m:
            m = self.fetch(memory, row, j, self.layout.m, False)
        if self.rule.kind == "rowwise_adagrad":
            a = self.fetch(memory, row, 0, self.layout.a, False)
        elif self.layout.a:
            a = self.fetch(memory, row, j, self.layout.a, self.layout.half_a)
        if self.layout.b:
            b = self.fetch(memory, row, j, self.layout.b, False)
        return self.fetch(memory, row, j, 0, self.layout.half_weights), m, a, b

    def store(self, memory: Memory, row: Any, j: Any, w: Any, m: Any, a: Any, b: Any, key: Any) -> None:
        self.put(memory, row, j, 0, self.layout.half_weights, w, key)
        if self.layout.m:
            self.put(memory, row, j, self.layout.m, False, m, key)
        if self.layout.a and self.rule.kind != "rowwise_adagrad":
            self.put(memory, row, j, self.layout.a, self.layout.half_a, a, key)
        if self.layout.b:
            self.put(memory, row, j, self.layout.b, False, b, key)

    def clock_of(self, memory: Memory, history: History, row: Any) -> Any:
        if self.layout.clock:
            return i64(memory.clocks[self.word(row, self.layout.clock)])
        return history.now

    def set_clock(self, memory: Memory, row: Any, clock: Any) -> None:
        if self.layout.clock:
            memory.clocks[self.word(row, self.layout.clock)] = u32(clock)

    def sums_at(self, row: Any, j: Any) -> Any:
        at = ((row * self.layout.stride + self.layout.sums) >> 3) + j
        return at, at + self.layout.width

    def counted(
        self, memory: Memory, row: Any, j: Any, w: Any, windows: Windows, since: Any, until: Any
    ) -> Any:
        old, current = self.sums_at(row, j)
        return averages.counted(
            memory.doubles[old], memory.doubles[current], w, windows.old_start, windows.start, since, until
        )

    def count(
        self, memory: Memory, row: Any, j: Any, w: Any, windows: Windows, since: Any, until: Any
    ) -> None:
        if self.layout.sums:
            old, current = self.sums_at(row, j)
            memory.doubles[old], memory.doubles[current] = self.counted(
                memory, row, j, w, windows, since, until
            )

    def brought_up(self, memory: Memory, history: History, windows: Windows, row: Any, j: Any) -> Any:
        clock = self.clock_of(memory, history, row)
        w, m, a, b = self.load(memory, row, j)
        if clock != history.now:
            if self.catches_up:
                w, m, a, b = self.rule.caught_up(w, m, a, b, clock, history)
            self.count(memory, row, j, w, windows, history.base + clock, history.base + history.now)
        return w, m, a, b

    def start(
        self, thread: Any, memory: Memory, history: History, windows: Windows, first: Any, rate: Any
    ) -> None:
        """The host has zeroed all but the weights."""
        row, j = first + thread // self.layout.width, thread % self.layout.width
        w = self.fetch(memory, row, j, 0, self.layout.half_weights)
        if self.rule.kind == "ftrl":
            memory.floats[self.word(row, self.layout.a) + j] = rules.ftrl_start(
                w, rate, self.rule.l1, self.rule.l2
            )
        self.count(memory, row, j, w, windows, i64(0), history.base + history.now)
        if j == 0:
            self.set_clock(memory, row, history.now)

    def sweep(self, thread: Any, memory: Memory, history: History, windows: Windows, key: Any) -> None:
        row, j = thread // self.layout.width, thread % self.layout.width
        w, m, a, b = self.brought_up(memory, history, windows, row, j)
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


@dataclass(frozen=True)
class Reading:
    """Catches up a copy, and leaves the row alone."""

    rows: Rows
    averaged: bool

    def weight(self, memory: Memory, history: History, windows: Windows, row: Any, j: Any) -> Any:
        clock = self.rows.clock_of(memory, history, row)
        w, m, a, b = self.rows.load(memory, row, j)
        if self.rows.rule.moves_weights:
            w, m, a, b = self.rows.rule.caught_up(w, m, a, b, clock, history)
        if self.averaged:
            until = history.base + history.now
            old, current = self.rows.counted(memory, row, j, w, windows, history.base + clock, until)
            w = f32((old + current) / f64(until - windows.old_start))
        return w

    def read(
        self, thread: Any, memory: Memory, history: History, windows: Windows, first: Any, out: Any
    ) -> None:
        row, j = first + thread // self.rows.layout.width, thread % self.rows.layout.width
        out[thread] = self.weight(memory, history, windows, row, j)

    def pool(
        self, thread: Any, memory: Memory, history: History, windows: Windows, bags: CardBags, out: Any
    ) -> None:
        bag, j = thread // self.rows.layout.width, thread % self.rows.layout.width
        total = f32(0)
        for position in range(bag_start(bags, bag), bag_start(bags, bag + 1)):
            total += weight_at(bags, position) * self.weight(memory, history, windows, bags.ids[position], j)
        out[thread] = total


@dataclass(frozen=True)
class Updating:
    """Merging is fused with the update: a row's gradient exists in registers alone."""

    rows: Rows
    gradient: Merged | Whole
    lanes: int

    def sum_squares(self, thread: Any, runs: Runs, addends: Addends, squares: Any) -> None:
        """Row-wise Adagrad's first pass."""
        position = thread // SQUARE_SUMS
        if self.gradient.row_at(runs, position) < 0:
            return
        total = f32(0)
        for j in range(thread % SQUARE_SUMS, self.rows.layout.width, SQUARE_SUMS):
            g = self.rows.rule.clipped(self.gradient.value(runs, addends, position, j))
            total += g * g
        squares[thread] = total

    def grown(self, a: Any, squares: Any, position: Any) -> Any:
        if self.rows.rule.kind != "rowwise_adagrad":
            return a
        total = f32(0)
        for part in range(SQUARE_SUMS):
            total += squares[position * SQUARE_SUMS + part]
        return a + total / f32(self.rows.layout.width)

    def update(
        self,
        thread: Any,
        memory: Memory,
        history: History,
        windows: Windows,
        later: Windows,
        step: Step,
        key: Any,
        runs: Runs,
        addends: Addends,
        squares: Any,
    ) -> None:
        position = thread // self.lanes
        row = self.gradient.row_at(runs, position)
        if row < 0:
            return
        before = history.base + history.now
        for j in range(thread % self.lanes, self.rows.layout.width, self.lanes):
            g = self.gradient.value(runs, addends, position, j)
            w, m, a, b = self.rows.brought_up(memory, history, windows, row, j)
            w, m, a, b = self.rows.rule.stepped(w, m, self.grown(a, squares, position), b, g, step)
            self.rows.count(memory, row, j, w, later, before, before + 1)
            self.rows.store(memory, row, j, w, m, a, b, key)

    def finish(self, thread: Any, memory: Memory, clock: Any, runs: Runs, squares: Any) -> None:
        row = self.gradient.row_at(runs, thread)
        if row < 0:
            return
        if self.rows.rule.kind == "rowwise_adagrad":
            at = self.rows.word(row, self.rows.layout.a)
            memory.floats[at] = self.grown(memory.floats[at], squares, thread)
        self.rows.set_clock(memory, row, clock)
