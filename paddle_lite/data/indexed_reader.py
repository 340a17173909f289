"""Readers that take samples in any order, from rows that were unpacked once into a temporary file."""

import tempfile
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Self
from weakref import WeakValueDictionary

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Batch
from paddle_lite.data.file_reader import FileReader, Reading
from paddle_lite.data.files import version
from paddle_lite.data.shuffling.pipeline import Capacity, pools_of
from paddle_lite.errors import ConfigError, DataError, ResourceError
from paddle_lite.job import DataSource, Job
from paddle_lite.job.entries import unmasked
from paddle_lite.machine import format_bytes, memory_limit

_JOINED_SAMPLES = 1024  # Its samples are wide.


class MappedArrays(list[Array]):
    """Arrays that are mapped from temporary files, so that the system can page them out."""


_IN_USE: WeakValueDictionary[str, MappedArrays] = WeakValueDictionary()


def _unpacked(chunks: Iterable[Sequence[Array]]) -> MappedArrays:
    with ExitStack() as stack:
        files: list[IO[bytes]] = []
        last: Sequence[Array] = ()
        for last in chunks:
            files = files or [stack.enter_context(tempfile.TemporaryFile()) for _ in last]
            for file, column in zip(files, last, strict=True):
                file.write(column.tobytes())
                file.flush()
        return MappedArrays(
            np.asarray(np.memmap(file, column.dtype, "r")).reshape(-1, *column.shape[1:])
            if file.tell()
            else column
            for file, column in zip(files, last, strict=True)
        )


class IndexedReader(FileReader):
    """The option "order" says which samples make up a pass.

    absent   all of them, shuffled for training
    "draw"   drawn with replacement: "samples" of them, or as many whole batches as there are samples for
    "cycle"  "batches" batches of an endless loop over the data, which starts at a random one of the
             first "skip" samples. A test goes on from where the pass before it ended
    """

    def __init__(self, source: DataSource, job: Job, reading: Reading) -> None:
        super().__init__(source, job, reading)
        if self.one_pass_only:
            raise DataError(f"{self.description} must be a file, because it is read more than once")
        self.options = source.options
        self.batch_size = source.options.get("batch_size", job.batch_size)
        needed = 4 * self.batch_size * sum(layer.size for layer in job.layers if not layer.is_data)
        if needed > memory_limit():
            raise ConfigError(f"a batch of {self.batch_size:,} needs {format_bytes(needed)}; make it smaller")

    def unpack(self, chunks: Iterable[Sequence[Array]], *settings: object) -> MappedArrays:
        """Joins the chunks' columns. Readers of the same files with the same `settings` share the result."""
        stamps = [(unmasked(path), version(path)) for path in self.paths]
        key = repr((type(self), stamps, settings))
        try:
            columns = _IN_USE[key] = _IN_USE.get(key) or _unpacked(chunks)
        except OSError as error:
            raise ResourceError(
                f"cannot unpack {self.description} into {tempfile.gettempdir()}: {error.strerror}; set TMPDIR"
            ) from None
        if not columns or not len(columns[0]):
            raise self.empty_error()
        return columns

    def read_ahead(self) -> None:
        """Unpacks now, so that bad data is refused before training starts. Scoring and checking stream."""
        if self.reading.labelled and not self.reading.on_bad_line:
            self.sample_count()

    @abstractmethod
    def sample_count(self) -> int: ...

    @abstractmethod
    def gather(self, samples: Indices, rng: np.random.Generator) -> Batch: ...

    def hold_out(self, share: float) -> Self:
        if self.options.get("order"):
            raise ConfigError("--validation_share needs passes over the data, but this job draws its samples")
        return super().hold_out(share)

    def batches(self, pass_id: int) -> Iterator[Batch]:
        goes_on = self.options.get("order") == "cycle" and not self.training
        return self._cycle(pass_id) if goes_on else super().batches(pass_id)

    @property
    def joins_batches(self) -> bool:
        return self.training or self.options.get("order") != "cycle"

    def read_joined(self, rng: np.random.Generator, count: int) -> Iterator[Batch]:
        """What this reader draws depends on where its batches end, so it joins them afterwards."""
        count = max(1, min(count, _JOINED_SAMPLES // self.batch_size))
        return pools_of(self.read_pass(rng), Capacity(count * self.batch_size))

    def _cycle(self, passes_before: int) -> Iterator[Batch]:
        rng, size, count = self.generator(0), self.batch_size, self.options["batches"]
        start, total = int(rng.integers(self.options["skip"] or 1)), self.sample_count()
        for number in range(passes_before * count, (passes_before + 1) * count):
            yield self.gather(((start + number * size) % total + np.arange(size)) % total, rng)

    def read_pass(self, rng: np.random.Generator) -> Iterator[Batch]:
        size = self.batch_size
        if self.options.get("order") == "cycle":
            yield from self._cycle(0)
            return
        if self.options.get("order") == "draw":
            total = self.options.get("samples") or max(self.sample_count() // size, 1) * size
            for first in range(0, total, size):
                yield self.gather(self.draw(min(size, total - first), rng), rng)
            return
        order = self.part.positions(self.sample_count())
        order = rng.permutation(order) if self.training else order
        for first in range(0, len(order), size):
            yield self.gather(order[first : first + size], rng)

    def draw(self, count: int, rng: np.random.Generator) -> Indices:
        return rng.integers(self.sample_count(), size=count)
