"""Saved parameters, as a forward pass reads them."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.checkpoint.files import DamagedCheckpoint
from paddle_lite.checkpoint.layout import keys_file
from paddle_lite.serving.saved import SavedModel
from paddle_lite.tables.bags import Bags, Lookup, pool
from paddle_lite.tables.key_index import KeyIndex, entries_of

log = logging.getLogger(__name__)

_SUSPECT_SHARE = 0.9  # of unseen keys
_FEWEST_TO_JUDGE = 20


class FrozenStore:
    """The rows stay on disk. Only a keyed table's index takes memory."""

    def __init__(self, saved: SavedModel, names: Collection[str], threads: int) -> None:
        self.weights = {name: saved.values(name) for name in names}
        self._indexes = {name: _index(saved, name) for name in names if saved.parameter(name).keyed}
        self._threads = threads
        self._read: Counter[str] = Counter()  # keys by table, since the last `warn_of_unseen_keys`
        self._unseen: Counter[str] = Counter()
        self._warned: set[str] = set()

    def lookup(self, lookups: Sequence[Lookup]) -> list[Floats]:
        return [self._pool(name, bags) for name, bags in lookups]

    def has_keys(self, name: str, keys: Indices) -> Array:
        present = np.ones(len(keys), bool)
        if name in self._indexes:
            present[self._indexes[name].find(keys)[1]] = False
        return present

    def warn_of_unseen_keys(self) -> None:
        """Once for each table."""
        reads, unseen, self._read, self._unseen = self._read, self._unseen, Counter(), Counter()
        for name, read in list(reads.items()):
            if (
                read >= _FEWEST_TO_JUDGE
                and unseen[name] >= _SUSPECT_SHARE * read
                and name not in self._warned
            ):
                self._warned.add(name)
                log.warning(
                    f"{unseen[name] / read:.0%} of the {read:,} keys read from table {name!r} are unseen, "
                    "and score as zeros. The values are probably written differently than in training, as "
                    "when pandas turns 0104257 into 104257 (pass it dtype=str), or the columns are in "
                    "another order"
                )

    def _pool(self, name: str, bags: Bags) -> Floats:
        matrix = self.weights[name]
        if name not in self._indexes:
            return pool(matrix, bags, self._threads)
        rows, unseen = self._indexes[name].find(bags.ids)
        self._read[name] += len(rows)
        self._unseen[name] += len(unseen)
        if not len(matrix):
            return np.zeros((len(bags), matrix.shape[1]), np.float32)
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
