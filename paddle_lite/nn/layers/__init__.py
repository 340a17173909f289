"""The layer types. Importing a module here registers those that it defines."""

from paddle_lite.nn.layers import (
    batch_norm,
    comparison,
    costs,
    images,
    lookup,
    pair_cost,
    pooling,
    projections,
    rbm,
    recurrent,
    slopes,
)

__all__ = [
    "batch_norm",
    "comparison",
    "costs",
    "images",
    "lookup",
    "pair_cost",
    "pooling",
    "projections",
    "rbm",
    "recurrent",
    "slopes",
]
