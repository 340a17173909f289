"""chunks → pools → batches: the path that every reader's samples take.

A chunk is a Batch of whatever size suited its reader. A pool is the samples that are shuffled together.
Pools and batches end where the samples say, so they do not depend on where the chunks ended.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from paddle_lite.data.batch import WEIGHT_SLOT, Batch, Slot
from paddle_lite.data.prefetch import prefetched, stop_if_abandoned
from paddle_lite.data.samples import between, concatenate, numbers_before, running_total, take
from paddle_lite.data.shuffling.pile import Pile
from paddle_lite.machine import occupying_a_core
from paddle_lite.records import record

POOL_NUMBERS = 1 << 22  # the ids and values that a file reader shuffles together
_RUN_SAMPLES = 4096


# For a chunk, what its first n samples take of a pool or a batch.
Measure: TypeAlias = Callable[[Batch], Callable[[int], int]]


def by_count(chunk: Batch) -> Callable[[int], int]:
    """Each sample takes one place."""
    return int


def by_numbers(chunk: Batch) -> Callable[[int], int]:
    """Each sample takes a place for each of its ids and values."""
    return partial(numbers_before, chunk)


def by_weight(chunk: Batch) -> Callable[[int], int]:
    """Each sample takes the share that its provider gave it."""
    weights = chunk.slots[WEIGHT_SLOT].ids
    assert weights is not None
    return running_total(weights).item


@record
class Capacity:
    """When a pool or a batch is full."""

    total: int
    measure: Measure = by_count
    overshoot: bool = True  # whether the sample that crosses the total is taken or left for the next
    joins: int = 1  # by count: up to this many full groups that lie in one chunk stay together

    @property
    def is_pool(self) -> bool:
        """Whether its size in memory is known, and large."""
        return self.measure is by_numbers and self.total >= POOL_NUMBERS


def ordered_batches(chunks: Iterable[Batch], capacity: Capacity) -> Iterator[Batch]:
    """The chunks' samples in their order, cut into batches."""
    for batch in pools_of(chunks, capacity):
        yield _finish(batch)


def shuffled_batches(
    pools: Iterable[Batch], capacity: Capacity, rng: np.random.Generator, with_thread: bool = True
) -> Iterator[Batch]:
    """One thread empties each pool in a random order, while another fills the next."""

    def runs() -> Iterator[Batch]:
        with prefetched(_filled_on_a_core(pools), ahead=int(with_thread)) as full:
            yield from shuffled_runs(full, capacity.total * capacity.joins, rng)

    with prefetched(runs(), ahead=2 * with_thread) as gathered:
        yield from ordered_batches(gathered, capacity)


def _filled_on_a_core(pools: Iterable[Batch]) -> Iterator[Batch]:
    remaining = iter(pools)
    try:
        while True:
            with occupying_a_core():
                pool = next(remaining, None)
            if pool is None:
                return
            yield pool
            del pool  # or it would live on while the next one fills
    finally:
        if isinstance(remaining, Generator):
            remaining.close()


def shuffled_runs(pools: Iterable[Batch], batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Gathers several small batches at once. All runs but the last have one size, so batches are views."""
    run = batch_size * max(_RUN_SAMPLES // batch_size, 1)
    return pools_of(_shuffled_parts(pools, run, rng), Capacity(run))


def _shuffled_parts(pools: Iterable[Batch], run: int, rng: np.random.Generator) -> Iterator[Batch]:
    done = 0
    for pool in pools:
        order = rng.permutation(pool.size)
        for part in np.split(order, range(run - done % run, pool.size, run)):
            yield take(pool, part)
        done += pool.size


def streamed_batches(
    chunks: Iterable[Batch], size: int, rng: np.random.Generator | None, joins: int = 1
) -> Iterator[Batch]:
    """Batches in bounded memory: shuffled by `rng`, or in order without one."""
    if rng is None:
        return ordered_batches(chunks, Capacity(size, joins=joins))
    pools = pools_of(chunks, Capacity(POOL_NUMBERS, by_numbers))
    return shuffled_batches(pools, Capacity(size, joins=joins), rng)


def pools_of(chunks: Iterable[Batch], capacity: Capacity) -> Iterator[Batch]:
    """Cuts a stream of chunks into full groups and a last one."""
    pile, room = Pile(), capacity.total
    for chunk in chunks:
        stop_if_abandoned()
        before, counts = capacity.measure(chunk), range(chunk.size + 1)
        start = 0
        while start < chunk.size:
            groups = 1 if pile.chunks else max(1, min(capacity.joins, (chunk.size - start) // room))
            limit = before(start) + groups * room
            if before(chunk.size) < limit:
                stop, full = chunk.size, False
            elif capacity.overshoot:
                stop, full = bisect_left(counts, limit, start, key=before), True
            else:
                stop = bisect_right(counts, limit, start, key=before) - 1
                full = stop < chunk.size
                if stop == start and not pile.chunks:  # a sample that is too big for any group goes alone
                    stop += 1
            if stop > start:
                room -= before(stop) - before(start)
                pile.add(between(chunk, start, stop), 1 - room / capacity.total if capacity.is_pool else 1)
            if full:
                group, pile, room = concatenate(pile.chunks), Pile(), capacity.total
                yield group
            start = stop
    if pile.chunks:
        group, pile = concatenate(pile.chunks), Pile()
        yield group


def batch_between(run: Batch, start: int, stop: int) -> Batch:
    """Those samples of a run, just as a reader gives them as a batch."""
    return _finish(between(run, start, stop))


def _finish(batch: Batch) -> Batch:
    slots = {name: _without_ones(slot) for name, slot in batch.slots.items()}
    return Batch(slots, batch.size)


def _without_ones(slot: Slot) -> Slot:
    """A table is faster on bags that have no weights."""
    if slot.offsets is None or slot.values is None or (slot.values != 1).any():
        return slot
    return replace(slot, values=None)
