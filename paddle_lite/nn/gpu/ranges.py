"""Kernels that reduce ranges of rows. A thread walks down one column, so neighbours' reads coalesce."""

from typing import Any

from paddle_lite.gpu.intrinsics import f32, i64
from paddle_lite.records import record
from paddle_lite.tables.gpu.merging import GpuBags, bag_start, range_of, weight_at


@record
class Ranges:
    """Kernels over bags and sequences, for matrices of this width."""

    width: int
    length: int = 0  # If every range of pairs has that many rows, `starts` is not read.

    def start(self, starts: Any, group: Any) -> Any:
        if self.length:
            return group * self.length
        return starts[group]

    def group(self, starts: Any, row: Any) -> Any:
        if self.length:
            return row // self.length
        return range_of(starts, row)

    def sum_bags(self, thread: Any, matrix: Any, bags: GpuBags, out: Any) -> None:
        bag = thread // self.width
        total = f32(0)
        for position in range(bag_start(bags, bag), bag_start(bags, bag + 1)):
            total += weight_at(bags, position) * matrix[bags.ids[position] * self.width + thread % self.width]
        out[thread] = total

    def maximum(self, thread: Any, values: Any, starts: Any, maxima: Any, winners: Any) -> None:
        top = f32(0)
        winner = i64(-1)
        for row in range(starts[thread // self.width], starts[thread // self.width + 1]):
            x = values[row * self.width + thread % self.width]
            if (winner < 0) | (x > top) | (x != x):
                top = x
                winner = row
        maxima[thread] = top
        winners[thread] = winner

    def pair_products(self, thread: Any, vectors: Any, starts: Any, products: Any, sums: Any) -> None:
        product = f32(0)
        total = f32(0)
        group = thread // self.width
        for row in range(self.start(starts, group), self.start(starts, group + 1)):
            x = vectors[row * self.width + thread % self.width]
            product += x * total
            total += x
        products[thread] = product
        sums[thread] = total

    def pair_slopes(self, thread: Any, d: Any, vectors: Any, sums: Any, starts: Any, out: Any) -> None:
        group = self.group(starts, thread // self.width)
        out[thread] = d[group] * (sums[group * self.width + thread % self.width] - vectors[thread])
