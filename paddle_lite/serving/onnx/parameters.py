"""A model's parameters in the graph, and the search for a key's row.

ONNX's own hash table, LabelEncoder, is an attribute, so it cannot lie outside the 2 GB of the graph. Here a
table is sorted by key. A key's high bits say where its search starts, and a few halvings end it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import xxhash

from paddle_lite.arrays import Indices
from paddle_lite.serving.onnx.graph import Graph, Stored
from paddle_lite.serving.saved import SavedModel


class _Index(NamedTuple):
    order: Indices  # of the saved rows, by key
    keys: str  # sorted, then one that no key is above
    before: str  # for each bucket, the place before its first key
    buckets: int
    halvings: int


class Parameters:
    """Adds each parameter to the graph once, when it is first read."""

    def __init__(self, graph: Graph, saved: SavedModel) -> None:
        self._graph, self._saved = graph, saved
        self._indexes: dict[bytes, _Index] = {}  # Tables with the same keys share one, and their searches.
        self._places: dict[tuple[str, str], str] = {}
        self.whole, self._keyed = cache(self._add_whole), cache(self._add_keyed)

    def _add_whole(self, name: str) -> str:
        return self._graph.stored(name, Stored(self._saved.values(name)))

    def width(self, name: str) -> int:
        return self._saved.parameter(name).width

    def rows(self, name: str, ids: str) -> str:
        """The row of each id, along a further axis. An unseen key gives zeros, and padding gives any row."""
        if not self._saved.parameter(name).keyed:
            return self._graph.op("Gather", self.whole(name), ids)
        table, index = self._keyed(name)
        if (index.keys, ids) not in self._places:
            self._places[index.keys, ids] = self._search(index, ids)
        return self._graph.op("Gather", table, self._places[index.keys, ids])

    def _add_keyed(self, name: str) -> tuple[str, _Index]:
        keys, values = self._saved.keys(name), self._saved.values(name)
        if (digest := xxhash.xxh3_128_digest(keys.data)) not in self._indexes:
            self._indexes[digest] = self._add_index(name, keys)
        index, zeros = self._indexes[digest], np.zeros((1, values.shape[1]), np.float32)
        return self._graph.stored(name, Stored(values, index.order, zeros)), index

    def _add_index(self, name: str, keys: Indices) -> _Index:
        order, buckets = keys.argsort(), max(4, 1 << len(keys).bit_length() >> 1)
        span = 2**64 // buckets
        quotients = (keys - np.fmod(keys, span)) // span  # ONNX rounds towards zero.
        counts = np.bincount(quotients + buckets // 2, minlength=buckets + 1)
        stored_keys = Stored(keys, order, np.array([np.iinfo(np.int64).max]))
        before = Stored((counts.cumsum() - counts - 1).astype(np.int32))
        names = self._graph.stored(f"{name}@keys", stored_keys), self._graph.stored(f"{name}@buckets", before)
        return _Index(order, *names, buckets, int(counts.max()).bit_length())

    def _search(self, index: _Index, keys: str) -> str:
        """Each key's place, or that of the row of zeros, which is the last."""
        op, last = self._graph.op, np.int32(len(index.order))
        bucket = op("Add", op("Div", keys, 2**64 // index.buckets), index.buckets // 2)
        below = op("Gather", index.before, bucket)  # the last place that is known to hold a smaller key
        for halving in reversed(range(index.halvings)):
            probe = op("Min", op("Add", below, np.int32(1 << halving)), last)
            below = op("Where", op("Less", op("Gather", index.keys, probe), keys), probe, below)
        place = op("Add", below, np.int32(1))
        return op("Where", op("Equal", op("Gather", index.keys, place), keys), place, last)
