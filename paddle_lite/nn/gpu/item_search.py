"""Finds each user's best items on a GPU, without sorting all their scores.

A score and its item's place are packed into one integer *rank*, so that no two tie. A user's items are dealt
into groups. The `top`-th best of the groups' best ranks is a bound that only a few more than `top` items
reach, and the host sorts those.
"""

from typing import Any

import numpy as np

from paddle_lite.arrays import Floats, Indices
from paddle_lite.data.seen_items import Excluded
from paddle_lite.gpu.intrinsics import bits_of, f32, i32, i64
from paddle_lite.gpu.matrix import Matrix
from paddle_lite.gpu.program import AtOnce
from paddle_lite.nn.slots import owners
from paddle_lite.tables.devices import TableDevice
from paddle_lite.tables.gpu.device import CudaDevice

_SCORES_AT_ONCE = 1 << 25  # They take 384 MiB with their ranks.
_FEWEST_GROUPS, _GROUPS_PER_PLACE = 256, 4
_LOWEST_SCORE = float(np.finfo(np.float32).min)
_LAST_PLACE = 2**31 - 1
_NEVER = -(2**63) + 1  # the rank of an item that cannot be chosen


def in_order(bits: Any) -> Any:
    """Makes the int32 bits of floats compare as the floats do. It is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def rank_items(thread: Any, products: Any, biases: Any, never: Any, ranks: Any) -> None:
    """The earlier place has the higher rank among equal scores."""
    place = thread % len(biases)
    score = products[thread] + biases[place] + f32(0)  # Adding 0 turns −0 into 0.
    rank = (i64(in_order(i32(bits_of(score)))) << 32) + (_LAST_PLACE - place)
    ranks[thread] = rank if score >= f32(_LOWEST_SCORE) else never


class GpuItemSearch:
    """Has the `best` of `ItemSearch`."""

    def __init__(self, gpu: TableDevice, vectors: Floats, biases: Floats) -> None:
        assert isinstance(gpu, CudaDevice)
        self._gpu, self._vectors, self._biases = gpu, gpu.empty(vectors.shape), gpu.upload(biases, np.float32)
        gpu.assign(self._vectors, vectors)

    def best(self, users: Floats, excluded: Excluded, top: int) -> tuple[Indices, Floats]:
        ranks = np.full((len(users), top), _NEVER)
        count = max(1, _SCORES_AT_ONCE // len(self._biases))
        with self._gpu.active(remedy="recommend from fewer items"):
            for first in range(0, len(users), count):
                rows = np.arange(first, min(first + count, len(users)))
                self._choose(self._ranks(users[rows], excluded.taking(rows)), ranks[first : first + count])
        scores = in_order((ranks >> 32).astype(np.int32)).view(np.float32)
        is_found = ranks > _NEVER
        places = np.where(is_found, _LAST_PLACE - (ranks & _LAST_PLACE), -1)
        return places, np.where(is_found, scores, np.float32(-np.inf))

    def _ranks(self, users: Floats, excluded: Excluded) -> Any:
        gpu, shape = self._gpu, (len(users), len(self._biases))
        products, ranks = gpu.empty(shape), gpu.empty(shape, np.int64)
        AtOnce(gpu).multiply(*map(Matrix.of, (gpu.upload(users), self._vectors.T, products)))
        gpu.launch(rank_items, ranks.size, products, self._biases, i64(_NEVER), ranks)
        starts = np.concatenate([[0], np.cumsum(excluded.ends - excluded.begins)])
        rows = owners(starts)
        places = excluded.places[np.arange(len(rows)) - starts[rows] + excluded.begins[rows]]
        ranks.ravel()[gpu.upload((rows * shape[1] + places)[places >= 0])] = _NEVER
        return ranks

    def _choose(self, ranks: Any, best: Indices) -> None:
        """Fills each row of `best` with its highest ranks, as far as there are any."""
        gpu, (users, items), top = self._gpu, ranks.shape, best.shape[1]
        groups, bounds = max(_FEWEST_GROUPS, _GROUPS_PER_PLACE * top), np.full((users, 1), _NEVER + 1)
        if groups <= items:
            maxima = gpu.download(ranks[:, : items - items % groups].reshape(users, -1, groups).max(axis=1))
            bounds = np.maximum(np.partition(maxima, -top, axis=1)[:, -top, None], bounds)
        positions = gpu.xp.flatnonzero(ranks >= gpu.upload(bounds))
        rows, found = gpu.download(positions) // items, gpu.download(ranks.take(positions))
        found = found[np.lexsort((-found, rows))]
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
        best[rows[columns < top], columns[columns < top]] = found[columns < top]
