"""The trainers of a job, as the loop sees them. This is the team of one; a cluster's is a subclass."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.manifest import Setup
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import Batch
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.data.sources import open_source
from paddle_lite.job import DataSource, Job, Parameter
from paddle_lite.log import Log
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.results import Scores
from paddle_lite.training.step import Share, TrainingStep
from paddle_lite.training.stopping import StopRequest

Item = TypeVar("Item")


class Team:
    """A job's trainers. Trainer 0 leads: it alone reads and writes save_dir.

    Methods from `broadcast` on wait for the other trainers, so all must call them in the same order.
    """

    size = 1
    leads = True
    shares_training_data = True  # Every trainer reads all of it.

    def __init__(self, device: str = "cpu") -> None:
        self._device = device  # of a local store
        self.stop = StopRequest()

    @property
    def stop_signal(self) -> int:
        """Non-zero once the whole team is to save and stop."""
        return self.stop.signal_number

    def shares(self, reader: Reader, pass_id: int, step: TrainingStep) -> Iterator[Share]:
        """This trainer's part of each batch of one pass. It may run ahead, in a thread."""
        return (step.prepare(batch, batch) for batch in reader.batches(pass_id))

    def test_batches(self, reader: Reader, joins: int = 1) -> Iterator[Batch]:
        """This trainer's part of the samples. Up to `joins` whole batches may come as one."""
        return reader.batches(0) if joins == 1 else (piece for piece, _ in reader.runs(0, joins))

    def read_ahead(self, items: Iterator[Item], ahead: int = 8) -> AbstractContextManager[Iterator[Item]]:
        return prefetched(items, ahead)

    def until_stopped(self, items: Iterator[Item]) -> Iterator[Item]:
        return self.stop.until_requested(items)

    def own_position(self, joint: Position) -> Position:
        return replace(joint)

    def broadcast(self, value: Item) -> Item:
        """The leader's value, which must be JSON."""
        return value

    def gather(self, value: Item) -> list[Item]:
        """Every trainer's value, which must be JSON."""
        return [value]

    def gather_arrays(self, arrays: Mapping[str, Array]) -> list[Mapping[str, Array]]:
        """Every trainer's arrays."""
        return [arrays]

    def agree_on_stop(self) -> None:
        """Sets `stop_signal` for all, if `until_stopped` ended early for any."""

    def wait(self) -> None:
        """Returns once every trainer has called it."""

    def open_data(self, source: DataSource, job: Job, *, training: bool, **options: Any) -> Reader:
        """Takes the keywords of `open_source`."""
        return open_source(source, job, training=training, exchange_labels=self.gather, **options)

    def open_store(
        self, parameters: Sequence[Parameter], setup: Setup, position: Position, threads: int
    ) -> ParameterStore[Any]:
        return LocalStore(parameters, setup.tables, seed=setup.seed, threads=threads, device=self._device)

    def steps(self, shares: Iterator[Share]) -> Iterator[Share]:
        """Yields the same number of shares on every trainer, until the pass ends or the team is to stop."""
        return self.until_stopped(shares)

    def total(self, numbers: Sequence[int]) -> list[int]:
        """Adds up facts about what each trainer has read, unless all read the same."""
        return list(numbers)

    def merged(self, evaluation: Evaluation) -> Evaluation:
        """Gives the leader the evaluation of all trainers together."""
        return evaluation

    def scores(self, evaluation: Evaluation) -> Scores:
        return Scores.of(evaluation)

    def joint_position(self, own: Position) -> Position:
        totals = self.total([getattr(own, name) for name in Position.DATA_COUNTS])
        return replace(own, **dict(zip(Position.DATA_COUNTS, totals, strict=True)))  # type: ignore[arg-type]


class Runtime(NamedTuple):
    """What this process runs a job with, whatever the job is."""

    flags: TrainFlags
    threads: int
    log: Log
    team: Team
