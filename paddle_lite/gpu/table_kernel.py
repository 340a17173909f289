"""Launches one table's kernels. It has the methods of the CPU's `Kernel`, so `Table` drives either."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from paddle_lite._kernels.intrinsics import f32, f64, i64, u64
from paddle_lite._kernels.tables import RULES, STEPS_PER_BLOCK, Kernel
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.gpu import merging
from paddle_lite.gpu.elements import History, Rule, Step
from paddle_lite.gpu.gaps import GAP_COLUMNS, work_out_gaps
from paddle_lite.gpu.merging import Addends, Merged, Runs, Whole
from paddle_lite.gpu.rows import SQUARE_SUMS, Layout, Memory, Reading, Rows, Updating, Windows
from paddle_lite.gpu.shared import random_numbers
from paddle_lite.optim.idle import IdleSteps
from paddle_lite.tables.bags import Bags

if TYPE_CHECKING:
    from paddle_lite.gpu.card import Card

_VALUES_PER_READ = 2**24
_LARGEST_FLOAT = float(np.finfo(np.float32).max)  # stands in for infinity, which has no literal in CUDA


def _rule_of(host: Kernel, idle: IdleSteps) -> Rule:
    fields: dict[str, Any] = {
        name: f32(min(value, _LARGEST_FLOAT)) if isinstance(value, float) else value
        for name, value in host.dynamics.items()
    }
    return Rule(kind=RULES[fields.pop("kind")], moves_weights=idle.moves_weights, **fields)


class CardKernel:
    """`host` has no rows. It works out each step's scalars and keeps the records, which are mirrored here.

    It holds a whole parameter: only servers have shards, and they use no GPU.
    """

    def __init__(
        self, card: "Card", host: Kernel, layout: Mapping[str, Any], idle: IdleSteps, rounding_key: int
    ) -> None:
        self.height = 0
        self._card, self._host, self._rounding_key = card, host, u64(rounding_key)
        self._rows = Rows(Layout(**layout), _rule_of(host, idle), idle.changes_row)
        self._width = self._rows.layout.width
        self._spans, self._between, steps = (card.empty(each.shape, each.dtype) for each in host.history)
        self._history = History(card.empty((len(steps), GAP_COLUMNS)), steps, i64(0), i64(0))
        self._windows = Windows(i64(0), i64(0))
        self._squares = card.empty(0)

    def use(self, memory: Array, keys: Indices) -> None:
        self._bytes = memory
        views = map(memory.view, (np.float32, np.uint16, np.float64, np.uint32))
        self._memory = Memory._make([*views, keys])

    def reserve(self, ids: int, height: int, threads: int) -> None:
        if self._rows.rule.kind == "rowwise_adagrad":
            self._squares = self._card.empty(ids * SQUARE_SUMS)

    @property
    def _state(self) -> tuple[Memory, History, Windows]:
        return self._memory, self._history, self._windows

    def _key(self, tick: int) -> Any:
        """For stochastic rounding. Steps have the even ticks, and sweeps the odd ones."""
        with np.errstate(over="ignore"):
            return random_numbers.subkey(self._rounding_key, u64(tick))

    def pool(self, bags: Bags, out: Floats, averaged: bool, threads: int) -> None:
        with self._card.active():
            here = merging.upload_bags(self._card, bags)
            self._card.launch(Reading(self._rows, averaged).pool, out.size, *self._state, here, out.ravel())

    def read(self, start: int, out: Floats, averaged: bool, threads: int) -> None:
        """`out` is on the host, and may be larger than the card's free memory."""
        card, kernel = self._card, Reading(self._rows, averaged).read
        chunk = max(1, _VALUES_PER_READ // self._width)
        with card.active():
            for first in range(0, len(out), chunk):
                part = card.empty(out[first : first + chunk].shape)
                card.launch(kernel, part.size, *self._state, i64(start + first), part.ravel())
                out[first : first + chunk] = card.download(part)

    def update(
        self, plan: tuple[Runs, Addends], d_pooled: Floats, rate: float, old_start: int, start: int
    ) -> None:
        runs, addends = plan
        with self._card.active():
            self._step(Merged(self._width), len(runs.rows), runs, addends, rate, old_start, start)

    def update_all(self, gradient: Floats, threads: int, rate: float, old_start: int, start: int) -> None:
        with self._card.active():
            addends = Addends(self._card.upload(gradient).ravel(), self._card.empty(0))
            no_runs = merging.empty_runs(self._card, 0)
            self._step(Whole(self._width), self.height, no_runs, addends, rate, old_start, start)

    def _step(
        self,
        gradient: Merged | Whole,
        count: int,
        runs: Runs,
        addends: Addends,
        rate: float,
        old_start: int,
        start: int,
    ) -> None:
        launch, kernels = self._card.launch, Updating(self._rows, gradient, merging.lanes_for(self._width))
        rowwise, squares = self._rows.rule.kind == "rowwise_adagrad", self._squares
        scalars = self._host.advance(rate, old_start, start)
        step, later = (
            Step(*(f32(scalars[name]) for name in Step._fields)),
            Windows(i64(old_start), i64(start)),
        )
        now = self._history.now + 1
        key = self._key(2 * (self._history.base + now))

        launch(kernels.sum_squares, len(squares), runs, addends, squares)
        launch(kernels.update, count * kernels.lanes, *self._state, later, step, key, runs, addends, squares)
        if rowwise or self._rows.layout.clock:
            launch(kernels.finish, count, self._memory, now, runs, squares)
        self._history, self._windows = self._history._replace(now=now), later
        self._mirror_records(since=now - 1)

    def _mirror_records(self, since: int) -> None:
        """Uploads what the steps after `since` changed: their blocks, and `between` if one closed."""
        card, now = self._card, self._history.now
        if not (self._rows.catches_up and now):
            return
        spans, between, steps = self._host.history
        first, closed = since - since % STEPS_PER_BLOCK, now // STEPS_PER_BLOCK
        card.assign(self._spans[first : now + 1], spans[first : now + 1])
        card.assign(self._history.steps[since:now], steps[since:now])
        if closed > since // STEPS_PER_BLOCK:
            card.assign(self._between[:closed], between[:closed])
        rule = self._rows.rule
        settings = f64(rule.epsilon), f64(rule.l1), f64(rule.l2)
        card.launch(
            work_out_gaps, int(now) + 1, self._spans, self._between, now, *settings, self._history.gaps
        )

    def start_rows(self, start: int, count: int, rate: float, threads: int) -> None:
        layout = self._rows.layout
        with self._card.active():
            rows = self._bytes[start * layout.stride : (start + count) * layout.stride]
            rows.reshape(count, layout.stride)[:, layout.weights_size :] = 0
            self._card.launch(self._rows.start, count * self._width, *self._state, i64(start), f32(rate))

    def move_rows(self, sources: Indices, targets: Indices) -> None:
        threads = len(sources) * self._rows.layout.stride // 2
        with self._card.active():
            self._card.launch(self._rows.move, threads, self._memory, sources, targets)

    def sweep(self, threads: int) -> None:
        steps = self._history.base + self._history.now
        if self._rows.layout.clock:
            with self._card.active():
                key = self._key(2 * steps + 1)
                self._card.launch(self._rows.sweep, self.height * self._width, *self._state, key)
                self._card.launch(self._rows.reset_clocks, self.height, self._memory)
        self.rebuild_records(steps, np.empty(0), *self._windows)

    def rebuild_records(self, base: int, rates: Array, old_start: int, start: int) -> None:
        self._host.rebuild_records(base, rates, old_start, start)
        self._history = self._history._replace(base=i64(base), now=i64(len(rates)))
        self._windows = Windows(i64(old_start), i64(start))
        with self._card.active():
            self._mirror_records(since=0)
