"""The cost of sampled negatives on a GPU. `Device.contrast` gives its formulas."""

from functools import cache
from typing import Any

import numpy as np

from paddle_lite.gpu.intrinsics import f32, larger, smaller
from paddle_lite.gpu.matrix import Matrix
from paddle_lite.gpu.program import Own
from paddle_lite.nn.gpu.matrices import Matrices
from paddle_lite.records import record

_LARGEST_LEAD = 60
_LOWEST_SCORE = float(np.finfo(np.float32).min)


@record
class Negatives:
    """The arithmetic for that many negatives."""

    count: int

    def offset(self, thread: Any, scores: Any, offsets: Any, ids: Any, negative_ids: Any) -> None:
        is_hit = ids[thread // self.count] == negative_ids[thread % self.count]
        scores[thread] = f32(_LOWEST_SCORE) if is_hit else scores[thread] + offsets[thread % self.count]

    def mean_cost(self, odds: Any) -> Any:
        return np.log1p(odds) / f32(self.count)

    def mean_slope(self, odds: Any) -> Any:
        return odds / ((f32(1) + odds) * f32(self.count))


_negatives = cache(
    Negatives
)  # Methods are equal, and so compiled once, only if they are bound to one object.


def odds_of(score: Any, own: Any) -> Any:
    """e^lead."""
    return np.exp(smaller(larger(score - own, f32(-_LARGEST_LEAD)), f32(_LARGEST_LEAD)))


def share_of(odds: Any, total: Any) -> Any:
    """A negative's probability, where the row's own odds are 1."""
    return odds / (f32(1) + total)


def offset(matrices: Matrices, scores: Matrix, offsets: Matrix, ids: Matrix, negative_ids: Matrix) -> None:
    """Adds the offsets, and puts a negative that is the row's own item below all others."""
    read = [offsets, ids, negative_ids]
    matrices.queue.add(_negatives(scores.columns).offset, scores.size, [scores, *read], read, [Own(scores)])


def contrast(
    matrices: Matrices, scores: Matrix, own: Matrix, costs: Matrix, slopes: Matrix, *, is_softmax: bool
) -> None:
    """For scores that have been offset."""
    apply, negatives = matrices.apply, _negatives(scores.columns)
    apply(odds_of, [scores, own], scores)
    if is_softmax:
        apply(np.log1p, [total := matrices.reduce(np.add, scores, 1)], costs)
        apply(share_of, [scores, total], scores)
    else:
        apply(negatives.mean_cost, [scores], terms := matrices.empty(scores.rows, scores.columns))
        matrices.reduce(np.add, terms, 1, costs)
        apply(negatives.mean_slope, [scores], scores)
    apply(np.negative, [matrices.reduce(np.add, scores, 1)], slopes)
