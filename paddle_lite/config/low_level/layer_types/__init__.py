"""The layer types, one file for each topic. Importing a file registers its types."""

from paddle_lite.config.low_level.layer_types import (
    batch_norm,
    costs,
    feed_forward,
    images,
    mixed,
    pooling,
    recurrent,
)

__all__ = ["batch_norm", "costs", "feed_forward", "images", "mixed", "pooling", "recurrent"]
