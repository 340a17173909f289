"""The layer types, one file for each topic. Importing a file registers its types."""

from paddle_lite.config.low_level.layer_types import costs, feed_forward, images, mixed, pooling

__all__ = ["costs", "feed_forward", "images", "mixed", "pooling"]
