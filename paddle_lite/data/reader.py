"""What every source of data has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import TYPE_CHECKING, Self

import numpy as np

from paddle_lite.data.batch import Batch, SlotType
from paddle_lite.data.labels import Classes
from paddle_lite.data.sampling import Part
from paddle_lite.data.shuffling.pipeline import Capacity, pools_of
from paddle_lite.data.tabular.known_layout import KnownLayout
from paddle_lite.errors import DataError
from paddle_lite.job import Job

if TYPE_CHECKING:
    from paddle_lite.data.negatives import Negatives


class Reader(ABC):
    """A source of batches. A pass depends only on the seed and its number."""

    slots: dict[str, SlotType]  # by data layer
    description: str  # names the data in messages
    classes: Classes | None = None  # label values in class order, if the model must remember them
    layout: KnownLayout | None = None  # what the model must remember of delimited files
    one_pass_only: bool = False  # standard input or a pipe
    reads_whole_pass_first: bool = False  # before it gives a batch
    is_brief: bool = False  # A pass is read sooner than a thread could hand it over.
    is_narrow: bool = False  # Each sample is known to have only a few ids and values.
    runs_user_code: bool = False  # which may look at the checkpoints so far
    ignored: tuple[str, ...] = ()  # provider keywords with no effect
    part = Part()  # of the source's samples, which it gives
    negatives: "Negatives | None" = None  # The job that opens the reader sets this, if its costs draw any.

    def __init__(self, job: Job, *, training: bool, seed: int) -> None:
        self.batch_size = job.batch_size
        self.training = training
        self.seed = seed

    def hold_out(self, share: float) -> Self:
        """Leaves that share out from now on, and returns a reader that gives it as test data."""
        held_out = copy(self)
        self.part, held_out.part, held_out.training = Part(share), Part(share, held=True), False
        return held_out

    def batches(self, pass_id: int) -> Iterator[Batch]:
        """One pass, which depends on the seed and `pass_id` alone. The last batch may be short."""
        return self._not_empty(self.batches_if_any(pass_id))

    def batches_if_any(self, pass_id: int) -> Iterator[Batch]:
        """Unlike `batches`, it allows a pass with no samples."""
        return self._with_negatives(self.read_pass(self.generator(pass_id)), None, pass_id)

    def _with_negatives(
        self, pieces: Iterator[Batch], batch_size: int | None, pass_id: int
    ) -> Iterator[Batch]:
        if not self.negatives:
            return pieces
        return self.negatives.added(pieces, batch_size, [self.seed % 2**64, self.training, pass_id])

    def runs(self, pass_id: int, count: int) -> Iterator[tuple[Batch, int]]:
        """The same pass in pieces of up to `count` batches, each with the size of a whole one."""
        if not self.joins_batches:
            return ((batch, batch.size) for batch in self.batches(pass_id))
        joined = self.read_joined(self.generator(pass_id), count)
        pieces = self._not_empty(self._with_negatives(joined, self.batch_size, pass_id))
        return ((piece, self.batch_size) for piece in pieces)

    @property
    def joins_batches(self) -> bool:
        """Whether all batches but the last have `batch_size` samples, and none must be used as it comes."""
        return False

    def read_joined(self, rng: np.random.Generator, count: int) -> Iterator[Batch]:
        """The samples of `read_pass`, with up to `count` batches in one piece."""
        return pools_of(self.read_pass(rng), Capacity(count * self.batch_size))

    def _not_empty(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        first = next(batches, None)
        if first is not None:
            yield first
        elif not self.part.held:
            raise self.empty_error()
        del first  # it may be a view of much more
        yield from batches

    @abstractmethod
    def read_pass(self, rng: np.random.Generator) -> Iterator[Batch]:
        """The batches of a pass, with every random choice drawn from `rng`."""

    def generator(self, pass_id: int) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**64, self.training, pass_id])

    def empty_error(self) -> DataError:
        role = "training" if self.training else "test"
        return DataError(f"the {role} data is empty: there are no samples in {self.description}")


def layer_size(job: Job, name: str) -> int:
    """The size of the job's layer of that name."""
    return next(layer.size for layer in job.layers if layer.name == name)
