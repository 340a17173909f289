"""Finds a resumed run's place in its data, and notices when that data has changed."""

from collections.abc import Iterator
from itertools import islice

from paddle_lite.data.batch_digest import digest
from paddle_lite.training.position import Position
from paddle_lite.training.team import Share, Team


def skip_trained(shares: Iterator[Share], position: Position, team: Team) -> bool:
    """Reads past the batches that a mid-pass position has trained on. True if they are the same ones."""
    samples = first_digest = last_digest = 0
    for number, share in enumerate(islice(shares, position.batches), 1):
        samples += share.read.size
        if number == 1:
            first_digest = digest(share.read)
        if number == position.batches:
            last_digest = digest(share.read)
    saved = team.total([position.samples, position.first_digest, position.last_digest])
    return team.total([samples, first_digest, last_digest]) == saved or not saved[1]  # SINGA kept no digest


def begins_as_before(shares: Iterator[Share], position: Position, team: Team) -> bool:
    with team.read_ahead(shares) as ahead:
        first = next(ahead, None)
    return team.total([digest(first.read) if first else 0]) == team.total([position.first_digest])
