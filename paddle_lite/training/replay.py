"""Records a training step once, and replays it for many batches without the interpreter.

A *run* is some consecutive batches of one size, held as one Batch. The reading thread prepares a run's feeds,
and the executor then takes its steps. A replayed step changes the parameters exactly as a direct one does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from paddle_lite._kernels import executor
from paddle_lite._kernels.tables import NumberedRun
from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.samples import between
from paddle_lite.machine import idle_threads
from paddle_lite.nn.device import Device
from paddle_lite.nn.network import Network
from paddle_lite.nn.recorder import Recorder
from paddle_lite.nn.slots import dense
from paddle_lite.nn.tracing import Traced
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Lookup, join_by_batch
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.recorded import RecordedTable
from paddle_lite.tape import NotRecordable, Recording

_WORK_PER_THREAD = 150_000  # Below this, waiting for each other costs threads more than they save.
_COST_OWNER = 2**30  # No other operation has it, so every update comes in a later phase than the check.


class PreparedRun(NamedTuple):
    """A run with its feeds."""

    samples: Batch
    feeds: list[Array]  # This keeps them alive.
    addresses: Array  # of each feed's first batch
    bags: dict[str, NumberedRun]  # by table


@dataclass
class Outputs:
    """What evaluators need of some replayed batches."""

    slots: dict[str, Slot]
    samples: int
    cost: float
    training: bool = True

    def on_host(self, layer: str) -> Slot:
        return self.slots[layer]


class Replay:
    """The recorded step of a network over a local store. Making one raises NotRecordable if there is none."""

    def __init__(
        self, network: Network, store: LocalStore, example: Batch, evaluated: Sequence[str], threads: int
    ) -> None:
        """`example` is a batch of the right size, and `evaluated` names the layers that evaluators read."""
        self._network, self.batch_size = network, example.size
        recording = Recording(example.size)
        self._recorder = recorder = Recorder(recording)
        tracer, lookups = recorder.tracer, network.lookups(example)
        self._tables = {
            name: RecordedTable(store.parameter(name), recording, owner)
            for owner, name in enumerate(store.names)
        }
        self._uses: dict[str, list[int]] = {}  # by table, its places among the lookups
        for place, (name, _) in enumerate(lookups):
            self._uses.setdefault(name, []).append(place)
        self._bag_feeds: dict[str, int] = {}
        rows = {name: iter(self._record_lookup(name, lookups)) for name in self._uses}
        pooled = [next(rows[name]) for name, _ in lookups]
        weights = {name: tracer.trace(array) for name, array in store.weights(True).items()}
        run = network.record(
            cast(Device, recorder), recorder.fed_batch(example), weights, pooled, training=True
        )

        self._cost = recording.new_feed(8)
        for name in network.outputs:
            operands = [tracer.operand(dense(run.slots[name])), self._cost]
            add_cost, alone = executor.OPERATIONS["add_cost"], executor.Sharing.BY_ONE
            recording.add(add_cost, alone, operands, [self._cost.memory], owner=_COST_OWNER)
        self._results: dict[str, tuple[int, int]] = {}  # by layer, the place of its feed and its width
        for name in dict.fromkeys(name for name in evaluated if name not in example.slots):
            kept = tracer.fed(dense(run.slots[name]).shape)
            kept[...] = run.slots[name].values
            self._results[name] = tracer.operand(kept).feed, kept.shape[1]

        d_pooled, d_weights = run.backward()
        self._trained = [name for name in store.names if store.parameter(name).parameter.optimizer]
        for name in self._trained:
            if name in weights:
                if (gradient := d_weights.get(name)) is None:
                    gradient = tracer.trace(np.zeros(weights[name].shape, np.float32))
                whole = tracer.operand(store.decayed(name, weights[name], gradient))
                self._tables[name].update_dense(tracer.operand(weights[name]), whole, self._cost.memory)
            else:
                self._record_update(name, [d_pooled[place] for place in self._uses.get(name, ())])

        self._tape = recording.tape()
        self._advances = np.zeros(recording.feed_count, np.uintp)
        for operand in (operand for each in recording.operations for operand in each.operands):
            if operand.feed >= 0:
                self._advances[operand.feed] = operand.advance
        self.fed_values = int(self._advances.sum()) // 4  # for each batch
        self.work = recording.work
        self._threads = max(1, min(threads, recording.work // _WORK_PER_THREAD, executor.MOST_TEAM))

    def _record_lookup(self, name: str, lookups: Sequence[Lookup]) -> list[Traced]:
        """One lookup serves all the uses of a table. Returns the rows of each."""
        table, uses = self._tables[name], [lookups[place].bags for place in self._uses[name]]
        whole, parts = self._recorder.tracer.stacked(list(map(len, uses)), table.table.parameter.width)
        ids = sum(len(bags.ids) for bags in uses)
        self._bag_feeds[name] = table.lookup(whole, [part.buffer for part in parts], ids)
        return parts

    def _record_update(self, name: str, of_uses: Sequence[Floats | None]) -> None:
        tracer, gradients = self._recorder.tracer, [each for each in of_uses if each is not None]
        if not gradients or len(gradients) < len(of_uses):
            raise NotRecordable(f"a lookup of the table {name!r} that gets no gradient")
        whole = tracer.operand(gradients[0])
        parts: list[Traced] = []
        if len(gradients) > 1:
            whole, parts = tracer.stacked(list(map(len, gradients)), gradients[0].shape[1])
            for part, gradient in zip(parts, gradients, strict=True):
                part[...] = gradient
        self._tables[name].update(whole, [part.buffer for part in parts], self._cost.memory)

    def prepare(self, samples: Batch) -> PreparedRun:
        """Does the part of a run's steps that needs no weights. It may run ahead, in a thread."""
        count, addresses = samples.size // self.batch_size, np.zeros_like(self._advances)
        feeds = {place: compute(samples) for place, compute in self._recorder.feeds.from_data.items()}
        numbered: dict[str, NumberedRun] = {}
        by_ids: dict[tuple[int, ...], NumberedRun] = {}  # Tables often read the same ids.
        lookups = self._network.lookups(samples)
        for name, places in self._uses.items():
            uses = [lookups[place].bags for place in places]
            (bags := join_by_batch(uses, count)).check_size()
            same = tuple(id(use.ids) for use in uses)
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
        for name in self._trained:
            count = self._tables[name].table.schedule_steps(count, before, self.batch_size)
        for name, numbered in run.bags.items():
            count = self._tables[name].table.steps_with_room(numbered.distinct_counts[first : first + count])
        if not count:
            return 0, Outputs({}, 0, 0.0)
        for name, recorded in self._tables.items():
            bags = run.bags.get(name)
            keys = sum(bags.distinct_counts[first : first + count]) if bags else 0
            recorded.table.begin_replay(recorded.steps, bags.most_ids if bags else 0, keys)

        results = {
            name: np.empty((count * self.batch_size, width), np.float32)
            for name, (_, width) in self._results.items()
        }
        fresh: dict[int, Array] = {self._cost.feed: (costs := np.zeros(count))}
        fresh |= {self._results[name][0]: array for name, array in results.items()}
        for place, key_at in self._recorder.feeds.from_step.items():
            fresh[place] = np.array([key_at(number) for number in range(step, step + count)], np.uint64)
        addresses = run.addresses + self._advances * np.uintp(first)
        for place, array in fresh.items():
            addresses[place] = array.ctypes.data

        done = self._tape.replay(addresses, count, idle_threads(self._threads))
        for name in self._trained:
            self._tables[name].table.end_replay(done)
        samples = between(run.samples, first * self.batch_size, (first + count) * self.batch_size)
        slots = samples.slots | {name: Slot(values) for name, values in results.items()}
        return done, Outputs(slots, samples.size, float(costs[: done + 1].sum()))
