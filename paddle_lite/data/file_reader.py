"""What the readers of files share: passes, mixing, the cache, bad lines and class labels."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Self

import numpy as np

from paddle_lite.arrays import Indices
from paddle_lite.data.bad_lines import Report, Skipper, ignore
from paddle_lite.data.batch import Batch
from paddle_lite.data.files import describe, files_of, is_stream
from paddle_lite.data.labels import (
    Classes,
    Label,
    LabelExchange,
    Labeller,
    distinct_labels,
    find_classes,
)
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.data.sampling import fewer_negatives
from paddle_lite.data.shuffling.cache import FileCache
from paddle_lite.data.shuffling.mixing import in_turns, mixed_pools
from paddle_lite.data.shuffling.pipeline import (
    Capacity,
    by_numbers,
    ordered_batches,
    pools_of,
    shuffled_batches,
)
from paddle_lite.data.tabular.known_layout import KnownLayout
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource, Job
from paddle_lite.job.entries import unmasked
from paddle_lite.records import record

_ORDERED_NUMBERS = 1 << 19  # the ids and values that are joined when nothing is shuffled


@record
class Reading:
    """What a reader's samples are for, and what the model already knows of its data."""

    training: bool = False
    seed: int = 0
    classes: Classes | None = None  # the training data's or a saved model's; [] fixes them at 0 and 1
    labelled: bool = True  # False: labels, weights and groups are not read, and may be absent
    on_bad_line: Report | None = None  # replaces the source's `skip_bad_lines`
    adds_classes: bool = False  # labels that `classes` lack follow them, if the model has room
    exchange_labels: LabelExchange | None = None
    layout: KnownLayout | None = None  # like `classes`; a reader of labelled data adds to it
    rereads: bool | None = None  # whether there will be several passes, if the job does not say


@record
class Rows:
    """Consecutive samples of a file, in order."""

    batch: Batch

    def ids(self) -> dict[str, list[str]]:
        """The text of each column that scoring passes through."""
        return {}

    def keys(self) -> dict[tuple[str, str], Indices]:
        """Every key or index of the samples' features, by (data layer, column)."""
        slots = self.batch.slots.items()
        return {
            (name, name): slot.ids
            for name, slot in slots
            if slot.ids is not None and slot.offsets is not None
        }


class FileReader(Reader):
    """A subclass parses one file; this class makes passes of them all."""

    label: str | None = None  # the label's data layer, if it is read

    def __init__(self, source: DataSource, job: Job, reading: Reading, *, has_files: bool = True) -> None:
        super().__init__(job, training=reading.training, seed=reading.seed)
        self.reading = reading
        self.paths = files_of(source) if has_files else []
        self.description = describe(self.paths) if has_files else "the table"
        self.one_pass_only = any(map(is_stream, self.paths))
        self._skip_limit: int = source.options.get("skip_bad_lines", 0) if reading.labelled else 0
        rereads = job.most_passes > 1 if reading.rereads is None else reading.rereads
        wants_cache = source.options.get("cache", True) and rereads
        self._cache = FileCache() if wants_cache and not self.one_pass_only else None
        self._held_cache: FileCache | None = None  # Training fills it, so that no file is parsed twice.
        self._negative_share: float = source.options.get("negative_share", 1)
        self._shuffles = self.training and source.options.get("shuffle", True)
        self._started = False

    @abstractmethod
    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        """The file's samples, but for those on the lines that it reports."""

    def read_chunks(self, path: str, report: Report) -> Iterator[Batch]:
        """The same samples for a pass, in any slots that `as_declared` knows. The label has its own."""
        return (rows.batch for rows in self.read_file(path, report))

    def as_declared(self, samples: Batch) -> Batch:
        """Samples of such chunks, with a slot for each data layer."""
        return samples

    def rows(self) -> Iterator[Rows]:
        """All the files once, in order, in pieces of about a mebibyte of text. No piece is empty."""
        skipper = self._start()
        for path in self.paths:
            pieces = self.read_file(path, self.reading.on_bad_line or skipper)
            yield from (rows for rows in pieces if rows.batch.size)
        skipper.log_count(self.description)

    def hold_out(self, share: float) -> Self:
        held_out = super().hold_out(share)
        if self._cache:  # It may hold whole files already.
            self._cache, self._held_cache = FileCache(), FileCache()
            held_out._cache = self._held_cache
        held_out._shuffles = False
        return held_out

    @property
    def joins_batches(self) -> bool:
        """From a pipe that is not shuffled, each batch is used as it arrives."""
        return bool(self._shuffles or not self.one_pass_only)

    def read_joined(self, rng: np.random.Generator, count: int) -> Iterator[Batch]:
        return self._pieces(rng, count)

    def read_pass(self, rng: np.random.Generator) -> Iterator[Batch]:
        return self._pieces(rng, 1)

    def _pieces(self, rng: np.random.Generator, joins: int) -> Iterator[Batch]:
        skipper, capacity = self._start(), Capacity(self.batch_size, joins=joins)
        firsts: dict[str, int] = {}  # A file that is listed twice holds out the same samples both times.
        numbers = [firsts.setdefault(unmasked(path), number) for number, path in enumerate(self.paths)]
        chunks = [self._own_chunks(number, skipper) for number in numbers]
        for cache in filter(None, (self._cache, self._held_cache)):
            cache.check(self.paths)
        if self._cache:
            chunks = list(map(self._cache.chunks, self.paths, chunks))
        if self.training and self.label and (share := self._negative_share) < 1:
            drawn = zip(chunks, rng.spawn(len(chunks)), strict=True)
            chunks = [fewer_negatives(each, self.label, share, its_rng) for each, its_rng in drawn]
        if self._shuffles:
            mixing_rng, order_rng = rng.spawn(2)
            turns = in_turns([chunks[i] for i in rng.permutation(len(chunks))])
            pools = mixed_pools(turns, self.label, mixing_rng, endless=self.one_pass_only)
            shuffled = shuffled_batches(pools, capacity, order_rng, not self.is_brief)
            yield from (self.as_declared(each) for each in shuffled)
        else:
            in_order: Iterator[Batch] = (chunk for file in chunks for chunk in file)
            if joins > 1:  # Where runs end must not depend on how the file is stored.
                in_order = pools_of(in_order, Capacity(_ORDERED_NUMBERS, by_numbers))
            yield from map(self.as_declared, ordered_batches(in_order, capacity))
        skipper.log_count(self.description)

    def _own_chunks(self, number: int, skipper: Skipper) -> Iterator[Batch]:
        """This reader's part of the file with that number."""
        path, cache = self.paths[number], self._held_cache
        chunks = (each for each in self.read_chunks(path, self.reading.on_bad_line or skipper) if each.size)
        # Splitting, caching and piling up would delay the parser. Several files each have a thread already.
        ahead = 2 * (len(self.paths) == 1 and self.training and not self.is_brief)
        with prefetched(chunks, ahead) as parsed:
            if not self.part.share:
                yield from parsed
                return
            with cache.keeping(path) if cache else nullcontext(lambda chunk: None) as keep:
                for own, others in self.part.split(parsed, number):
                    keep(others)
                    yield own

    def settle_classes(
        self, count: int, scan: Iterable[Iterable[Label]], *, reads_files: bool = True
    ) -> None:
        """Sets `classes`. `scan` yields the data's labels, and is started only if they are needed."""
        reading, known = self.reading, self.reading.classes
        if known == [] and count == 2:
            self.classes = None
        elif known and not (reading.adds_classes and len(known) < count):
            self.classes = known
        elif not reading.labelled or (count == 2 and not self.training):
            self.classes = None  # test data must not bring a meaning of its own to the labels
        else:
            unscanned = self.one_pass_only and reads_files
            found = [] if unscanned else distinct_labels(scan, count)
            if reading.exchange_labels:
                found = distinct_labels(reading.exchange_labels(found), count)
            if unscanned and not found and not known:
                found = [float(label) for label in range(count)]
            self.classes = find_classes(found, count, self.description, known)
        if self.classes and len(self.classes) > count:
            raise DataError(f"the model knows {len(self.classes)} labels, but classes={count}")

    def scanning_report(self) -> Report:
        return ignore if self.reading.on_bad_line else Skipper(self._skip_limit)

    def unknown_label(self, labeller: Labeller, label: Label) -> str:
        if self.one_pass_only and self.training:
            return labeller.complaint(label) + "; a pipe cannot be scanned for other labels, but a file can"
        return labeller.complaint(label)

    def _start(self) -> Skipper:
        if self.one_pass_only and self._started:
            raise DataError(f"{self.description} can be read only once; save the data in a file")
        self._started = True
        return Skipper(self._skip_limit)
