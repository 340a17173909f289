"""A step's gradients parameter by parameter, for the reports that look at them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.nn.cpu import Cpu
from paddle_lite.tables.bags import Bags, Lookup
from paddle_lite.tables.devices import bags_on_host, on_host


class Gradient(NamedTuple):
    values: Floats  # for a table, of the rows that the batch touched
    uses: dict[int, Bags]  # a table's lookups, by their position, with ids that index `values`


def gradient_of(
    name: str, lookups: Sequence[Lookup], d_pooled: Sequence[Floats | None], d_weights: Mapping[str, Floats]
) -> Gradient | None:
    """None if no cost depends on the parameter."""
    if name in d_weights:
        return Gradient(on_host(d_weights[name]), {})
    found = {
        index: (bags_on_host(lookup.bags), on_host(d))
        for index, (lookup, d) in enumerate(zip(lookups, d_pooled, strict=True))
        if lookup.parameter == name and d is not None
    }
    if not found:
        return None
    rows, device = np.unique(np.concatenate([bags.ids for bags, _ in found.values()])), Cpu(1)
    uses = {
        index: Bags(rows.searchsorted(bags.ids), bags.offsets, bags.weights)
        for index, (bags, _) in found.items()
    }
    parts = [device.sum_bags_backward(d, uses[index], len(rows)) for index, (_, d) in found.items()]
    return Gradient(sum(parts[1:], parts[0]), uses)
