"""The distinct ids of consecutive batches, and their rows. The reading thread works most of this out."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from paddle_lite._kernels.tables import find_distinct_by_batch
from paddle_lite.arrays import Indices
from paddle_lite.tables.bags import Bags


def batch_starts(bags: Bags, batches: int) -> Indices:
    """The position of each batch's first id, and then the count of ids."""
    size = len(bags) // batches
    return np.arange(0, len(bags) + 1, size) if bags.offsets is None else bags.offsets[::size].copy()


class RunIds:
    """Batch b has the ids from starts[b] on. Each has its number among those from distinct_starts[b] on."""

    def __init__(self, ids: Indices, starts: Indices) -> None:
        self.starts, self.most_ids = starts, int((starts[1:] - starts[:-1]).max())
        self.distinct, self.numbers, self.distinct_starts = find_distinct_by_batch(ids, starts)

    @cached_property
    def counts(self) -> Indices:
        """How often each distinct id occurs in its batch."""
        return np.bincount(self.numbers + self.distinct_starts[:-1].repeat(np.diff(self.starts)))


class Arrivals(NamedTuple):
    """The keys that some steps give a row."""

    keys: Indices  # in the order of their rows
    heights: Indices  # of the table in each step


class RunRows:
    """The row that each distinct key reads, or 0; and the row that it updates, or −1.

    Neither is final for the `absent` keys until their batch has been admitted. Tables that share an index
    share this too, and `admitted` tells the others what the first one did.
    """

    def __init__(self, ids: RunIds, rows: Indices, absent: Indices, *, may_wait: bool) -> None:
        self.ids, self.read, self.written = ids, rows, rows.copy() if may_wait else rows
        self.admitted: dict[int, Arrivals] = {}  # by the first batch of the steps
        self._note(absent)

    def found_again(self, first: int, rows: Indices, absent: Indices) -> None:
        """Takes the result of a new search, which began with that batch's keys."""
        start = self.ids.distinct_starts[first]
        self.read[start : start + len(rows)] = self.written[start : start + len(rows)] = rows
        self._note(absent + start)

    def _note(self, absent: Indices) -> None:
        self.absent, self.absent_starts = absent, absent.searchsorted(self.ids.distinct_starts)

    def absent_in(self, first: int, count: int) -> Indices:
        return self.absent[self.absent_starts[first] : self.absent_starts[first + count]]
