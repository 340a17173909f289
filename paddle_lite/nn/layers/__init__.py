"""The layer types. Importing a module here registers those that it defines."""

from paddle_lite.nn.layers import comparison, costs, images, lookup, pooling, projections

__all__ = ["comparison", "costs", "images", "lookup", "pooling", "projections"]
