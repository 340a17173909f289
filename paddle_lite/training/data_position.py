"""Finds a resumed run's place in its data, and notices when that data has changed."""

from collections.abc import Iterator
from itertools import islice

from paddle_lite.data.batch import Batch
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.training.position import Position


def skip_trained(batches: Iterator[Batch], position: Position) -> bool:
    """Reads past the batches that a mid-pass position has trained on. True if they are the same ones."""
    samples, digests = 0, {}
    for number, batch in enumerate(islice(batches, position.batches), 1):
        samples += batch.size
        if number in (1, position.batches):
            digests[number] = digest(batch)
    return (samples, digests) == (
        position.samples,
        {1: position.first_digest, position.batches: position.last_digest},
    )


def begins_as_before(reader: Reader, position: Position) -> bool:
    with prefetched(reader.batches(position.pass_id)) as batches:
        return digest(next(batches)) == position.first_digest
