"""The trainers of a job, as the loop sees them. This is the team of one; a cluster's is a subclass."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeVar

from paddle_lite.checkpoint.manifest import Setup
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import Batch
from paddle_lite.data.labels import Classes
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.data.sources import open_source
from paddle_lite.data.tabular.known_layout import KnownLayout
from paddle_lite.job import DataSource, Job, Parameter
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.tables.bags import Lookup
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.results import Scores
from paddle_lite.training.stopping import StopRequest

Item = TypeVar("Item")


@dataclass(slots=True)
class Share:
    """This trainer's part of one step. In a cluster, it can have no samples."""

    read: Batch  # what its reader gave
    batch: Batch  # the part of that to train on
    lookups: Sequence[Lookup]
    first_sample: int = 0  # its place in the joint batch


class Team:
    """Trainer 0 leads: it alone reads and writes save_dir.

    Methods from `broadcast` on wait for the other trainers, so all must call them in the same order.
    """

    size = 1
    leads = True

    def __init__(self, device: str = "cpu") -> None:
        self._device = device  # of a local store
        self.stop = StopRequest()

    @property
    def stop_signal(self) -> int:
        """Non-zero once the whole team is to save and stop."""
        return self.stop.signal_number

    def shares(self, reader: Reader, pass_id: int, network: Network) -> Iterator[Share]:
        """One pass. It may run ahead, in a thread."""
        return (
            Share(batch, *network.stage(batch, network.lookups(batch))) for batch in reader.batches(pass_id)
        )

    def test_batches(self, reader: Reader) -> Iterator[Batch]:
        return reader.batches(0)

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

    def agree_on_stop(self) -> None:
        """Sets `stop_signal` for all, if `until_stopped` ended early for any."""

    def wait(self) -> None:
        """Returns once every trainer has called it."""

    def open_data(
        self,
        source: DataSource,
        job: Job,
        *,
        training: bool,
        seed: int,
        classes: Classes | None,
        adds_classes: bool = False,
        layout: KnownLayout | None = None,
    ) -> Reader:
        return open_source(
            source,
            job,
            training=training,
            seed=seed,
            classes=classes,
            adds_classes=adds_classes,
            layout=layout,
            exchange_labels=self.gather,
        )

    def open_store(
        self, parameters: Sequence[Parameter], setup: Setup, position: Position, threads: int
    ) -> ParameterStore:
        return LocalStore(parameters, setup.tables, seed=setup.seed, threads=threads, device=self._device)

    def steps(self, shares: Iterator[Share]) -> Iterator[Share]:
        """The same number for every trainer, until the pass ends or the team is to stop."""
        return self.until_stopped(shares)

    def total(self, numbers: Sequence[int]) -> list[int]:
        """Adds up facts about what each trainer has read, unless all read the same."""
        return list(numbers)

    def merged(self, evaluation: Evaluation) -> Evaluation:
        """On the leader, that of all trainers."""
        return evaluation

    def scores(self, evaluation: Evaluation) -> Scores:
        return Scores.of(evaluation)

    def joint_position(self, own: Position) -> Position:
        totals = self.total([getattr(own, name) for name in Position.OF_THE_DATA])
        return replace(own, **dict(zip(Position.OF_THE_DATA, totals, strict=True)))  # type: ignore[arg-type]
