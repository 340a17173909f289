"""The area under the ROC curve, over any number of scores, in bounded memory."""

import math
from collections.abc import Mapping

import numpy as np

from paddle_lite._kernels.histograms import merged
from paddle_lite.arrays import Array, Indices

MAX_BINS = 1 << 19
TRAINING_BINS = 1 << 14  # every log line goes through them all
_MAX_WAITING = 1 << 17
_POSITION_BITS = 31  # A narrow bin is below 2³² in size, so both fit in one number.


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
        # NumPy sorts numbers several times as fast as it finds their order.
        packed = narrow_bins(scores) << _POSITION_BITS | np.arange(len(scores))
        packed.sort()
        order = packed & (1 << _POSITION_BITS) - 1
        positive, weights = positive.take(order), weights.take(order)
        self._absorb(packed >> _POSITION_BITS, np.stack([weights * ~positive, weights * positive]))

    def _absorb(self, bins: Indices, weights: Array) -> None:
        self._bins, self._weights, self._doublings = merged(
            self._bins, self._weights, bins, weights, self._doublings, self.most_bins
        )
