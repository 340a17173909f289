"""Records a training step once. A subclass for each device replays it for runs of batches.

A *run* is some consecutive batches of one size, held as one Batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np

from paddle_lite._kernels.basic_operations import OPERATIONS
from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.samples import between
from paddle_lite.job import Parameter
from paddle_lite.nn.device import Device
from paddle_lite.nn.network import Network
from paddle_lite.nn.recorder import Recorder
from paddle_lite.nn.slots import dense
from paddle_lite.nn.tracing import Traced
from paddle_lite.optim import Progress
from paddle_lite.records import mutable_record
from paddle_lite.tables.bags import Bags, Lookup, join_by_batch
from paddle_lite.tables.keyed_table import KeyedTable
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.recorded import RecordedTable
from paddle_lite.tables.run_rows import RunRows
from paddle_lite.tables.store import DenseGradients, RowGradients
from paddle_lite.tables.table import Table
from paddle_lite.tape import NotRecordable, Operand, Recording, Sharing
from paddle_lite.training.padding import padded, rows_for, samples_that_fit

if TYPE_CHECKING:
    from paddle_lite.tables.gpu.recorded import GpuRecordedTable

Recorded = TypeVar("Recorded", RecordedTable, "GpuRecordedTable")

_COST_OWNER = 2**30  # No other operation has it, so every update comes in a later phase than the check.


@mutable_record
class Outputs:
    """What evaluators need of some replayed batches."""

    slots: dict[str, Slot]
    samples: int
    cost: float
    training: bool = True

    def on_host(self, layer: str) -> Slot:
        return self.slots[layer]


class RecordedStep(ABC, Generic[Recorded]):
    """The step of a network over a local store. If it has no recorded form, NotRecordable is raised."""

    def __init__(self, network: Network, store: LocalStore, example: Batch, evaluated: Sequence[str]) -> None:
        """`example` is a batch of the right size, and `evaluated` names the layers that evaluators read."""
        self._network, self.batch_size = network, example.size
        self._recording = recording = Recording(example.size)
        self._recorder = recorder = Recorder(recording)
        self._padding = {place: rows_for(each) for place, each in network.rows_by_id(example).items()}
        tracer, lookups = recorder.tracer, self._lookups(example)
        # Threads take the parameters in turn, so each gets its share of the wide ones.
        by_width = sorted(store.names, key=lambda name: -store.parameter(name).parameter.width)
        self._tables: dict[str, Recorded] = {
            name: self._recorded_table(store.parameter(name), owner) for owner, name in enumerate(by_width)
        }
        self._uses: dict[str, list[int]] = {}  # by table, its places among the lookups
        for place, (name, _) in enumerate(lookups):
            self._uses.setdefault(name, []).append(place)
        self._bag_feeds: dict[str, int] = {}
        rows = {name: iter(self._record_lookup(name, lookups)) for name in self._uses}
        pooled = [next(rows[name]) for name, _ in lookups]
        weights = {name: tracer.trace(self._on_host(array)) for name, array in store.weights(True).items()}
        run = network.record(
            cast(Device, recorder), recorder.fed_batch(example), weights, pooled, training=True
        )

        self._cost = recording.new_feed(8)
        for name in network.outputs:
            operands = [tracer.operand(dense(run.slots[name])), self._cost]
            recording.add(
                OPERATIONS["add_cost"], Sharing.BY_ONE, operands, [self._cost.memory], owner=_COST_OWNER
            )
        self._results: dict[str, Operand] = {}  # by layer, the feed that its values go to
        for name in dict.fromkeys(name for name in evaluated if name not in example.slots):
            kept = tracer.fed(dense(run.slots[name]).shape)
            kept[...] = run.slots[name].values
            self._results[name] = tracer.operand(kept)

        d_pooled, d_weights = run.backward()
        if clipped := [each for name in store.names if (each := store.parameter(name).parameter).clip_norm]:
            d_pooled, d_weights = self._clipped_by_norm(clipped, d_pooled, d_weights)
        self._trained = [name for name in store.names if store.parameter(name).parameter.optimizer]
        for name in self._trained:
            if name in weights:
                if (gradient := d_weights.get(name)) is None:
                    gradient = tracer.trace(np.zeros(weights[name].shape, np.float32))
                whole = tracer.operand(store.decayed(name, weights[name], gradient))
                self._tables[name].update_dense(tracer.operand(weights[name]), whole, self._cost.memory)
            else:
                self._tables[name].update(*self._gradient_of(name, d_pooled), self._cost.memory)

        self._advances = np.zeros(recording.feed_count, np.uintp)
        for operand in (operand for each in recording.operations for operand in each.operands):
            if operand.feed >= 0:
                self._advances[operand.feed] = operand.advance
        self.fed_values = int(self._advances.sum()) // 4  # for each batch
        # Teams are sized by the first, so that a few repeats cannot cost a thread. Runs follow the second.
        self.work, self.likely_work = recording.work, recording.work - recording.spared_work
        self._share_indexes(example)

    @abstractmethod
    def _recorded_table(self, table: Table, owner: int) -> Recorded:
        """No two parameters have one `owner`."""

    def _on_host(self, weights: Floats) -> Floats:
        """The array that is traced for a dense parameter."""
        return weights

    def _record_lookup(self, name: str, lookups: Sequence[Lookup]) -> list[Traced]:
        """One lookup serves all the uses of a table. Returns the rows of each."""
        table, uses = self._tables[name], [lookups[place].bags for place in self._uses[name]]
        whole, parts = self._recorder.tracer.stacked(list(map(len, uses)), table.table.parameter.width)
        self._bag_feeds[name] = table.lookup(whole, [part.buffer for part in parts], uses)
        return parts

    def _clipped_by_norm(
        self, clipped: Sequence[Parameter], d_pooled: RowGradients, d_weights: DenseGradients
    ) -> tuple[list[Floats | None], dict[str, Floats]]:
        raise NotRecordable("clipping by norm on this device")

    def _gradient_of(self, name: str, d_pooled: RowGradients) -> tuple[Operand, list[Hashable]]:
        """That of all a table's uses, end to end, and the memory of each."""
        of_uses = [d_pooled[place] for place in self._uses.get(name, ())]
        tracer, gradients = self._recorder.tracer, [each for each in of_uses if each is not None]
        if not gradients or len(gradients) < len(of_uses):
            raise NotRecordable(f"a lookup of the table {name!r} that gets no gradient")
        whole = tracer.operand(gradients[0])
        parts: list[Traced] = []
        if len(gradients) > 1:
            whole, parts = tracer.stacked(list(map(len, gradients)), gradients[0].shape[1])
            for part, gradient in zip(parts, gradients, strict=True):
                part[...] = gradient
        return whole, [part.buffer for part in parts]

    @abstractmethod
    def prepare(self, samples: Batch) -> Any:
        """Does the part of a run's steps that needs no weights. It may run ahead, in a thread."""

    def batches_that_fit(self, samples: Batch) -> int:
        """How many batches come before the first that the recording has no room for."""
        offsets = self._network.rows_by_id(samples) if self._padding else {}
        fitting = [samples_that_fit(offsets[place], rows) for place, rows in self._padding.items()]
        return min(fitting, default=samples.size) // self.batch_size

    def _lookups(self, samples: Batch) -> list[Lookup]:
        lookups = self._network.lookups(samples)
        for place, offsets in (self._network.rows_by_id(samples) if self._padding else {}).items():
            lookups[place] = lookups[place]._replace(
                bags=padded(lookups[place].bags, offsets, self._padding[place])
            )
        return lookups

    def _bags_of(self, samples: Batch) -> Iterator[tuple[str, Bags, Hashable]]:
        """Each table's bags in a run, and what is equal for tables that read the same ids."""
        lookups = self._lookups(samples)
        for name, places in self._uses.items():
            uses = [lookups[place].bags for place in places]
            (bags := join_by_batch(uses, samples.size // self.batch_size)).check_size()
            yield name, bags, tuple(id(use.ids) for use in uses)

    def _share_indexes(self, example: Batch) -> None:
        """Keyed tables that read the same ids then search for them once."""
        firsts: dict[Hashable, KeyedTable] = {}
        for name, _, same in self._bags_of(example):
            table = self._tables[name].table
            if isinstance(table, KeyedTable) and firsts.setdefault(same, table) is not table:
                table.share_index_with(firsts[same])

    def _schedule(self, first: int, count: int, before: Progress, rows: Mapping[str, RunRows | None]) -> int:
        """How many of `count` steps, from the run's batch `first`, can be replayed. `rows` is by table."""
        for name in self._trained:
            count = self._tables[name].table.schedule_steps(count, before, self.batch_size)
        for name, of_keys in rows.items():
            if of_keys and count:
                count = cast(KeyedTable, self._tables[name].table).steps_with_room(of_keys, first, count)
        return count

    def _random_keys(self, step: int, count: int) -> dict[int, Array]:
        """By the place of their feed, the keys of that many steps from number `step`."""
        return {
            place: np.array([key_at(number) for number in range(step, step + count)], np.uint64)
            for place, key_at in self._recorder.feeds.from_step.items()
        }

    def _outputs(
        self, run: Batch, first: int, count: int, results: Mapping[str, Array], cost: float
    ) -> Outputs:
        samples = between(run, first * self.batch_size, (first + count) * self.batch_size)
        slots = samples.slots | {name: Slot(values) for name, values in results.items()}
        return Outputs(slots, samples.size, cost)
