"""Finds the items that a job draws its negatives from, and that its model can recommend."""

from pathlib import Path

from paddle_lite.checkpoint.item_files import items_from, read_item_arrays
from paddle_lite.checkpoint.manifest import Manifest
from paddle_lite.data.items import Items, count_items, joined, rows_to_scan
from paddle_lite.data.reader import Reader
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Job
from paddle_lite.job.matching import matching_of
from paddle_lite.training.team import Runtime


def items_for_training(
    job: Job, data: Reader, checkpoint: Path | None, manifest: Manifest | None, runtime: Runtime
) -> Items | None:
    """Those of all the trainers' data, and then the others of the saved model. Every trainer calls this.

    The saved counts are dropped, so a resumed run finds the same list as the run that it goes on with.
    """
    if not (matching := matching_of(job)):
        return None
    team, layers = runtime.team, matching.item_data(job)
    if any(team.gather(data.one_pass_only)):
        raise ConfigError(
            "the items are counted before training, which a pipe cannot allow; train from a file"
        )
    if nested := [name for name in layers if data.slots[name].depth > 1]:
        raise ConfigError(f"{nested[0]!r} describes items, so it cannot hold sequences of sequences")
    own = []
    if team.leads or not team.shares_training_data:
        with team.read_ahead(rows_to_scan(data)) as pieces:
            own.append(count_items(pieces, matching.items, layers))
    if checkpoint and (saved := saved_items(job, data, checkpoint, manifest)):
        own.append(saved.uncounted())
    parts = [part for part in own if part]
    if team.size > 1:
        everyones = team.gather_arrays(joined(parts).to_arrays() if parts else {})
        parts = [Items.from_arrays(arrays, layers) for arrays in everyones if arrays]
    if not parts:
        raise DataError(f"the training data is empty: there are no items in {data.description}")
    items = joined(parts)
    runtime.log.info(f"There are {len(items):,} items")
    return items


def saved_items(job: Job, data: Reader, checkpoint: Path, manifest: Manifest | None) -> Items | None:
    """The checkpoint's items, if its data layers described them as the job's do."""
    if not (manifest and (matching := matching_of(job))):
        return None
    if not (items := items_from(read_item_arrays(checkpoint, manifest), checkpoint, manifest)):
        return None
    types = [(name, data.slots[name]) for name in matching.item_data(job)]
    return items if types == [(name, manifest.setup.slots[name]) for name in items.features.slots] else None
