"""The area under the ROC curve, over any number of scores, in bounded memory."""

import math
from collections.abc import Mapping

import numpy as np

from paddle_lite.arrays import Array, Indices

MAX_BINS = 1 << 19
TRAINING_BINS = 1 << 14  # every log line goes through them all
_MAX_WAITING = 1 << 17
_MOST_CELLS = 1 << 16


def narrow_bins(scores: Array) -> Indices:
    """Even in the log odds, so that scores crowded near 0 or 1 stay apart; still rising outside [0, 1]."""
    score = scores.astype(np.float64)
    with np.errstate(all="ignore"):
        log_odds = np.log(score / (1 - score))
    extreme = np.flatnonzero(~(np.abs(log_odds) < 40))
    score = np.nan_to_num(scores[extreme]).astype(np.float64)
    log_odds[extreme] = np.arcsinh(score * 1e30) - np.arcsinh((1 - score) * 1e30)
    log_odds *= 1 << 23
    bins: Indices = log_odds.astype(np.int64)
    return bins


class ScoreHistogram:
    """The weight of the negatives and of the positives in each occupied bin of scores.

    Bins start as fine as float32, and double in width until at most `most_bins` are occupied. That
    width depends on the set of scores alone, so any order of adding and merging gives the same histogram.
    """

    def __init__(self) -> None:
        self.most_bins = MAX_BINS
        self._doublings = 0
        self._bins: Indices = np.empty(0, np.int64)  # ascending; each named by the first narrow bin in it
        self._weights: Array = np.empty((2, 0))  # negatives, positives
        self._waiting: list[tuple[Array, Array, Array]] = []
        self._waiting_count = 0

    def add(self, scores: Array, positive: Array, weights: Array) -> None:
        self._waiting.append((scores.copy(), positive, weights))
        self._waiting_count += len(scores)
        if self._waiting_count > max(_MAX_WAITING, self.most_bins):
            self._settle()

    def merge(self, other: "ScoreHistogram") -> None:
        other._settle()
        self.most_bins = min(self.most_bins, other.most_bins)
        self._doublings = max(self._doublings, other._doublings)
        self._absorb(other._bins, other._weights)

    def area(self) -> float:
        """By trapezoids; NaN if a class is absent."""
        self._settle()
        negatives, positives = self._weights
        pairs = negatives.sum() * positives.sum()
        return float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs) if pairs else math.nan

    def state(self) -> dict[str, Array]:
        self._settle()
        return {
            "most_bins": np.array(self.most_bins),
            "doublings": np.array(self._doublings),
            "bins": self._bins,
            "weights": self._weights,
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        self._doublings, self._bins, self._weights = int(state["doublings"]), state["bins"], state["weights"]
        self.most_bins = int(state.get("most_bins", TRAINING_BINS))
        self._waiting, self._waiting_count = [], 0

    def _settle(self) -> None:
        if not self._waiting:
            return
        scores, positive, weights = (np.concatenate(part) for part in zip(*self._waiting, strict=True))
        self._waiting, self._waiting_count = [], 0
        bins = narrow_bins(scores)
        if len(bins) > self.most_bins and self._count_into_cells(bins, positive, weights):
            return
        order = bins.argsort()
        positive, weights = positive.take(order), weights.take(order)
        self._absorb(bins.take(order), np.stack([weights * ~positive, weights * positive]))

    def _count_into_cells(self, bins: Indices, positive: Array, weights: Array) -> bool:
        """Spares the sort, unless cells that span these bins would be wider than the histogram's."""
        lowest, highest = int(bins.min()), int(bins.max())
        doublings = max(self._doublings, ((highest - lowest) // _MOST_CELLS).bit_length())
        cells = (bins >> doublings) - (lowest >> doublings)
        occupied = np.flatnonzero(np.bincount(cells))
        if doublings > self._doublings and len(occupied) <= self.most_bins:
            return False
        totals = np.bincount(2 * cells + positive, weights, 2 * int(occupied[-1]) + 2).reshape(-1, 2)
        self._doublings = doublings
        self._absorb((occupied + (lowest >> doublings)) << doublings, totals.take(occupied, axis=0).T)
        return True

    def _absorb(self, bins: Indices, weights: Array) -> None:
        if not len(bins):
            return
        bins = np.concatenate([self._bins, bins])
        order = bins.argsort(kind="stable")  # merges the two ascending runs in linear time
        bins = bins.take(order)
        differing_bits = (bins[1:] ^ bins[:-1]).view(np.uint64)
        while np.count_nonzero(boundaries := differing_bits >= 1 << self._doublings) >= self.most_bins:
            self._doublings += 1
        is_first = np.concatenate([[True], boundaries])
        merged_bin = is_first.cumsum() - 1
        self._bins = bins.compress(is_first) >> self._doublings << self._doublings
        joined = np.concatenate([self._weights, weights], axis=1)
        self._weights = np.stack([np.bincount(merged_bin, row.take(order)) for row in joined])
