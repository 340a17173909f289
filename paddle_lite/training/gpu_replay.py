"""Replays a recorded step on a GPU, without waiting for it.

Each step's costs and evaluated layers follow it to the host, and are read once they are there, or when a log
line needs them. A cost that is not finite sets a flag on the GPU, which stops that update and all later ones.
"""

import weakref
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import cupyx
import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import Batch
from paddle_lite.gpu.program import Values
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.gpu.lowering import Lowering
from paddle_lite.nn.network import Network
from paddle_lite.optim import Progress
from paddle_lite.tables.devices import open_device
from paddle_lite.tables.gpu.device import CudaDevice
from paddle_lite.tables.gpu.recorded import GpuRecordedTable, PreparedBags, SortedIds
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.table import Table
from paddle_lite.training.recorded_step import Outputs, RecordedStep
from paddle_lite.training.runs import Runs, RunShare
from paddle_lite.training.step import NonFiniteCost, TrainingStep


class UploadedRun(NamedTuple):
    """A run whose data is on the GPU. It must live until the GPU has taken its steps."""

    samples: Batch
    values: Values
    feeds: list[Array]
    bags: dict[str, PreparedBags]  # by table


class _Queued(NamedTuple):
    """Some steps that the GPU may have yet to take."""

    run: UploadedRun
    first: int
    results: Floats  # on the host, with a row for each step
    arrival: Any  # the event after which `results` can be read


def _wait_for(queued: Sequence[_Queued]) -> None:
    if queued:
        queued[-1].arrival.synchronize()


class GpuReplay(RecordedStep[GpuRecordedTable]):
    """The recorded step as a GPU's program. Make it with that GPU and the computing stream current."""

    def __init__(
        self, gpu: CudaDevice, network: Network, store: LocalStore, example: Batch, evaluated: Sequence[str]
    ) -> None:
        self._gpu, self._copying = gpu, gpu.xp.cuda.Stream(non_blocking=True)
        self._queued: deque[_Queued] = deque()
        # If a job fails, CuPy must not hand out the memory of results that are still on their way.
        weakref.finalize(self, _wait_for, self._queued).atexit = False
        super().__init__(network, store, example, evaluated)
        lowering = self._lowering
        lowering.catch_up()
        results = [*map(lowering.matrix, self._results.values()), *lowering.costs]
        self._targets = [lowering.written_out(each) for each in results]
        self._ends = [0, *accumulate(each.size for each in results)]  # of each, in a step's row of results
        lowering.program.finish()

    @cached_property
    def _lowering(self) -> Lowering:
        return Lowering(self._gpu, self._recording, self._recorder.feeds.from_data)

    def _recorded_table(self, table: Table, owner: int) -> GpuRecordedTable:
        return GpuRecordedTable(table, self._lowering.program, self._lowering.matrix, self._lowering.halted)

    def _on_host(self, weights: Floats) -> Floats:
        return self._lowering.stand_in(weights)

    def prepare(self, samples: Batch) -> UploadedRun:
        gpu, variables = self._gpu, self._lowering.feeds
        values = self._lowering.program.values(samples.size // self.batch_size)
        shared: dict[Hashable, dict[bool, SortedIds]] = defaultdict(dict)
        feeds = []
        with gpu.active(), self._copying:
            for place, compute in self._recorder.feeds.from_data.items():
                if place in variables:
                    feeds.append(gpu.upload(compute(samples).reshape(-1).view(np.uint32)))
                    values.set_rows(variables[place], feeds[-1])
            bags = {
                name: self._tables[name].prepare(values, each, shared[same])
                for name, each, same in self._bags_of(samples)
            }
            self._copying.synchronize()
        return UploadedRun(samples, values, feeds, bags)

    def queue_steps(self, run: UploadedRun, first: int, count: int, step: int, before: Progress) -> int:
        """Queues up to `count` batches from the run's `first`, which is training step number `step`.

        Returns how many it queued. It stops before a step that only a direct one can take.
        """
        rows = {name: bags.rows for name, bags in run.bags.items()}
        if not (count := self._schedule(first, count, before, rows)):
            return 0
        gpu, values, width = self._gpu, run.values.between(first, first + count), self._ends[-1]
        with gpu.active():
            for name, recorded in self._tables.items():
                recorded.begin_steps(values, run.bags.get(name), first)
            for name in self._trained:
                self._tables[name].table.end_replay(count)
            for place, keys in self._random_keys(step, count).items():
                values.set(self._lowering.feeds[place], keys)
            results: Any = gpu.empty((count, width))
            for target, (start, stop) in zip(self._targets, pairwise(self._ends), strict=True):
                values.set_array(target, results, np.arange(start, count * width, width), stop - start)
            self._lowering.program.run(values)
            on_host = results.get(out=cupyx.empty_pinned(results.shape, np.float32), blocking=False)
            self._queued.append(_Queued(run, first, on_host, gpu.xp.cuda.get_current_stream().record()))
        return count

    def outputs(self, *, wait: bool) -> Iterator[Outputs]:
        """Those of the queued steps that the GPU has taken, or with `wait` of all. Each is given once.

        At a cost that is not finite it raises NonFiniteCost, with the count of steps that changed nothing.
        """
        if wait:
            _wait_for(self._queued)
        while self._queued and self._queued[0].arrival.done:
            run, first, results, _ = self._queued.popleft()
            with np.errstate(all="ignore"):
                costs = results[:, self._ends[len(self._results)] :].sum(axis=1, dtype=np.float64)
            if not (is_finite := np.isfinite(costs)).all():
                bad, later = int(is_finite.argmin()), sum(len(each.results) for each in self._queued)
                raise NonFiniteCost(float(costs[bad]), len(costs) - bad + later)
            layers = {
                name: results[:, start:stop].copy().reshape(-1, kept.columns)
                for (name, kept), (start, stop) in zip(
                    self._results.items(), pairwise(self._ends), strict=False
                )
            }
            yield self._outputs(run.samples, first, len(results), layers, float(costs.sum()))


class GpuRuns(Runs):
    """Make it on the thread that trains, because it notes that thread's stream."""

    _speed = 8

    def __init__(self, step: TrainingStep, store: LocalStore, threads: int) -> None:
        super().__init__(step, store, threads)
        self._gpu = cast(CudaDevice, open_device(step.network.device_name))
        with self._gpu.active():
            self._computing = self._gpu.xp.cuda.get_current_stream()

    def _recorded(self, example: Batch, evaluated: Sequence[str]) -> GpuReplay:
        with self._gpu.active(), self._computing:
            return GpuReplay(self._gpu, self._step.network, self._store, example, evaluated)

    def _replay_steps(
        self, run: RunShare, first: int, count: int, position: Position, evaluation: Evaluation
    ) -> int:
        replay, before = (
            cast(GpuReplay, self._replay),
            Progress(position.total_samples, position.finished_passes),
        )
        done = replay.queue_steps(run.prepared, first, count, position.step + 1, before)
        position.count_batch(done * replay.batch_size, done)
        self.collect(position, evaluation, wait=not done)
        return done

    def collect(self, position: Position, evaluation: Evaluation, *, wait: bool = True) -> None:
        if not isinstance(replay := self._replay, GpuReplay):
            return
        try:
            for outputs in replay.outputs(wait=wait):
                evaluation.add(outputs)
        except NonFiniteCost as error:
            cost, void_steps = error.args
            position.count_batch(-void_steps * replay.batch_size, -void_steps)
            raise NonFiniteCost(cost) from None
