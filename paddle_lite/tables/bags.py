"""Bags of row ids: what a table is asked to sum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from paddle_lite._kernels.tables import Plan, pool_matrix
from paddle_lite.arrays import Floats, Indices
from paddle_lite.errors import DataError

MAX_IDS = 2**31 - 3  # plans number their entries in 32 bits


@dataclass(frozen=True, slots=True)
class Bags:
    """Bag b is the sum of weights[p]·row[ids[p]] over offsets[b] ≤ p < offsets[b + 1].

    The kernels trust these arrays: they are contiguous, offsets rise from 0 to len(ids), and every id is a
    row of the table. For a table on a card, each array may lie there or on the host.
    """

    ids: Indices
    offsets: Indices | None = None  # None: each id is a bag
    weights: Floats | None = None  # None: all 1
    counts: Indices | None = None  # the occurrences that each id stands for, after a merge; None: all 1

    def __len__(self) -> int:
        return len(self.ids) if self.offsets is None else len(self.offsets) - 1

    def check_size(self) -> None:
        if max(len(self.ids), len(self)) > MAX_IDS:
            raise DataError(f"a batch can hold {MAX_IDS:,} ids and bags for one table; use a smaller one")

    def plan(self, width: int, threads: int, d_pooled: Floats | None = None) -> Plan:
        """Finds the distinct rows, for work on rows of that width; given `d_pooled`, only for that update."""
        self.check_size()
        return Plan(self.ids, self.offsets, self.weights, width, threads, d_pooled)


class Lookup(NamedTuple):
    parameter: str
    bags: Bags


def pool(rows: Floats, bags: Bags, threads: int) -> Floats:
    """The sum of each bag over a plain matrix."""
    out = np.empty((len(bags), rows.shape[1]), np.float32)
    pool_matrix(rows, bags.ids, bags.offsets, bags.weights, out, threads)
    return out


def join(parts: Sequence[tuple[Bags, Floats]], xp: Any = np) -> tuple[Bags, Floats]:
    """Puts several uses of a table, each with its gradient, end to end, so that they make one step.

    The bags are on the host, and the gradients are arrays of `xp`.
    """
    if len(parts) == 1:
        return parts[0]
    uses = [bags for bags, _ in parts]
    offsets = weights = counts = None
    if any(bags.offsets is not None for bags in uses):
        sizes = [
            np.ones(len(bags), np.int64) if bags.offsets is None else np.diff(bags.offsets) for bags in uses
        ]
        offsets = np.concatenate([[0], *sizes]).cumsum()
    if any(bags.weights is not None for bags in uses):
        weights = np.concatenate(
            [np.ones(len(bags.ids), np.float32) if bags.weights is None else bags.weights for bags in uses]
        )
    if any(bags.counts is not None for bags in uses):
        counts = np.concatenate(
            [np.ones_like(bags.ids) if bags.counts is None else bags.counts for bags in uses]
        )
    ids = np.concatenate([bags.ids for bags in uses])
    return Bags(ids, offsets, weights, counts), xp.concatenate([gradient for _, gradient in parts])
