"""Finds a resumed run's place in its data, and notices when that data has changed."""

from collections.abc import Iterator
from itertools import islice

from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.reader import Reader
from paddle_lite.training.step import Share
from paddle_lite.training.team import Runtime, Team

DATA_DIFFERS = "The training data differs from the saved run's, so this run is not an exact continuation"
NOTHING_LEFT = (
    "the training data is not that of {}, and that run has nothing left to train; to learn from new data, "
    "leave out --resume and pass --init_model_path={}"
)


def rejoin_pass(shares: Iterator[Share], data: Reader, position: Position, runtime: Runtime) -> bool:
    """Reads up to a mid-pass position. Returns False if the batches are not those that were trained on."""
    log, team = runtime.log, runtime.team
    if any(team.total([data.one_pass_only])):
        log.warning("Standard input cannot be read again, so only the model is resumed")
    elif not _skip_trained(team.until_stopped(shares), position, team) and not team.stop_signal:
        log.warning(DATA_DIFFERS)
        return False
    return True


def _skip_trained(shares: Iterator[Share], position: Position, team: Team) -> bool:
    """Reads past the batches that a mid-pass position has trained on. True if they are the same ones."""
    samples = first_digest = last_digest = 0
    for number, share in enumerate(islice(shares, position.batches), 1):
        samples += share.read.size
        if number == 1:
            first_digest = digest(share.read)
        if number == position.batches:
            last_digest = digest(share.read)
    saved = team.total([position.samples, position.first_digest, position.last_digest])
    return team.total([samples, first_digest, last_digest]) == saved or not saved[1]  # none was saved


def is_saved_pass(shares: Iterator[Share], position: Position, team: Team, *, in_order: bool) -> bool:
    """Reads the whole of the pass that the position ends. Only `in_order` can its batches be compared."""
    with team.read_ahead(shares) as ahead:
        same_batches = not in_order or _skip_trained(ahead, position, team)
        (unread,) = team.total([sum(share.read.size for share in ahead)])
    return same_batches and [unread] == team.total([0 if in_order else position.samples])


def begins_as_before(shares: Iterator[Share], position: Position, team: Team) -> bool:
    """Compares only the first batch of the pass with the one that the position records."""
    with team.read_ahead(shares) as ahead:
        first = next(ahead, None)
    return team.total([digest(first.read) if first else 0]) == team.total([position.first_digest])
