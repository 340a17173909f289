"""Counts distinct keys in bounded memory."""

import numpy as np

from paddle_lite.arrays import Array, Indices, mix_bits

SAMPLE_SIZE = 1 << 15  # the relative error is about 1/√size
_KEYS_AT_ONCE = SAMPLE_SIZE // 2


class DistinctKeys:
    """Keeps the keys with the smallest hashes, each with its occurrences (Bar-Yossef et al., 2002).

    They are a uniform sample of the distinct keys, and the largest hash kept says how large a share.
    """

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint64)
        self._occurrences: Array = np.empty(0)
        self._highest = 2**64 - 1
        self._unmerged: list[Array] = []
        self._unmerged_count = 0

    def add(self, keys: Indices) -> None:
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            hashes = mix_bits(keys[start : start + _KEYS_AT_ONCE].astype(np.uint64))
            self._unmerged.append(hashes[hashes <= np.uint64(self._highest)])
            self._unmerged_count += len(self._unmerged[-1]) + 16  # an array costs something even when empty
            if self._unmerged_count > _KEYS_AT_ONCE:
                self._merge()

    def _merge(self) -> None:
        hashes, places = np.unique(np.concatenate([self._hashes, *self._unmerged]), return_inverse=True)
        occurrences = np.ones(len(places))
        occurrences[: len(self._hashes)] = self._occurrences
        self._hashes = hashes[:SAMPLE_SIZE].copy()
        self._occurrences = np.bincount(places, occurrences)[:SAMPLE_SIZE].copy()
        if len(hashes) > SAMPLE_SIZE:
            self._highest = int(self._hashes[-1])
        self._unmerged, self._unmerged_count = [], 0

    def count(self, at_least: int = 1) -> int:
        """The keys that occurred that often. It is exact while there are at most SAMPLE_SIZE in all."""
        self._merge()
        return round(int(np.count_nonzero(self._occurrences >= at_least)) * 2**64 / (self._highest + 1))
