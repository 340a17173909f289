"""Scoring changes no parameter, so it can take many batches at once, and leave Python little to do."""

from collections.abc import Sequence

from paddle_lite.job import Layer
from paddle_lite.nn.layer import type_of

_LARGEST_BATCH = 8192
_VALUES_PER_BATCH = 1 << 21


def scoring_batch_size(in_training: int, layers: Sequence[Layer]) -> int:
    """A larger batch is faster, but some layers' scores depend on the rest of their batch."""
    if any(type_of(layer).scores_depend_on_batch(layer) or "drawn_by" in layer.options for layer in layers):
        return in_training
    values_per_sample = sum(layer.size for layer in layers if not layer.is_data)
    return max(in_training, min(_LARGEST_BATCH, _VALUES_PER_BATCH // values_per_sample))
