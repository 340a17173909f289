"""The mean of the areas under each group's ROC curve, in bounded memory."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Array, Indices, mix_bits
from paddle_lite.nn.auc import narrow_bins

MAX_ENTRIES = 1 << 19
_BIN_BITS = 33  # hold the narrow bin of any float32
_FEWEST_BINS = 256  # in a group; the ties that they make move its area by about 1e-5
_NARROWING_LEVELS = 11  # each halves the bins that a group may have, from MAX_ENTRIES to _FEWEST_BINS
_WIDENING_LEVELS_WITHOUT_DOUBLINGS = 15  # in a saved state that has none, these levels dropped no group


def scrambled(groups: Indices) -> Array:
    """A hash of each group, which no two share."""
    return mix_bits(groups.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15))


def changes(*columns: Array) -> Array:
    """Marks each row that differs from the one before it."""
    marks = np.ones(len(columns[0]), bool)
    marks[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return marks


class _Entries(NamedTuple):
    groups: Array  # scrambled
    bins: Array  # each named by the first narrow bin in it
    doublings: Array  # of the bin's width
    weights: Array  # [2, entries]: the negatives, and the positives


def _order(entries: _Entries) -> Array:
    """By group, then by bin. Unlike lexsort, this takes linear time over the entries that are in order."""
    order: Array = entries.groups.argsort(kind="stable")
    ranks = changes(entries.groups[order]).cumsum()
    within_groups: Indices = ((ranks << _BIN_BITS) + entries.bins[order]).argsort(kind="stable")
    return order[within_groups]


def _level_for(level: int, groups: Array, sizes: Array) -> tuple[int, int, int]:
    """The first level from this one at which these ascending groups, with so many bins each, fit.

    Also returns the groups that it keeps, and the bins that it allows each.
    """
    while True:
        most_bins = _FEWEST_BINS << max(_NARROWING_LEVELS - level, 0)
        kept = int(np.count_nonzero(groups <= (2**64 - 1) >> max(level - _NARROWING_LEVELS, 0)))
        if np.minimum(sizes[:kept], most_bins).sum() <= MAX_ENTRIES:
            return level, kept, most_bins
        level += 1


class GroupHistograms:
    """The weight of the negatives and of the positives for each occupied (group, bin of scores).

    While there are more than MAX_ENTRIES of those, the level rises. The first levels limit the bins of one
    group, and a group with more doubles their width until it fits. Small groups keep their exact scores,
    because ties would pull their areas towards one half. Each later level drops half of the groups, chosen
    by a hash. Level and widths depend on the set of rows alone, so any order of adding and merging gives
    the same entries.
    """

    def __init__(self) -> None:
        self._level = 0
        # The first part is sorted and distinct.
        self._parts = [
            _Entries(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.uint8), np.empty((2, 0)))
        ]
        self._waiting_count = 0

    def add(self, groups: Indices, scores: Array, positive: Array, weights: Array) -> None:
        by_class = np.stack([weights * ~positive, weights * positive])
        self._parts.append(
            _Entries(scrambled(groups), narrow_bins(scores), np.zeros(len(scores), np.uint8), by_class)
        )
        self._waiting_count += len(scores)
        if self._waiting_count > MAX_ENTRIES:
            self._settle()

    def merge(self, other: "GroupHistograms") -> None:
        self._level = max(self._level, other._level)
        self._parts += other._parts
        self._settle()

    def area(self) -> float:
        """Over the groups that have both classes, each counting by its weight; NaN if there is none."""
        groups, _, _, (negatives, positives) = self._settle()
        is_first = changes(groups)
        owner = is_first.cumsum() - 1
        below = negatives.cumsum() - negatives
        wins = np.bincount(owner, positives * (below - below[is_first][owner] + negatives / 2))
        negative, positive = np.bincount(owner, negatives), np.bincount(owner, positives)
        if not (mixed := negative * positive > 0).any():
            return math.nan
        areas = wins[mixed] / (negative * positive)[mixed]
        return float(np.average(areas, weights=(negative + positive)[mixed]))

    def state(self) -> dict[str, Array]:
        entries = self._settle()
        return {"level": np.array(self._level), **entries._asdict(), "groups": entries.groups.view(np.int64)}

    def restore(self, state: Mapping[str, Array]) -> None:
        level, bins = int(state["level"]), state["bins"]
        if "doublings" not in state:
            halvings = level - _WIDENING_LEVELS_WITHOUT_DOUBLINGS
            level = _NARROWING_LEVELS + halvings if halvings > 0 else 0
        doublings = state.get("doublings", np.zeros(len(bins), np.uint8))
        self._level, self._waiting_count = level, 0
        self._parts = [_Entries(state["groups"].view(np.uint64), bins, doublings, state["weights"])]

    def _settle(self) -> _Entries:
        if len(self._parts) > 1:
            joined = _Entries(*(np.concatenate(each, axis=-1) for each in zip(*self._parts, strict=True)))
            self._parts, self._waiting_count = [self._reduced(joined) if len(joined.bins) else joined], 0
        return self._parts[0]

    def _reduced(self, entries: _Entries) -> _Entries:
        order = _order(entries)
        groups, bins = entries.groups[order], entries.bins[order]
        begins_group = changes(groups)
        starts, owner = np.flatnonzero(begins_group), begins_group.cumsum() - 1
        doublings = np.maximum.reduceat(entries.doublings[order], starts)
        sizes = np.add.reduceat(begins_group | changes(bins), starts, dtype=np.int64)
        sizes[doublings > 0] = _FEWEST_BINS << _NARROWING_LEVELS  # they had more than any later level allows
        self._level, kept_groups, most_bins = _level_for(self._level, groups[starts], sizes)

        kept = int(np.searchsorted(owner, kept_groups))
        order, groups, bins, owner = order[:kept], groups[:kept], bins[:kept], owner[:kept]
        while True:
            shifts = doublings[owner]
            bins = bins >> shifts << shifts
            is_first = begins_group[:kept] | changes(bins)
            crowded = np.bincount(owner[is_first], minlength=len(starts)) > most_bins
            if not crowded.any():
                break
            doublings += crowded
        entry = is_first.cumsum() - 1
        weights = np.stack([np.bincount(entry, row[order]) for row in entries.weights], dtype=np.float64)
        return _Entries(groups[is_first], bins[is_first], shifts[is_first], weights)
