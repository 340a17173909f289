"""The lines of --show_parameter_stats_period."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.job import Parameter
from paddle_lite.tables.bags import Bags, Lookup, join
from paddle_lite.training.checkpoint.files import row_ranges
from paddle_lite.training.store import ParameterStore


def parameter_stats(
    parameters: Sequence[Parameter],
    store: ParameterStore,
    lookups: Sequence[Lookup],
    d_pooled: Sequence[Floats | None],
    d_weights: Mapping[str, Floats],
) -> Iterator[str]:
    for parameter in parameters:
        name, count = parameter.name, parameter.rows * parameter.width
        ranges = row_ranges(parameter.rows, 4 * parameter.width)
        mean, largest = _magnitudes((store.read(name, start, stop) for start, stop in ranges), count)
        uses = [
            (lookup.bags, gradient)
            for lookup, gradient in zip(lookups, d_pooled, strict=True)
            if lookup.parameter == name and gradient is not None
        ]
        gradients = [_row_gradients(*join(uses))] if uses else [d_weights[name]] if name in d_weights else []
        mean_gradient, largest_gradient = _magnitudes(gradients, count)
        yield (
            f"{name:<20} avg_abs_val={mean:<11g} max_val={largest:<11g} "
            f"avg_abs_grad={mean_gradient:<11g} max_grad={largest_gradient:<11g}"
        )


def _magnitudes(chunks: Iterable[Floats], count: int) -> tuple[float, float]:
    total = largest = 0.0
    for chunk in map(np.abs, chunks):
        total, largest = total + float(chunk.sum(dtype=np.float64)), max(largest, float(chunk.max(initial=0)))
    return total / count, largest


def _row_gradients(bags: Bags, d_pooled: Floats) -> Floats:
    from scipy.sparse import csr_array

    rows, columns = np.unique(bags.ids, return_inverse=True)
    offsets = np.arange(len(bags) + 1) if bags.offsets is None else bags.offsets
    weights = np.ones(len(bags.ids), np.float32) if bags.weights is None else bags.weights
    return np.asarray(csr_array((weights, columns, offsets), shape=(len(bags), len(rows))).T @ d_pooled)
