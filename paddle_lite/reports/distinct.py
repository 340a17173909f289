"""Counts distinct keys in bounded memory."""

import numpy as np

from paddle_lite._kernels.keys import low_hashes
from paddle_lite._kernels.tables import find_distinct
from paddle_lite.arrays import Array, Indices

SAMPLE_SIZE = 1 << 15  # the relative error is about 1/√size
_KEYS_AT_ONCE = SAMPLE_SIZE // 2


class DistinctKeys:
    """Keeps the keys with the smallest hashes, each with its occurrences (Bar-Yossef et al., 2002).

    They are a uniform sample of the distinct keys, and the largest hash kept says how large a share.
    """

    def __init__(self, *, counts_occurrences: bool = True) -> None:
        self._counts_occurrences = counts_occurrences
        self._hashes = np.empty(0, np.uint64)
        self._occurrences: Array = np.empty(0, np.int64)
        self._highest = 2**64 - 1
        self._unmerged = np.empty(0, np.uint64)
        self._unmerged_count = 0

    def add(self, keys: Indices) -> None:
        if not self._counts_occurrences and self._highest > 2**62:  # Many of the repeats would be kept.
            keys, _ = find_distinct(keys)
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            part, count = keys[start : start + _KEYS_AT_ONCE], self._unmerged_count
            if count + len(part) > len(self._unmerged):
                self._unmerged = np.resize(self._unmerged[:count], 2 * (count + len(part)))
            self._unmerged_count += low_hashes(part, self._highest, self._unmerged[count:])
            if self._unmerged_count > _KEYS_AT_ONCE:
                self._merge()

    def _merge(self) -> None:
        joined = np.concatenate([self._hashes, self._unmerged[: self._unmerged_count]])
        distinct, places = find_distinct(joined.view(np.int64))  # Those that were kept come first.
        hashes = distinct.view(np.uint64)
        occurrences = np.bincount(places[len(self._hashes) :], minlength=len(hashes))
        occurrences[: len(self._hashes)] += self._occurrences
        if len(hashes) > SAMPLE_SIZE:
            self._highest = int(np.partition(hashes, SAMPLE_SIZE - 1)[SAMPLE_SIZE - 1])
        kept = np.flatnonzero(hashes <= np.uint64(self._highest))
        self._hashes, self._occurrences, self._unmerged_count = hashes[kept], occurrences[kept], 0

    def count(self, at_least: int = 1) -> int:
        """The keys that occurred that often. It is exact while there are at most SAMPLE_SIZE in all."""
        self._merge()
        return round(int(np.count_nonzero(self._occurrences >= at_least)) * 2**64 / (self._highest + 1))
