"""The lines of --show_parameter_stats_period."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.checkpoint.files import row_ranges
from paddle_lite.job import Parameter
from paddle_lite.tables.bags import Lookup
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.gradients import gradient_of


def parameter_stats(
    parameters: Sequence[Parameter],
    store: ParameterStore,
    lookups: Sequence[Lookup],
    d_pooled: Sequence[Floats | None],
    d_weights: Mapping[str, Floats],
) -> Iterator[str]:
    for parameter in parameters:
        name, rows = parameter.name, store.row_count(parameter.name)
        ranges, count = row_ranges(rows, 4 * parameter.width), max(rows * parameter.width, 1)
        mean, largest = _magnitudes((store.read(name, start, stop) for start, stop in ranges), count)
        gradient = gradient_of(name, lookups, d_pooled, d_weights) if d_pooled or d_weights else None
        gradients = [gradient.values] if gradient else []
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
