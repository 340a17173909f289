"""Finds each user's best items exactly, in memory that does not grow with users × items."""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

import numpy as np

from paddle_lite._kernels.ranking import ITEM_PADDING, best_items, item_panels
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.items import Items
from paddle_lite.data.seen_items import Excluded
from paddle_lite.machine import safe_threads
from paddle_lite.tables.devices import open_device


def are_known(vectors: Floats) -> Array:
    """A table gives zeros for keys that it has never seen, so a vector of zeros says nothing of its owner."""
    return np.asarray(vectors.any(axis=1))


class Search(Protocol):
    """An `ItemSearch`, or its twin on a GPU."""

    def best(self, users: Floats, excluded: Excluded, top: int) -> tuple[Indices, Floats]: ...


class ItemSearch:
    """Scores items by user·vector + bias. The earlier place wins a tie, and −infinity never wins."""

    def __init__(self, vectors: Floats, biases: Floats, threads: int) -> None:
        (count, width), self._threads = vectors.shape, threads
        padded = count + -count % ITEM_PADDING
        self._biases = np.full(padded, -np.inf, np.float32)
        self._biases[:count] = biases
        self._panels = np.empty(padded * width, np.float32)
        for first in range(0, count, step := 64 * ITEM_PADDING):
            part = vectors[first : first + step]
            part = np.pad(part, ((0, -len(part) % ITEM_PADDING), (0, 0)))
            self._panels[first * width :][: part.size] = item_panels(part)

    def best(self, users: Floats, excluded: Excluded, top: int) -> tuple[Indices, Floats]:
        """Each user's `top` places and their scores, best first. Where items run out, the places are −1."""
        return best_items(users, self._panels, self._biases, *excluded, top, safe_threads(self._threads))


def search_on(device: str, vectors: Floats, biases: Floats, threads: int) -> Search:
    """The search of those items, on the device of that name."""
    if device == "cpu":
        return ItemSearch(vectors, biases, threads)
    from paddle_lite.nn.gpu.item_search import GpuItemSearch

    return GpuItemSearch(open_device(device), vectors, biases)


def item_outputs(parts: Iterable[Floats], count: int, width: int) -> tuple[Floats, Floats]:
    """The vectors and biases of that many items, from rows that hold a vector and then any bias."""
    vectors, biases, done = np.empty((count, width), np.float32), np.empty(count, np.float32), 0
    for part in parts:
        rows = slice(done, done := done + len(part))
        vectors[rows], biases[rows] = part[:, :width], part[:, width:].sum(axis=1)
    return vectors, biases


class Candidates:
    """The items that can be recommended. One that the model knows nothing of never is."""

    def __init__(
        self, items: Items, vectors: Floats, biases: Floats, threads: int, device: str = "cpu"
    ) -> None:
        self.items, self.known, self._threads = items, are_known(vectors), threads
        self._search = search_on(device, vectors, np.where(self.known, biases, np.float32(-np.inf)), threads)

    @cached_property
    def _by_popularity(self) -> ItemSearch:
        counts = self.items.counts
        shares = np.where(self.known, counts / max(counts.sum(), 1), -np.inf).astype(np.float32)
        return ItemSearch(np.zeros((len(counts), 1), np.float32), shares, self._threads)

    def best(self, users: Floats, excluded: Excluded, top: int) -> tuple[Indices, Floats]:
        """As `ItemSearch.best`. An unknown user gets the commonest items, scored by their shares of rows."""
        top, known = min(top, len(self.items)), are_known(users)
        places, scores = np.empty((len(users), top), np.int64), np.empty((len(users), top), np.float32)
        if known.any():
            places[known], scores[known] = self._search.best(users[known], excluded.taking(known), top)
        if (unknown := ~known).any():
            found = self._by_popularity.best(users[unknown, :1], excluded.taking(unknown), top)
            places[unknown], scores[unknown] = found
        return places, scores
