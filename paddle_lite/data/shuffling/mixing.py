"""Mixes data that is stored in order, such as by label or by user, before it is shuffled in pools."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.samples import between, numbers_before, take
from paddle_lite.data.shuffling import pipeline
from paddle_lite.data.shuffling.cache import discard_caches
from paddle_lite.data.shuffling.pipeline import Capacity, by_numbers, pools_of
from paddle_lite.data.shuffling.spill import Spill, spill_folder
from paddle_lite.errors import ResourceError

_MOST_OPEN_FILES = 16
_TURN_SAMPLES = 1024
_PIECES_IN_A_POOL = 256
_POOLS_OF_A_PIPE = 256  # are mixed at once, which takes up to 12 GiB of disk
_FEWEST_PAIRS, _MOST_PAIRS = 1024, 4096  # of neighbours are compared in each pool
_MOST_COLUMNS = 64
_LEAST_CLUSTERING = 0.05  # the share of neighbours that agree only because they are neighbours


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


def mixed_pools(
    chunks: Iterator[Batch], label: str | None, rng: np.random.Generator, *, endless: bool
) -> Iterator[Batch]:
    """Pools as they come, until one shows that the data is in some order; then pools from all the rest.

    A pipe may be `endless`, so it is mixed a stretch at a time.
    """
    capacity = Capacity(pipeline.POOL_NUMBERS, by_numbers)
    pools = pools_of(chunks, capacity)
    for pool in pools:
        if numbers_before(pool, pool.size) >= capacity.total and _is_clustered(pool, label, rng):
            rest = chain(iter([pool]), islice(pools, _POOLS_OF_A_PIPE - 1 if endless else None))
            del pool  # A spent list iterator lets go of it too.
            yield from pools_of(_scattered(rest, rng), capacity)
        else:
            yield pool
            del pool


def _is_clustered(pool: Batch, label: str | None, rng: np.random.Generator) -> bool:
    """Whether neighbouring samples share their label, or any other column, more often than by chance."""
    if label is not None:
        labels = _columns(pool.slots[label])
        # All the labels count, since a class may be rare. A pool of one class may be a part of a longer run.
        if (labels == labels[0]).all() or _neighbours_agree(labels[:-1], labels[1:], rng):
            return True
    pairs = min(_MOST_PAIRS, max(_FEWEST_PAIRS, pool.size // 8), pool.size - 1)
    rows = rng.integers(max(pool.size - 1, 1), size=pairs)
    slots = islice(pool.slots.items(), _MOST_COLUMNS)
    judged = Batch({name: slot for name, slot in slots if name != label and slot.starts is None}, pool.size)
    in_pairs = map(_columns, take(judged, np.column_stack([rows, rows + 1]).ravel()).slots.values())
    return any(_neighbours_agree(each[::2], each[1::2], rng) for each in in_pairs)


def _columns(slot: Slot) -> Array:
    """The first ids or values of each row, and the last id of a bag."""
    if slot.ids is None:
        assert slot.values is not None
        return slot.values[:, :_MOST_COLUMNS]
    if slot.offsets is None:
        return slot.ids
    begins, ends = slot.offsets[:-1, None], slot.offsets[1:, None]
    if not len(slot.ids):
        return np.zeros(len(ends))
    count = min(_MOST_COLUMNS, -(-len(slot.ids) // len(ends)))
    if (ends - begins == count).all():
        return slot.ids.reshape(-1, count)
    places = np.hstack([np.minimum(begins + np.arange(count), ends - 1), ends - 1])
    return np.where(ends > begins, slot.ids.take(places), 0)


def _neighbours_agree(values: Array, following: Array, rng: np.random.Generator) -> bool:
    """Whether any column differs between neighbours clearly less often than between random pairs."""
    near, far = (
        (values != others).sum(axis=0, dtype=np.int32)
        for others in (following, following.take(rng.integers(len(values) or 1, size=len(values)), axis=0))
    )
    spread = np.sqrt(2 * far * (1 - far / (len(values) + 1)))
    return bool(np.any(far - near > np.maximum(_LEAST_CLUSTERING * far, 5 * spread)))


def _scattered(pools: Iterator[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """All the samples by way of the disk, in small random pieces. Each pool's are spread over the whole."""
    piece = Capacity(max(pipeline.POOL_NUMBERS // _PIECES_IN_A_POOL, 1), by_numbers)
    times = []
    try:
        spill = Spill()

        def append(chunk: Batch) -> int:
            if spill.crowds_the_disk():
                discard_caches()
            return spill.append(chunk)

        for pool in pools:
            shuffled = pipeline.shuffled_runs([pool], 1, rng)
            del pool
            count = sum(1 for _ in map(append, pools_of(shuffled, piece)))
            times.append((np.arange(count) + rng.random(count)) / count)
    except OSError as error:
        raise ResourceError(
            f"the training data is sorted or clustered, and mixing it needs room in {spill_folder()} "
            f"({error.strerror}); name another folder in TMPDIR, or set shuffle=False to keep its order"
        ) from None
    yield from map(spill.read, np.concatenate(times).argsort(kind="stable").tolist())
