"""The log loss of independent probabilities, which a cost and an evaluator share."""

from typing import Any

from paddle_lite.arrays import Array, Floats

TINY = 1e-35  # keeps the logarithm of 0 finite, and lies below anything that softmax or sigmoid gives


def binary_log_loss(xp: Any, p: Floats, y: Floats, *, certain: bool) -> Array:
    """Each row's −Σ[y·ln p + (1 − y)·ln(1 − p)], as [rows, 1]. With `certain`, every y is 0 or 1."""
    if certain:
        losses: Array = -xp.log(xp.abs(y - 1 + p) + TINY)
    else:
        losses = (y - 1) * xp.log(1 - p + TINY) - y * xp.log(p + TINY)
    return losses if p.shape[1] == 1 else losses.sum(axis=1, keepdims=True)
