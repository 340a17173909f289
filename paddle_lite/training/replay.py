"""Replays a recorded step on the CPU, for many batches without the interpreter.

The reading thread prepares a run's feeds, and the executor then takes its steps. A replayed step changes the
parameters exactly as a direct one does.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from paddle_lite._kernels import executor
from paddle_lite._kernels.tables import NumberedRun
from paddle_lite.arrays import Array
from paddle_lite.data.batch import Batch
from paddle_lite.machine import idle_threads
from paddle_lite.nn.network import Network
from paddle_lite.optim import Progress
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.recorded import RecordedTable
from paddle_lite.tables.table import Table
from paddle_lite.training.recorded_step import Outputs, RecordedStep

_WORK_PER_THREAD = 150_000  # Below this, waiting for each other costs threads more than they save.


class PreparedRun(NamedTuple):
    """A run with its feeds."""

    samples: Batch
    feeds: list[Array]  # This keeps them alive.
    addresses: Array  # of each feed's first batch
    bags: dict[str, NumberedRun]  # by table


class Replay(RecordedStep[RecordedTable]):
    """The recorded step as the executor's tape."""

    def __init__(
        self, network: Network, store: LocalStore, example: Batch, evaluated: Sequence[str], threads: int
    ) -> None:
        super().__init__(network, store, example, evaluated)
        self._tape = self._recording.tape()
        per_thread = _WORK_PER_THREAD * (2 if any(self._tables[x].hands_over_rows for x in self._uses) else 1)
        self._threads = max(1, min(threads, self.work // per_thread, executor.MOST_TEAM))

    def _recorded_table(self, table: Table, owner: int) -> RecordedTable:
        return RecordedTable(table, self._recording, owner)

    def prepare(self, samples: Batch) -> PreparedRun:
        count, addresses = samples.size // self.batch_size, np.zeros_like(self._advances)
        feeds = {place: compute(samples) for place, compute in self._recorder.feeds.from_data.items()}
        numbered: dict[str, NumberedRun] = {}
        by_ids: dict[Hashable, NumberedRun] = {}
        for name, bags, same in self._bags_of(samples):
            numbered[name] = by_ids[same] = NumberedRun(bags, count, by_ids.get(same))
            feeds[self._bag_feeds[name]] = numbered[name].batches
        for place, array in feeds.items():
            addresses[place] = array.ctypes.data
        return PreparedRun(samples, list(feeds.values()), addresses, numbered)

    def take_steps(
        self, run: PreparedRun, first: int, count: int, step: int, before: Progress
    ) -> tuple[int, Outputs]:
        """Trains on up to `count` batches from the run's `first`, which is training step number `step`.

        Returns how many it took. It stops before a step that only a direct one can take, and at a cost that
        is not finite, which is then the cost of the outputs.
        """
        distinct_keys = {name: numbered.distinct_counts[first:] for name, numbered in run.bags.items()}
        if not (count := self._schedule(count, before, distinct_keys)):
            return 0, Outputs({}, 0, 0.0)
        for name, recorded in self._tables.items():
            bags = run.bags.get(name)
            keys = sum(bags.distinct_counts[first : first + count]) if bags else 0
            recorded.table.begin_replay(recorded.steps, bags.most_ids if bags else 0, keys)

        results = {
            name: np.empty((count * self.batch_size, kept.columns), np.float32)
            for name, kept in self._results.items()
        }
        fresh: dict[int, Array] = {self._cost.feed: (costs := np.zeros(count))}
        fresh |= {self._results[name].feed: array for name, array in results.items()}
        fresh |= self._random_keys(step, count)
        addresses = run.addresses + self._advances * np.uintp(first)
        for place, array in fresh.items():
            addresses[place] = array.ctypes.data

        done = self._tape.replay(addresses, count, idle_threads(self._threads))
        for name in self._trained:
            self._tables[name].table.end_replay(done)
        return done, self._outputs(run.samples, first, count, results, float(costs[: done + 1].sum()))
