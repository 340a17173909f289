"""The mean of the areas under each group's ROC curve, in bounded memory."""

from collections.abc import Mapping

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.nn.auc import narrow_bins

MAX_ENTRIES = 1 << 18
_MOST_DOUBLINGS = 15  # bins are then 1/256 wide in the log odds, and one group cannot fill MAX_ENTRIES


def _scrambled(groups: Indices) -> Array:
    """SplitMix64's finaliser: one to one, so groups never collide."""
    x = groups.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> 31


def _changes(*columns: Array) -> Array:
    """Marks each row that differs from the one before it."""
    marks = np.ones(len(columns[0]), bool)
    marks[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return marks


class GroupHistograms:
    """The weight of the negatives and of the positives for each occupied (group, bin of scores).

    While there are more than MAX_ENTRIES of those, the level rises. The first levels double the bins' width,
    and each later one drops half of the groups, chosen by a hash. The level depends on the set of rows alone,
    so any order of adding and merging gives the same entries.
    """

    def __init__(self) -> None:
        self._level = 0
        # Each part holds scrambled groups, bins and [2, entries] weights. The first is sorted and distinct.
        self._parts: list[tuple[Array, Array, Array]] = [
            (np.empty(0, np.uint64), np.empty(0, np.int64), np.empty((2, 0)))
        ]
        self._waiting_count = 0

    def add(self, groups: Indices, scores: Array, positive: Array, weights: Array) -> None:
        by_class = np.stack([weights * ~positive, weights * positive])
        self._parts.append((_scrambled(groups), narrow_bins(scores), by_class))
        self._waiting_count += len(scores)
        if self._waiting_count > MAX_ENTRIES:
            self._settle()

    def merge(self, other: "GroupHistograms") -> None:
        self._level = max(self._level, other._level)
        self._parts += other._parts
        self._settle()

    def area(self) -> float:
        """Over the groups that have both classes, each counting by its weight; 0 if there is none."""
        groups, _, (negatives, positives) = self._settle()
        is_first = _changes(groups)
        owner = is_first.cumsum() - 1
        below = negatives.cumsum() - negatives
        wins = np.bincount(owner, positives * (below - below[is_first][owner] + negatives / 2))
        negative, positive = np.bincount(owner, negatives), np.bincount(owner, positives)
        if not (mixed := negative * positive > 0).any():
            return 0.0
        areas = wins[mixed] / (negative * positive)[mixed]
        return float(np.average(areas, weights=(negative + positive)[mixed]))

    def state(self) -> dict[str, Array]:
        groups, bins, weights = self._settle()
        return {
            "level": np.array(self._level),
            "groups": groups.view(np.int64),
            "bins": bins,
            "weights": weights,
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        self._level, self._waiting_count = int(state["level"]), 0
        self._parts = [(state["groups"].view(np.uint64), state["bins"], state["weights"])]

    def _settle(self) -> tuple[Array, Array, Array]:
        if len(self._parts) == 1:
            return self._parts[0]
        groups, bins, weights = (np.concatenate(each, axis=-1) for each in zip(*self._parts, strict=True))
        order = np.lexsort((bins, groups))
        groups, bins = groups[order], bins[order]
        while True:
            doublings = min(self._level, _MOST_DOUBLINGS)
            kept = np.count_nonzero(groups <= (2**64 - 1) >> (self._level - doublings))
            groups, bins = groups[:kept], bins[:kept] >> doublings << doublings
            if np.count_nonzero(is_first := _changes(groups, bins)) <= MAX_ENTRIES:
                break
            self._level += 1
        entry = is_first.cumsum() - 1
        weights = np.stack([np.bincount(entry, row[order[:kept]]) for row in weights], dtype=np.float64)
        self._parts, self._waiting_count = [(groups[is_first], bins[is_first], weights)], 0
        return self._parts[0]
