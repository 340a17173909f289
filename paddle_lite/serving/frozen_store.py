"""Saved parameters, as a forward pass reads them."""

from collections.abc import Collection, Sequence

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.serving.saved import SavedModel
from paddle_lite.tables.bags import Bags, Lookup, pool
from paddle_lite.tables.key_index import KeyIndex, entries_of
from paddle_lite.training.checkpoint.files import DamagedCheckpoint
from paddle_lite.training.checkpoint.layout import keys_file


class FrozenStore:
    """The rows stay on disk. Only a keyed table's index takes memory."""

    def __init__(self, saved: SavedModel, names: Collection[str], threads: int) -> None:
        self.weights = {name: saved.values(name) for name in names}
        self._indexes = {name: _index(saved, name) for name in names if saved.parameter(name).keyed}
        self._threads = threads

    def lookup(self, lookups: Sequence[Lookup]) -> list[Floats]:
        return [self._pool(name, bags) for name, bags in lookups]

    def _pool(self, name: str, bags: Bags) -> Floats:
        matrix = self.weights[name]
        if not len(matrix):
            return np.zeros((len(bags), matrix.shape[1]), np.float32)
        if name not in self._indexes:
            return pool(matrix, bags, self._threads)
        rows, unseen = self._indexes[name].find(bags.ids)
        rows -= 1
        weights = bags.weights
        if len(unseen):
            weights = np.ones(len(rows), np.float32) if weights is None else weights.copy()
            rows[unseen] = weights[unseen] = 0
        return pool(matrix, Bags(rows, bags.offsets, weights), self._threads)


def _index(saved: SavedModel, name: str) -> KeyIndex:
    keys, index = saved.keys(name), KeyIndex(name)
    if not index.add(entries_of(keys, np.arange(1, len(keys) + 1))):
        raise DamagedCheckpoint(saved.path / keys_file(name), "it lists a key twice")
    return index
