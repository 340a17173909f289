"""The distinct rows that a batch needs of a table, and the servers that hold them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from paddle_lite._kernels.tables import merge
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.cluster.protocol import end_to_end
from paddle_lite.job import Parameter
from paddle_lite.tables.bags import Bags, join, pool
from paddle_lite.tables.shards import locate


class Route:
    """Numbers the distinct rows server after server, so that each server's are one slice."""

    def __init__(self, parameter: Parameter, uses: Sequence[Bags], homes: Sequence[int], threads: int):
        self._width, self._homes, self._threads = parameter.width, homes, threads
        bags, _ = join([(use, np.empty((0, self._width), np.float32)) for use in uses])
        bags = bags.knowing(distinct := bags.find_distinct())
        self._plan = bags.plan(self._width, threads)
        shards, local_ids = locate(distinct.ids, len(homes), bool(parameter.keyed))
        order = shards.astype(np.uint16).argsort(kind="stable")  # a radix sort, at this size of number
        self._places = np.empty_like(order)
        self._places[order] = np.arange(len(order))
        self._bounds = [0, *np.bincount(shards, minlength=len(homes)).cumsum().tolist()]
        self.ids = self._by_server(local_ids[order])
        self.counts: dict[int, Indices] = {}
        if parameter.keyed and parameter.keyed.min_count > 1:
            self.counts = self._by_server(distinct.counts()[order])
        numbers = distinct._replace(ids=self._places).each()
        parts = np.split(numbers, np.cumsum([len(use.ids) for use in uses[:-1]], dtype=np.int64))
        self._uses = [Bags(part, use.offsets, use.weights) for part, use in zip(parts, uses, strict=True)]

    def pooled(self, blocks: Sequence[Floats]) -> list[Floats]:
        """For each use of the table, from the rows that answer `ids`, in their order."""
        rows = end_to_end(blocks)
        return [pool(rows, use, self._threads) for use in self._uses]

    def gradients(self, d_pooled: Sequence[Floats | None]) -> dict[int, Floats]:
        """By server, the gradient of each row in `ids`, from that of each use."""
        by_bag = [
            np.zeros((len(use), self._width), np.float32) if gradient is None else gradient
            for use, gradient in zip(self._uses, d_pooled, strict=True)
        ]
        merged = np.empty((len(self._places), self._width), np.float32)
        merge(self._plan, end_to_end(by_bag), self._places, merged)
        return self._by_server(merged)

    def _by_server(self, values: Array) -> dict[int, Array]:
        slices = zip(self._homes, pairwise(self._bounds), strict=True)
        return {server: values[start:stop] for server, (start, stop) in slices if stop > start}
