"""Chooses some of a source's samples: those that are held out for validation, or a share of the negatives."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from paddle_lite.arrays import Indices
from paddle_lite.data.batch import Batch
from paddle_lite.data.samples import take
from paddle_lite.records import record

# 2³² times the fractions of the golden ratio and of √2, whose multiples spread most evenly.
_BY_POSITION, _BY_FILE = 0x9E3779B9, 0x6A09E667


@record
class Part:
    """The samples that are `held` out, which are a `share` of all, or else the others.

    A hash of a sample's position in its file decides. A hash of its content would hold out all the copies of
    a common row at once, and the model would never learn that row.
    """

    share: float = 0.0
    held: bool = False

    def has(self, position: Any, file: int) -> Any:
        """For one position or an array of them. `file` is the file's own position among the source's."""
        hashed = ((position + 1) * _BY_POSITION + file * _BY_FILE) & 0xFFFFFFFF
        return (hashed < self.share * 2**32) == self.held

    def positions(self, count: int) -> Indices:
        """Its samples in a source of that many, whose files are read as one."""
        return np.flatnonzero(self.has(np.arange(count), 0))

    def split(self, chunks: Iterable[Batch], file: int) -> Iterator[tuple[Batch, Batch]]:
        """Each chunk of a file, as this part's samples and the others. Either may be empty."""
        done = 0
        for chunk in chunks:
            own = self.has(np.arange(done, done := done + chunk.size), file)
            yield take(chunk, np.flatnonzero(own)), take(chunk, np.flatnonzero(~own))


def fewer_negatives(
    chunks: Iterable[Batch], label: str, share: float, rng: np.random.Generator
) -> Iterator[Batch]:
    """Every sample of class 1, and each of class 0 with probability `share`."""
    for chunk in chunks:
        labels = chunk.slots[label].ids
        assert labels is not None
        if (kept := np.flatnonzero((labels > 0) | (rng.random(chunk.size) < share))).size:
            yield take(chunk, kept)
