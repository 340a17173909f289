"""Mixes data that is stored in order, such as a file for each class, before it is shuffled in pools."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from paddle_lite.data import pipeline
from paddle_lite.data.batch import Batch
from paddle_lite.data.pipeline import Capacity, by_numbers, pools_of
from paddle_lite.data.samples import between, numbers_before
from paddle_lite.data.spill import Spill, spill_folder
from paddle_lite.errors import ResourceError

_MOST_OPEN_FILES = 16
_TURN_SAMPLES = 1024
_PIECES_IN_A_POOL = 256
_SORTED_RUN = 200  # labels that change less often than this are taken for sorted


def in_turns(files: Sequence[Iterator[Batch]]) -> Iterator[Batch]:
    """Some samples from each of several files in turn. A file that ends makes way for the next."""
    if len(files) == 1:
        yield from files[0]
        return
    waiting = deque(map(_turns, files))
    active = deque(waiting.popleft() for _ in range(min(len(files), _MOST_OPEN_FILES)))
    while active:
        if turn := next(active[0], None):
            yield from turn
            active.rotate(-1)
        elif waiting:
            active[0] = waiting.popleft()
        else:
            active.popleft()


def _turns(chunks: Iterator[Batch]) -> Iterator[list[Batch]]:
    turn: list[Batch] = []
    room = _TURN_SAMPLES
    for chunk in chunks:
        start = 0
        while start < chunk.size:
            stop = min(start + room, chunk.size)
            turn.append(between(chunk, start, stop))
            room, start = room - (stop - start), stop
            if not room:
                yield turn
                turn, room = [], _TURN_SAMPLES
    if turn:
        yield turn


def mixed_pools(chunks: Iterator[Batch], label: str | None, rng: np.random.Generator) -> Iterator[Batch]:
    """If the first pool is full and sorted by `label`, pools are drawn from all of the data instead."""
    capacity = Capacity(pipeline.POOL_NUMBERS, by_numbers)
    pools = pools_of(chunks, capacity)
    first = next(pools, None)
    if first is None:
        return
    scatter = (
        label is not None and _is_sorted(first, label) and numbers_before(first, first.size) >= capacity.total
    )
    pools = chain(iter([first]), pools)  # a spent list iterator lets go of the first pool
    del first
    yield from pools_of(_scattered(pools, rng), capacity) if scatter else pools


def _is_sorted(pool: Batch, label: str) -> bool:
    slot = pool.slots[label]
    labels = slot.values if slot.ids is None else slot.ids
    assert labels is not None
    changes = np.count_nonzero(labels[1:] != labels[:-1])
    if changes * _SORTED_RUN >= pool.size:
        return False
    # A rare class changes the label seldom too, but twice for each of its samples.
    return bool(changes <= pool.size - np.unique(labels, return_counts=True)[1].max())


def _scattered(chunks: Iterator[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """All the data in small pieces, by way of the disk, in a random order."""
    piece = Capacity(max(pipeline.POOL_NUMBERS // _PIECES_IN_A_POOL, 1), by_numbers)
    try:
        spill = Spill()
        count = sum(1 for _ in map(spill.append, pools_of(chunks, piece)))
    except OSError as error:
        raise ResourceError(
            f"the training data is sorted by label, and mixing it needs room in {spill_folder()} "
            f"({error.strerror}); name another folder in TMPDIR, or shuffle the data once yourself"
        ) from None
    yield from map(spill.read, rng.permutation(count).tolist())
