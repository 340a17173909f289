"""The step: lookup, forward, backward and update, for every job that runs a model."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from paddle_lite.arrays import Floats
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import Batch, SlotType
from paddle_lite.job import Job, Layer
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.layer import is_built_in, type_of
from paddle_lite.nn.network import Network, Run
from paddle_lite.nn.scoring_batches import scoring_batch_size
from paddle_lite.optim import Progress
from paddle_lite.records import mutable_record
from paddle_lite.tables.bags import Lookup
from paddle_lite.tables.store import DenseGradients, ParameterStore, ReadableStore, RowGradients

Store = TypeVar("Store", bound=ReadableStore[Any], covariant=True)


@mutable_record(slots=True)
class Share:
    """This trainer's part of one step. In a cluster, it can have no samples."""

    read: Batch  # what its reader gave
    batch: Batch  # the part of that to train on
    lookups: Sequence[Lookup]
    prepared: Any  # what the store made of the lookups, which only the store reads
    first_sample: int = 0  # its place in the joint batch

    def batch_at(self, index: int) -> Batch:
        """One of the batches that it holds, as the reader gives it. Only a run holds several."""
        return self.read


class Gradients(NamedTuple):
    """What one backward pass gives, with the lookups that `d_pooled` belongs to."""

    lookups: Sequence[Lookup]
    d_pooled: RowGradients
    d_weights: DenseGradients


class NonFiniteCost(ArithmeticError):
    """A batch's cost, which is the argument, was infinite or NaN. No update was made."""


class StepObserver:
    """Is called between the parts of a step. This one does nothing; diagnostics and timers subclass it."""

    def after_lookup(self, pooled: list[Floats]) -> None: ...

    def after_forward(self) -> None: ...

    def before_error_clip(self, layer: Layer, error: Floats) -> None: ...

    def before_update(self, gradients: Gradients, position: Position) -> None: ...


def _needs_previews(job: Job) -> bool:
    """A first pass in file order is a progressive validation, which dropout and the like would blur."""
    if not job.train_data or job.train_data.options.get("shuffle", True) or job.reports:
        return False
    blurs = any(layer.drop_rate or type_of(layer).statistics for layer in job.layers)
    is_averaged = any(each.optimizer and each.optimizer.average for each in job.parameters)
    return (blurs or is_averaged) and not any(layer.training_offset for layer in job.layers)


class Step(Generic[Store]):
    """Owns a job's network and the store of its parameters. Any store can score; a ParameterStore trains."""

    def __init__(
        self,
        job: Job,
        slots: Mapping[str, SlotType],
        open_store: Callable[[Collection[str]], Store],
        threads: int,
        seed: int,
        device: str = "cpu",
        *,
        carry_state: bool = False,
        trainers: int = 1,
    ) -> None:
        """`open_store` is given the names of the tables, once the network has been checked."""
        self.network = network = Network(
            job, slots, threads=threads, seed=seed, carry_state=carry_state, trainers=trainers, device=device
        )
        self.job, self.seed, self._threads, self._device = job, seed, threads, device
        self.tables, self.statistics, self.lookups = network.tables, network.statistics, network.lookups
        self.recurrent_state = network.carried  # what `carry_state` hands from one training batch to the next
        self.store = open_store(network.tables)
        self._observer, self._previews = StepObserver(), _needs_previews(job)

    def for_job(self, job: Job, slots: Mapping[str, SlotType]) -> "Step[Store]":
        """A step that scores other layers, or other data, with the same parameters."""
        return Step(job, slots, lambda _: self.store, self._threads, self.seed, self._device)

    def observe(self, observer: StepObserver) -> None:
        """Calls `observer` from now on, in place of any earlier one."""
        self._observer, self.network.before_error_clip = observer, observer.before_error_clip

    def staged(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Moves batches for `score` to the device. A thread that reads ahead may do this."""
        return self.network.staged(batches)

    def batches_at_once(self, batch_size: int) -> int:
        """How many batches of that size `score` may be given as one, with the same scores."""
        layers = self.job.layers
        # Only the batch size bounds the memory of a layer that gives sequences.
        if self.network.has_row_per_step or not all(is_built_in(layer.type) for layer in layers):
            return 1
        return scoring_batch_size(batch_size, layers) // batch_size

    def score(self, batches: Iterable[Batch], *, continues_training: bool = False) -> Iterator[Run]:
        """Runs each batch forward, and changes no parameter.

        Carried recurrent state starts from zero, or with `continues_training` from where training is.
        """
        store, weights = self.store, self.store.weights(False)
        self.network.carried_in_test = dict(self.recurrent_state) if continues_training else {}
        for batch in batches:
            yield self.forward(batch, store.prepare(self.lookups(batch), batch.size), weights=weights)

    def forward(
        self,
        batch: Batch,
        prepared: Any,
        number: int = 0,
        first_sample: int = 0,
        weights: Mapping[str, Floats] | None = None,
    ) -> Run:
        """Looks up the batch's rows and runs the network, as training step `number`, or for 0 as a test.

        `weights` takes the place of the store's dense parameters.
        """
        training = number > 0
        pooled = self.store.lookup(prepared, training)
        self._observer.after_lookup(pooled)
        weights = self.store.weights(training) if weights is None else weights
        return self.network.forward(
            batch, weights, pooled, training=training, step=number, first_sample=first_sample
        )

    def prepare(self: "TrainingStep", read: Batch, batch: Batch, first_sample: int = 0) -> Share:
        """Does the part of training on `batch` that needs no weights. It may run ahead, in a thread."""
        lookups: Sequence[Lookup] = self.lookups(batch) if batch.size else []
        if self.store.is_local:
            batch, lookups = self.network.stage(batch, lookups)
        else:
            batch, _ = self.network.stage(batch, ())
        return Share(read, batch, lookups, self.store.prepare(lookups, batch.size), first_sample)

    def previews(self, position: Position) -> bool:
        """Whether each batch is scored as a test would score it, before it is trained on."""
        return self._previews and not position.finished_passes

    def train(self: "TrainingStep", share: Share, position: Position, evaluation: Evaluation | None) -> None:
        """Takes one step, and counts it in `position`. Without an `evaluation`, any cost is accepted."""
        gradients = Gradients(share.lookups, [], {})
        if share.batch.size:
            preview = self.forward(share.batch, share.prepared) if self.previews(position) else None
            run = self.forward(share.batch, share.prepared, position.step + 1, share.first_sample)
            self._observer.after_forward()
            if evaluation:
                if not math.isfinite(run.cost):
                    raise NonFiniteCost(run.cost)
                evaluation.add(replace(preview, training=True) if preview else run)
            gradients = Gradients(share.lookups, *run.backward())
            del run  # frees the layers' outputs before the update, which may need the memory
        position.count_batch(share.read.size)
        self._observer.before_update(gradients, position)
        progress = Progress(position.total_samples, position.finished_passes)
        self.store.update(share.prepared, gradients.d_pooled, gradients.d_weights, progress)

    def finish_pass(self: "TrainingStep") -> None:
        """Tells the optimizers that a pass has ended, and drops the carried recurrent state."""
        self.store.finish_pass()
        self.recurrent_state.clear()


TrainingStep = Step[ParameterStore[Any]]
