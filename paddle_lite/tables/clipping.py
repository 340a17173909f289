"""Clipping by the norm of all of a step's gradients together."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from paddle_lite._kernels import basic_operations
from paddle_lite._kernels.tables import merge
from paddle_lite.arrays import Floats
from paddle_lite.job import Parameter
from paddle_lite.tables.bags import Bags


def norm_limit(parameters: Iterable[Parameter]) -> float:
    """The limit that the clipped parameters share, or 0 if there are none."""
    return max((each.clip_norm for each in parameters), default=0.0)


def sum_of_squares(gradient: Any) -> float:
    """In float64, on the device that holds it. The host's is the sum that a replayed step takes."""
    if isinstance(gradient, np.ndarray):
        return basic_operations.sum_of_squares(np.ascontiguousarray(gradient))
    flat = gradient.astype(np.float64).ravel()
    return float(flat @ flat)


def row_gradients(bags: Bags, d_pooled: Floats, threads: int) -> Floats:
    """The gradient of each distinct row. All arrays are on the host."""
    bags = bags.knowing(distinct := bags.find_distinct())
    merged = np.empty((len(distinct.ids), d_pooled.shape[1]), np.float32)
    merge(bags.plan(merged.shape[1], threads), d_pooled, np.arange(len(merged)), merged)
    return merged
