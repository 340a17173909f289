"""Bags of row ids: what a table is asked to sum."""

from dataclasses import dataclass
from typing import NamedTuple

from paddle_lite.arrays import Floats, Indices


@dataclass(frozen=True, slots=True)
class Bags:
    """Bag b is the sum of weights[p]·row[ids[p]] over offsets[b] ≤ p < offsets[b + 1].

    The kernels trust these arrays: they are contiguous, offsets rise from 0 to len(ids), and every id is a
    row of the table.
    """

    ids: Indices
    offsets: Indices | None = None  # None: each id is a bag
    weights: Floats | None = None  # None: all 1

    def __len__(self) -> int:
        return len(self.ids) if self.offsets is None else len(self.offsets) - 1


class Lookup(NamedTuple):
    parameter: str
    bags: Bags
