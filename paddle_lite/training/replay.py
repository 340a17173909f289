"""Replays a recorded step on the CPU, for many batches without the interpreter.

The reading thread prepares a run's feeds, and the executor then takes its steps. A replayed step changes the
parameters exactly as a direct one does.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from paddle_lite._kernels import executor
from paddle_lite._kernels.basic_operations import OPERATIONS, address_of
from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Batch
from paddle_lite.job import Parameter
from paddle_lite.machine import idle_cores, idle_threads, occupying_a_core, safe_threads
from paddle_lite.nn.network import Network
from paddle_lite.optim import Progress
from paddle_lite.tables.clipping import norm_limit
from paddle_lite.tables.key_index import KeyIndex
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.recorded import NumberedBags, RecordedTable
from paddle_lite.tables.run_rows import RunIds, RunRows, batch_starts
from paddle_lite.tables.store import DenseGradients, RowGradients
from paddle_lite.tables.table import Table
from paddle_lite.tape import Sharing
from paddle_lite.training.free_cores import FreeCores
from paddle_lite.training.recorded_step import Outputs, RecordedStep

_WORK_PER_THREAD = 150_000  # Below this, waiting for each other costs threads more than they save.
_LONG_WORK = 1 << 23  # A run of this much may outlast the readers' work, so even their cores are asked for.


class PreparedRun(NamedTuple):
    """A run with its feeds."""

    samples: Batch
    feeds: list[Array]  # This keeps them alive.
    addresses: Array  # of each feed's first batch
    bags: dict[str, NumberedBags]  # by table


class Replay(RecordedStep[RecordedTable]):
    """The recorded step as the executor's tape."""

    def __init__(
        self, network: Network, store: LocalStore, example: Batch, evaluated: Sequence[str], threads: int
    ) -> None:
        super().__init__(network, store, example, evaluated)
        per_thread = _WORK_PER_THREAD * (2 if any(self._tables[x].hands_over_rows for x in self._uses) else 1)
        self._threads = max(1, min(threads, self.work // per_thread, executor.MOST_TEAM))
        self._tapes, self._free_cores = {self._threads: self._recording.tape(self._threads)}, FreeCores()

    def _recorded_table(self, table: Table, owner: int) -> RecordedTable:
        return RecordedTable(table, self._recording, owner)

    def _clipped_by_norm(
        self, clipped: Sequence[Parameter], d_pooled: RowGradients, d_weights: DenseGradients
    ) -> tuple[list[Floats | None], dict[str, Floats]]:
        """Records what `LocalStore.update` does first."""
        tracer, add = self._recorder.tracer, self._recording.add
        total, scale = (tracer.trace(np.zeros((1, size), np.float32)) for size in (2, 1))  # One is a float64.
        total.fill(0)
        squares, rows, dense = tracer.operand(total), list(d_pooled), dict(d_weights)
        for name in (each.name for each in clipped):
            if name in self._uses:
                self._tables[name].add_squares(*self._gradient_of(name, d_pooled), squares)
            elif (gradient := dense.get(name)) is not None:
                whole = tracer.operand(gradient if gradient.flags.c_contiguous else gradient.copy())
                add(OPERATIONS["add_squares"], Sharing.BY_ONE, [whole, squares], [total.buffer], owner=0)
        operands = [squares, tracer.operand(scale)]
        add(OPERATIONS["find_scale"], Sharing.BY_ONE, operands, [scale.buffer], value=norm_limit(clipped))
        for name in (each.name for each in clipped):
            for place in self._uses.get(name, ()):
                rows[place] = rows[place] * scale
            if name in dense:
                dense[name] = dense[name] * scale
        return rows, dense

    @occupying_a_core()
    def prepare(self, samples: Batch) -> PreparedRun:
        count, addresses = samples.size // self.batch_size, np.zeros_like(self._advances)
        feeds = {place: compute(samples) for place, compute in self._recorder.feeds.from_data.items()}
        numbered: dict[str, NumberedBags] = {}
        shared: dict[Hashable, tuple[RunIds, dict[KeyIndex, RunRows]]] = {}
        for name, bags, same in self._bags_of(samples):
            if same not in shared:
                shared[same] = RunIds(bags.ids, batch_starts(bags, count)), {}
            numbered[name] = self._tables[name].prepare(bags, *shared[same])
            feeds[self._bag_feeds[name]] = numbered[name].feed
        for place, array in feeds.items():
            addresses[place] = address_of(array)
        return PreparedRun(samples, list(feeds.values()), addresses, numbered)

    def _tape_for(self, team: int) -> executor.Tape:
        """A lone thread is faster with tasks that were not divided for others."""
        if (threads := self._threads if team > 1 else 1) not in self._tapes:
            self._tapes[threads] = self._recording.tape(threads)
        return self._tapes[threads]

    def take_steps(
        self, run: PreparedRun, first: int, count: int, step: int, before: Progress
    ) -> tuple[int, Outputs]:
        """Trains on up to `count` batches from the run's `first`, which is training step number `step`.

        Returns how many it took. It stops before a step that only a direct one can take, and at a cost that
        is not finite, which is then the cost of the outputs.
        """
        rows = {name: bags.rows for name, bags in run.bags.items()}
        if not (count := self._schedule(first, count, before, rows)):
            return 0, Outputs({}, 0, 0.0)
        for name, recorded in self._tables.items():
            recorded.begin_steps(run.bags.get(name), first, count)

        results = {
            name: np.empty((count * self.batch_size, kept.columns), np.float32)
            for name, kept in self._results.items()
        }
        fresh: dict[int, Array] = {self._cost.feed: (costs := np.zeros(count))}
        fresh |= {self._results[name].feed: array for name, array in results.items()}
        fresh |= self._random_keys(step, count)
        addresses = run.addresses + self._advances * np.uintp(first)
        for place, array in fresh.items():
            addresses[place] = address_of(array)

        usable = safe_threads if count * self.work >= _LONG_WORK else idle_threads
        team = min(self._threads, self._free_cores.count())
        done = self._tape_for(team).replay(addresses, count, usable(team), idle_cores())
        for name in self._trained:
            self._tables[name].table.end_replay(done)
        return done, self._outputs(run.samples, first, count, results, float(costs[: done + 1].sum()))
