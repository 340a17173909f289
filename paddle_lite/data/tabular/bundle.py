"""Lets the keys of many data layers be hashed, cached and shuffled as one slot.

Each of those steps has a cost for each slot, which outweighs its work when a slot has one key a row.
"""

from dataclasses import replace

import numpy as np

from paddle_lite._kernels.gather import split_columns
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.job.columns import Columns

_FEWEST_LAYERS = 4  # Fewer have little to gain, and bundling would change the order of their batches.


def _has_fixed_count(columns: Columns) -> bool:
    is_plain_bag = columns.role == "keys" and columns.combine == "sum" and not columns.steps
    return is_plain_bag and all(each.gives_one_key for each in columns.features)


class Bundle:
    """`layers` is what to read in place of the declared ones. The first bundled layer holds all the keys."""

    def __init__(self, declared: dict[str, Columns]) -> None:
        self._names, self.layers = list(declared), declared
        self._counts = {name: len(each.features) for name, each in declared.items() if _has_fixed_count(each)}
        if len(self._counts) < _FEWEST_LAYERS:
            self._counts = {}
            return
        first = next(iter(self._counts))
        features = tuple(feature for name in self._counts for feature in declared[name].features)
        self.layers = {name: each for name, each in declared.items() if name not in self._counts}
        self.layers[first] = replace(declared[first], features=features)

    def unpack(self, batch: Batch) -> Batch:
        """With a slot for each declared layer."""
        if not self._counts:
            return batch
        keys, counts = batch.slots[next(iter(self._counts))].ids, list(self._counts.values())
        assert keys is not None
        offsets = {count: np.arange(batch.size + 1) * count for count in set(counts)}
        parts = zip(self._counts.items(), split_columns(keys, counts), strict=True)
        slots = batch.slots | {name: Slot(None, ids, offsets[count]) for (name, count), ids in parts}
        return Batch({name: slots[name] for name in self._names}, batch.size)
