"""Launches one table's kernels. It has the methods of the CPU's `Kernel`, so `Table` drives either."""

from collections.abc import Mapping
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from paddle_lite._kernels.tables import HISTORY_BLOCK, Kernel
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.gpu.intrinsics import f32, f64, i64, u64
from paddle_lite.gpu.portable import portable
from paddle_lite.optim.idle import IdleSteps
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.gpu import merging
from paddle_lite.tables.gpu.catch_up import CatchUp, Gap, Records, Step, work_out_gaps
from paddle_lite.tables.gpu.merging import Addends, Merged, Runs, Whole
from paddle_lite.tables.gpu.rows import SQUARE_SUMS, Memory, Reading, StoredRows, Updating, WindowStarts

if TYPE_CHECKING:
    from paddle_lite.tables.gpu.device import CudaDevice

_STEP_FIELDS = itemgetter(*Step._fields)
_VALUES_PER_READ = 2**24
_LARGEST_FLOAT = float(np.finfo(np.float32).max)  # stands in for infinity, which has no literal in CUDA


class GpuKernel:
    """`host` has no rows. It works out each step's scalars and keeps the records, which are mirrored here.

    It holds a whole parameter: only servers have shards, and they use no GPU.
    """

    def __init__(
        self, gpu: "CudaDevice", host: Kernel, layout: Mapping[str, Any], idle: IdleSteps, rounding_key: int
    ) -> None:
        self.height = 0
        self._gpu, self._host, self._rounding_key = gpu, host, u64(rounding_key)
        floats = {name: f32(min(x, _LARGEST_FLOAT)) for name, x in host.rule.items() if isinstance(x, float)}
        rule = portable.Rule(**host.rule | floats)
        self.rows = StoredRows(
            portable.RowOffsets(**layout), rule, CatchUp(rule, idle.moves_weights), idle.changes_row
        )
        self._width = self.rows.layout.width
        self.rounds = bool(layout["half_weights"] or layout["half_a"])
        self._host_history = host.history
        self.history = [gpu.empty(each.shape, each.dtype) for each in self._host_history]
        steps = self.history[-1]
        self._never_halted = gpu.empty(0, np.int32)
        self._records = Records(gpu.empty((len(steps), len(Gap._fields))), steps, i64(0), i64(0))
        self._windows = WindowStarts(i64(0), i64(0))
        self._squares = gpu.empty(0)

    def use(self, memory: Array, keys: Indices) -> None:
        self._bytes = memory
        types = map(np.dtype, (np.float32, np.uint16, np.float64, np.uint32))
        views = (memory[: len(memory) - len(memory) % each.itemsize].view(each) for each in types)
        self._memory = Memory._make([*views, keys])

    def reserve(self, ids: int, height: int, threads: int) -> None:
        if self.rows.rule.row_wise:
            self._squares = self._gpu.empty(ids * SQUARE_SUMS)

    @property
    def state(self) -> tuple[Memory, Records, WindowStarts]:
        return self._memory, self._records, self._windows

    def _key(self, tick: int) -> Any:
        """For stochastic rounding. Steps have the even ticks, and sweeps the odd ones."""
        with np.errstate(over="ignore"):
            return portable.subkey(self._rounding_key, u64(tick))

    def pool(self, bags: Bags, out: Floats, averaged: bool, threads: int) -> None:
        with self._gpu.active():
            here = merging.upload_bags(self._gpu, bags)
            self._gpu.launch(Reading(self.rows, averaged).pool, out.size, *self.state, here, out.ravel())

    def read(self, start: int, out: Floats, averaged: bool, threads: int) -> None:
        """`out` is on the host, and may be larger than the GPU's free memory."""
        gpu, kernel = self._gpu, Reading(self.rows, averaged).read
        chunk = max(1, _VALUES_PER_READ // self._width)
        with gpu.active():
            for first in range(0, len(out), chunk):
                part = gpu.empty(out[first : first + chunk].shape)
                gpu.launch(kernel, part.size, *self.state, i64(start + first), part.ravel())
                out[first : first + chunk] = gpu.download(part)

    def update(
        self, plan: tuple[Runs, Addends], d_pooled: Floats, rate: float, old_start: int, start: int
    ) -> None:
        runs, addends = plan
        with self._gpu.active():
            self._step(Merged(self._width), len(runs.rows), runs, addends, rate, old_start, start)

    def update_all(self, gradient: Floats, threads: int, rate: float, old_start: int, start: int) -> None:
        with self._gpu.active():
            addends = Addends(self._gpu.upload(gradient).ravel(), self._gpu.empty(0))
            no_runs = merging.empty_runs(self._gpu, 0)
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
        launch, kernels = self._gpu.launch, Updating(self.rows, gradient, merging.lanes_for(self._width))
        rowwise, squares = self.rows.rule.row_wise, self._squares
        before, later = self.state, WindowStarts(i64(old_start), i64(start))
        step = Step._make(map(f32, self.advance(rate, later)))
        now, halted = self._records.now, self._never_halted
        key = self.step_key() if self.rounds else u64(0)

        launch(kernels.sum_squares, len(squares), runs, addends, squares)
        launch(
            kernels.update, count * kernels.lanes, *before, later, step, key, runs, addends, squares, halted
        )
        if rowwise or self.rows.layout.clock:
            launch(kernels.finish, count, self._memory, now, step, runs, squares, halted)
        self._mirror_records(since=int(now) - 1)

    def advance(self, rate: float, later: WindowStarts) -> tuple[float, ...]:
        """Counts a step on the host's side, and returns the fields of its `Step`."""
        gaps, steps, base, now = self._records
        self._records, self._windows = Records(gaps, steps, base, now + 1), later
        return _STEP_FIELDS(self._host.advance(rate, *later))  # type: ignore[no-any-return]

    def step_key(self) -> Any:
        """The rounding key of the step that was counted last."""
        return self._key(2 * (self._records.base + self._records.now))

    def changed_records(self, since: int) -> list[tuple[int, Array]]:
        """For each array of `history`, the first row that the steps after `since` changed, and those rows."""
        spans, between, steps = self._host_history
        now = int(self._records.now)
        first, closed = since - since % HISTORY_BLOCK, now // HISTORY_BLOCK
        changed_blocks = closed if closed > since // HISTORY_BLOCK else 0
        return [(first, spans[first : now + 1]), (0, between[:changed_blocks]), (since, steps[since:now])]

    def gap_arguments(self, records: Records) -> tuple[Any, ...]:
        """Those of `work_out_gaps`."""
        rule = self.rows.rule
        return *self.history[:2], records, f64(rule.epsilon), f64(rule.l1), f64(rule.l2)

    def _mirror_records(self, since: int) -> None:
        if not (self.rows.catches_up and self._records.now):
            return
        for mirror, (first, records) in zip(self.history, self.changed_records(since), strict=True):
            if len(records):
                self._gpu.assign(mirror[first : first + len(records)], records)
        self._gpu.launch(work_out_gaps, int(self._records.now) + 1, *self.gap_arguments(self._records))

    def start_rows(self, start: int, count: int, rate: float, threads: int) -> None:
        layout = self.rows.layout
        with self._gpu.active():
            rows = self._bytes[start * layout.stride : (start + count) * layout.stride]
            rows.reshape(count, layout.stride)[:, layout.weights_size :] = 0
            self._gpu.launch(self.rows.start, count * self._width, *self.state, i64(start), f32(rate))

    def move_rows(self, sources: Indices, targets: Indices) -> None:
        threads = len(sources) * self.rows.layout.stride // 2
        with self._gpu.active():
            self._gpu.launch(self.rows.move, threads, self._memory, sources, targets)

    def sweep(self, threads: int) -> None:
        steps = self._records.base + self._records.now
        if self.rows.layout.clock:
            with self._gpu.active():
                key = self._key(2 * steps + 1)
                self._gpu.launch(self.rows.sweep, self.height * self._width, *self.state, key)
                self._gpu.launch(self.rows.reset_clocks, self.height, self._memory)
        self.rebuild_records(steps, np.empty(0), *self._windows)

    def rebuild_records(self, base: int, rates: Array, old_start: int, start: int) -> None:
        self._host.rebuild_records(base, rates, old_start, start)
        self._records = self._records._replace(base=i64(base), now=i64(len(rates)))
        self._windows = WindowStarts(i64(old_start), i64(start))
        with self._gpu.active():
            self._mirror_records(since=0)
