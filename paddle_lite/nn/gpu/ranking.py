"""The costs of sampled negatives on a GPU."""

from typing import Any

from paddle_lite.arrays import Array, Floats

_LARGEST_LEAD = 60


def contrast(
    xp: Any, scores: Floats, offsets: Floats, ids: Array, negative_ids: Array, own: Floats, is_softmax: bool
) -> tuple[Floats, Floats]:
    """Implements `Device.contrast`."""
    scores += offsets
    scores -= own
    xp.copyto(scores, xp.float32(-_LARGEST_LEAD), where=ids[:, None] == negative_ids)
    odds = xp.exp(xp.clip(scores, -_LARGEST_LEAD, _LARGEST_LEAD, out=scores), out=scores)
    if is_softmax:
        total = odds.sum(axis=1, keepdims=True)
        costs = xp.log1p(total)
        odds /= 1 + total
    else:
        costs = xp.log1p(odds).mean(axis=1, keepdims=True)
        odds /= (1 + odds) * odds.shape[1]
    return costs, -odds.sum(axis=1, keepdims=True)
