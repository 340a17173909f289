"""Runs a Python provider, and turns its samples into batches."""

import logging
import random
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import numpy as np

from paddle_lite._kernels.packing import BadSample, Packer
from paddle_lite.compat import v1_compat
from paddle_lite.compat.python2 import project
from paddle_lite.data.batch import WEIGHT_SLOT, Batch, Slot
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.files import entries_of
from paddle_lite.data.prefetch import stop_if_abandoned
from paddle_lite.data.providers.definition import whole_number
from paddle_lite.data.providers.seeding import PrivateRandomState
from paddle_lite.data.providers.setup import (
    after_hook,
    declared_types,
    import_provider,
    run_hook,
    slot_types,
    with_fitting_ranges,
)
from paddle_lite.data.reader import Reader
from paddle_lite.data.samples import concatenate
from paddle_lite.data.shuffling.pipeline import (
    Capacity,
    by_count,
    by_weight,
    ordered_batches,
    pools_of,
    shuffled_batches,
)
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import DataSource, Job
from paddle_lite.job.entries import unmasked

log = logging.getLogger(__name__)

_CHUNK_SAMPLES = 512
_MOST_OPEN_ENTRIES = 32  # each may hold a file open

Steps = Generator[None, None, None]  # each step puts one sample into a packer


class ProviderReader(Reader):
    """Calls a provider for each of its entries, and checks every sample."""

    runs_user_code = True

    def __init__(self, source: DataSource, job: Job, *, training: bool, seed: int) -> None:
        super().__init__(job, training=training, seed=seed)
        module, function = source.options["module"], source.options["object"]
        self.description = f"provider {module}.{function}"
        self._entries = entries_of(source)
        if not self._entries:
            raise DataError(f"the data set is empty: {source.list_file or self.description} has no entries")
        self._entry_numbers = {entry: number for number, entry in enumerate(self._entries)}
        # The same stream for the training and the test source: whichever comes first imports the module,
        # and hooks that draw, say, a random split must agree.
        with PrivateRandomState(np.random.default_rng([seed % 2**64, 2])):
            provider = import_provider(module, function)
        with PrivateRandomState(np.random.default_rng([seed % 2**64, 3])):
            self._settings = run_hook(
                provider, self.description, source, job, list(map(unmasked, self._entries)), training
            )
        provider = self._provider = after_hook(provider, self.description, self._settings)
        types = declared_types(self._settings)
        self.slots = slot_types(provider, self.description, types, job)
        self._accepted = with_fitting_ranges(self.slots, job)
        self.ignored = provider.ignored
        self._shuffles = training if provider.shuffle is None else provider.shuffle
        self.reads_whole_pass_first = provider.cache or (self._shuffles and not provider.pool_samples)
        self._keyed = isinstance(types, dict)
        self._cache: list[Batch] | None = None

    def read_pass(self, rng: np.random.Generator) -> Iterator[Batch]:
        provider = self._provider
        capacity = Capacity(self.batch_size, by_weight if provider.weigh else by_count, provider.overshoot)
        if self._shuffles:
            order_rng, provider_rng = rng.spawn(2)
            return shuffled_batches(self._pools(provider_rng), capacity, order_rng)
        return ordered_batches(
            self._cached() if provider.cache else self._chunks(self._entries, rng), capacity
        )

    def hold_out(self, share: float) -> Self:
        held_out = super().hold_out(share)
        self._cache = held_out._cache = None
        held_out._shuffles = False
        firsts = (next(held_out._chunks(self._entries, self.generator(each)), None) for each in (0, 1))
        if len({first and digest(first) for first in firsts}) > 1:
            raise ConfigError(
                f"{self.description} draws random numbers, so its samples differ from pass to pass and none "
                "can be held out; leave the shuffling to should_shuffle, or use --early_stopping with "
                "--test_data in place of --validation_share"
            )
        return held_out

    def every_sample(self) -> Iterator[Batch]:
        """For scoring. From here on the reader neither shuffles nor skips, whatever the provider asks for."""
        self._provider = replace(self._provider, skip_bad_samples=False)
        return ordered_batches(self._chunks(self._entries, self.generator(0)), Capacity(self.batch_size))

    def _cached(self) -> list[Batch]:
        """Always what pass 0 yields, so that a resumed process holds what the first one held."""
        if self._cache is None:
            self._cache = _as_one(self._chunks(self._entries, self.generator(0)))
        return self._cache

    def _pools(self, rng: np.random.Generator) -> Iterator[Batch]:
        provider = self._provider
        if provider.cache:
            yield from self._cached()
            return
        entries = self._entries
        if provider.pool_samples or provider.pool_entries:
            entries = [entries[i] for i in rng.permutation(len(entries))]
        if provider.pool_samples:
            yield from pools_of(self._chunks(entries, rng, mix=True), Capacity(provider.pool_samples))
            return
        step = provider.pool_entries or len(entries)
        for first in range(0, len(entries), step):
            yield from _as_one(self._chunks(entries[first : first + step], rng))

    def _chunks(self, entries: list[str], rng: np.random.Generator, mix: bool = False) -> Iterator[Batch]:
        """Reads the entries one after another or, with `mix`, several at a time in random turns."""
        packer = Packer(self._accepted, self._keyed, can_undo=self._provider.skip_bad_samples)
        weights: list[int] = []
        readers = (self._read_entry(entry, packer, weights) for entry in entries)
        steps: Iterator[None] = (step for reader in readers for step in reader)
        if mix and len(entries) > 1:
            steps = _interleave(readers, random.Random(int(rng.integers(2**63))))
        random_state = PrivateRandomState(rng)
        while True:
            stop_if_abandoned()
            with random_state:
                size = len(list(islice(steps, _CHUNK_SAMPLES)))
            if not size:
                return
            slots = {name: Slot(*arrays) for name, arrays in packer.drain().items()}
            if weights:
                slots[WEIGHT_SLOT] = Slot(ids=np.array(weights, np.int64))
                weights.clear()
            yield Batch(slots, size)

    def _read_entry(self, entry: str, packer: Packer, weights: list[int]) -> Steps:
        """Packs each sample before the generator goes on, since it may change and yield the same list."""
        provider, place = self._provider, f"{self.description}, entry {entry!r}"
        weigh, add = provider.weigh, packer.add
        number = skipped = 0
        first_fault, part = "", self.part
        file = self._entry_numbers[entry]
        try:
            samples: Any = provider.generate(self._settings, project.as_text(unmasked(entry)))
            if samples is None:
                raise BadSample("the function returned None; it must yield its samples")
            for number, sample in enumerate(samples, 1):
                if part.share and not part.has(number - 1, file):
                    continue
                try:
                    add(sample)
                except BadSample as fault:
                    if not provider.skip_bad_samples:
                        raise
                    skipped += 1
                    first_fault = first_fault or f"sample {number}: {fault}"
                    continue
                if weigh:
                    weights.append(whole_number(weigh(sample), "the result of calc_batch_size", 0))
                yield
        except BadSample as fault:
            raise DataError(f"{place}, sample {max(number, 1)}: {fault}") from None
        except (Exception, SystemExit) as error:
            raise DataError(v1_compat.user_code_error(error, place)) from None
        if skipped:
            log.warning("%s: skipped %d of %d samples. The first was %s", place, skipped, number, first_fault)


def _as_one(chunks: Iterator[Batch]) -> list[Batch]:
    """One chunk that holds all the samples, or none if there are none."""
    parts = list(chunks)
    return [concatenate(parts)] if parts else []


def _interleave(readers: Iterator[Steps], rng: random.Random) -> Steps:
    active = list(islice(readers, _MOST_OPEN_ENTRIES))
    while active:
        turn = int(rng.random() * len(active))
        try:
            yield next(active[turn])
        except StopIteration:
            active[turn : turn + 1] = islice(readers, 1)
