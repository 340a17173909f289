"""Bags of row ids: what a table is asked to sum."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from paddle_lite._kernels.gather import gather_rows
from paddle_lite._kernels.tables import RowPlan, find_distinct, has_compact_rows, pool_matrix, spread
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import DataError
from paddle_lite.job import Parameter
from paddle_lite.machine import safe_threads
from paddle_lite.records import record

MAX_IDS = 2**31 - 3  # plans number their entries in 32 bits
_MANY_IDS = 256  # for fewer, a call costs more than it saves


class Distinct(NamedTuple):
    """A list of ids, as its distinct ids and a number for each position."""

    ids: Indices  # in the order of their first occurrence
    numbers: Array  # int32: the place of each of the bags' ids among them

    def each(self) -> Indices:
        """The id at each position."""
        return spread(self.ids, self.numbers)

    def counts(self) -> Indices:
        return np.bincount(self.numbers, minlength=len(self.ids))


@record(slots=True)
class Bags:
    """Bag b is the sum of weights[p]·row[ids[p]] over offsets[b] ≤ p < offsets[b + 1].

    The kernels trust these arrays: they are contiguous, offsets rise from 0 to len(ids), and every id is a
    row of the table. For a table on a GPU, each array may lie there or on the host.
    """

    ids: Indices
    offsets: Indices | None = None  # None: each id is a bag
    weights: Floats | None = None  # None: all 1
    counts: Indices | None = None  # the occurrences that each id stands for, after a merge; None: all 1
    distinct: Distinct | None = None  # once they are found, tables read this in place of `ids`

    def __len__(self) -> int:
        return len(self.ids) if self.offsets is None else len(self.offsets) - 1

    def check_size(self) -> None:
        if max(len(self.ids), len(self)) > MAX_IDS:
            raise DataError(f"a batch can hold {MAX_IDS:,} ids and bags for one table; use a smaller one")

    def find_distinct(self) -> Distinct:
        self.check_size()
        return Distinct(*find_distinct(self.ids))

    def knowing(self, distinct: Distinct) -> "Bags":
        return Bags(self.ids, self.offsets, self.weights, self.counts, distinct)

    def renamed(self, ids: Indices) -> "Bags":
        """With these in place of the distinct ids, if they are known, or else of all."""
        if self.distinct is None:
            return Bags(ids, self.offsets, self.weights)
        return Bags(self.ids, self.offsets, self.weights, None, Distinct(ids, self.distinct.numbers))

    def plan(self, width: int, threads: int, d_pooled: Floats | None = None) -> RowPlan:
        """Finds the distinct rows, for work on rows of that width; given `d_pooled`, only for that update."""
        self.check_size()
        return RowPlan(self, width, threads, d_pooled)


class Lookup(NamedTuple):
    """A request for the sums of these bags from the table of that name."""

    parameter: str
    bags: Bags


def gains_from_distinct_ids(parameter: Parameter) -> bool:
    """Wide rows are better found by the threads that update them, which then keep the same ones cached."""
    return parameter.keyed is not None or has_compact_rows(parameter.width)


def with_distinct_ids(lookups: Sequence[Lookup], tables: Collection[str]) -> list[Lookup]:
    """Does ahead of a step what needs no weights. The uses of a shared table have yet to be joined."""
    uses, prepared = Counter(name for name, _ in lookups), list(lookups)
    found: dict[int, Distinct] = {}  # tables often read the same ids
    for place, (name, bags) in enumerate(lookups):
        if name in tables and len(bags.ids) >= _MANY_IDS and uses[name] == 1:
            distinct = found[id(bags.ids)] = found.get(id(bags.ids)) or bags.find_distinct()
            prepared[place] = Lookup(name, bags.knowing(distinct))
    return prepared


def pool(rows: Floats, bags: Bags, threads: int) -> Floats:
    """The sum of each bag over a plain matrix."""
    out = np.empty((len(bags), rows.shape[1]), np.float32)
    pool_matrix(rows, bags, out, safe_threads(threads))
    return out


def join(parts: Sequence[tuple[Bags, Floats]], xp: Any = np) -> tuple[Bags, Floats]:
    """Puts several uses of a table, each with its gradient, end to end, so that they make one step.

    The bags are on the host, and the gradients are arrays of `xp`.
    """
    if len(parts) == 1:
        return parts[0]
    return join_bags([bags for bags, _ in parts]), xp.concatenate([gradient for _, gradient in parts])


def join_by_batch(uses: Sequence[Bags], batches: int) -> Bags:
    """For uses that each hold that many equal batches: `join_bags` of each batch in turn."""
    if len(uses) == 1:
        return uses[0]
    bags, firsts = join_bags(uses), pairwise(accumulate(map(len, uses), initial=0))
    order = np.hstack([np.arange(first, stop).reshape(batches, -1) for first, stop in firsts]).ravel()
    if bags.offsets is None:
        return Bags(bags.ids[order], None, None if bags.weights is None else bags.weights[order])
    offsets, ids, weights = gather_rows(bags.offsets, bags.ids, bags.weights, order)
    return Bags(ids, offsets, weights)


def join_bags(uses: Sequence[Bags]) -> Bags:
    """The bags of all the uses, end to end."""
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
    return Bags(np.concatenate([bags.ids for bags in uses]), offsets, weights, counts)
