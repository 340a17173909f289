"""Gives a lookup with a row for each id the same number of rows in every sample, as a recording needs.

The spare rows are those of empty bags. They are zeros, which change no bit of a factorization machine's sums.
"""

import numpy as np

from paddle_lite.arrays import Indices
from paddle_lite.tables.bags import Bags
from paddle_lite.tape import NotRecordable

_MOST_PADDING = 4  # Rows for each id, beyond which a direct step is faster.


def rows_for(offsets: Indices) -> int:
    """How many each sample gets, judged by one batch."""
    lengths = np.diff(offsets)
    longest = int(lengths.max())
    rows = longest if longest == lengths.min() else longest + 1 + longest // 4
    if not 0 < rows <= _MOST_PADDING * lengths.mean():
        raise NotRecordable("a row for each id, in bags of very different sizes")
    return rows


def samples_that_fit(offsets: Indices, rows: int) -> int:
    """Those before the first with more ids than that."""
    too_long = np.flatnonzero(np.diff(offsets) > rows)
    return int(too_long[0]) if len(too_long) else len(offsets) - 1


def padded(singles: Bags, offsets: Indices, rows: int) -> Bags:
    """`singles` has a bag for each id, and `offsets` those of the samples."""
    if len(singles) == rows * (len(offsets) - 1):
        return singles
    starts = np.minimum(offsets[:-1, None] + np.arange(rows), offsets[1:, None])
    return Bags(singles.ids, np.append(starts, offsets[-1]), singles.weights)
