"""Chooses where a training job starts, and checks that a resumed job still fits its checkpoint."""

import math
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from paddle_lite.checkpoint.choice import Chosen, read_chosen
from paddle_lite.checkpoint.files import DamagedCheckpoint
from paddle_lite.checkpoint.held import path_of
from paddle_lite.checkpoint.layout import STOPPED_RUN, Place, own_config_advice, place_of, saved_places
from paddle_lite.checkpoint.load import open_model, open_whole
from paddle_lite.checkpoint.manifest import Manifest, Setup
from paddle_lite.checkpoint.position import Position
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Holdout, Job, Pretrained
from paddle_lite.log import Log
from paddle_lite.records import record
from paddle_lite.training.flags import TrainFlags

# Patterns over the names that `_differences` gives.
_FREE_IN_PARAMETER = re.compile(
    r"job\.parameters\[.*\]\.(init|clip_norm|optimizer\.(learning_rate|rate_scale|schedule|clip))\b"
)
_FIXED = re.compile(r"job\.parameters\[|tables")
_FIXED_IN_MID_PASS = re.compile(r"seed|job\.(batch_size|evaluators|holdout$|holdout\.share)")


@record
class Start:
    """Where a run's position and first weights come from, as trainer 0 finds it."""

    position: Position
    checkpoint: Path | None = None
    manifest: Manifest | None = None
    exact: bool = False  # the run is the checkpoint's own, and goes on
    place: Place | None = None  # of the checkpoint, if it is this run's past in save_dir
    pretrained: Pretrained = Pretrained()
    chosen: Chosen | None = None  # the checkpoint, if another job may delete it


class CountedPasses:
    """Where a run starts and ends if it is counted in passes, as most are. A hook counts steps instead."""

    can_reread_last_pass = True

    def check_flags(self, flags: TrainFlags) -> None:
        """Refuses the flags that this way of counting cannot follow."""

    def resume_without_checkpoint(self, log: Log) -> Start | None:
        """Where --resume goes on if save_dir holds none of our checkpoints."""
        return None

    def extent(self, position: Position, end_pass: int) -> tuple[Position, int]:
        """Where the loop starts, and the pass that it stops before."""
        return position, end_pass

    def files_of_other_runs(self, step: int) -> list[Path]:
        """What save_dir holds, beside checkpoints, that is not the past of a run that starts at `step`."""
        return []


def resumed_start(job: Job, log: Log) -> Start | None:
    """Finds the newest whole checkpoint in save_dir for --resume, if there is one."""
    for folder in (Path(job.save_dir) / STOPPED_RUN, Path(job.save_dir)):
        if start := _newest_whole(folder, Place(job.start_pass - 1), log):
            if job.init_model_path:
                log.info(
                    f"Resuming the run in {folder}, so init_model_path {job.init_model_path} is not read"
                )
            return start
    return None


def configured_start(job: Job, log: Log) -> Start:
    """The start that --init_model_path or --start_pass names, or else a fresh one."""
    save_dir, before = Path(job.save_dir), Place(job.start_pass - 1)
    if job.init_model_path:
        chosen, manifest = read_chosen(
            path_of(job.init_model_path), lambda each: (each, open_model(each.path))
        )
        path, place = chosen.path, place_of(chosen.path.resolve())
        is_past = place is not None and place <= before and path.resolve().parent == save_dir.resolve()
        place = place if is_past else None
        return Start(
            Position(before.pass_id), path, manifest, place=place, pretrained=job.pretrained, chosen=chosen
        )
    if job.start_pass == 0:
        return Start(Position(before.pass_id), pretrained=job.pretrained)
    if not (save_dir / before.name).is_dir():
        raise CheckpointError(
            f"--start_pass={job.start_pass} continues from {save_dir / before.name}, which does not exist; "
            "--resume continues from the newest checkpoint"
        )
    return _continue_from(save_dir, before, log)


def _newest_whole(save_dir: Path, after: Place, log: Log) -> Start | None:
    damage = None
    for place in reversed([place for place in saved_places(save_dir) if place > after]):
        if damage:
            log.warning(f"{damage}. Trying {place.name}")
        try:
            return _continue_from(save_dir, place, log)
        except DamagedCheckpoint as error:
            damage = error
    if damage:  # starting afresh would hide that all the work is lost
        raise damage
    return None


def _continue_from(save_dir: Path, place: Place, log: Log) -> Start:
    path = save_dir / place.name
    manifest = open_whole(path)
    if manifest is None:
        log.warning(f"{path} holds weights alone, so the optimizers and the schedule start afresh")
        return Start(Position(place.pass_id - (place.part < math.inf)), path, place=place)
    if (manifest.position.pass_id, manifest.position.end_of_pass) != (place.pass_id, place.part == math.inf):
        raise CheckpointError(
            f"{path} was saved under another name; rename it back, or use --init_model_path"
        )
    return Start(manifest.position, path, manifest, exact=True, place=place)


def check_resumable(checkpoint: Path, manifest: Manifest, setup: Setup, log: Log) -> None:
    """Refuses the changes that the saved state cannot go on under, and warns of all others."""
    changes = []
    for name, old, new in _differences("", manifest.setup, setup):
        change = f"{name.removeprefix('job.')} was {old}, and is now {new}"
        if _FIXED.match(name) and not _FREE_IN_PARAMETER.match(name):
            raise CheckpointError(
                f"cannot resume from {checkpoint}: {change}; change it back, or start a new run from it with "
                "--init_model_path" + own_config_advice(checkpoint)
            )
        if _FIXED_IN_MID_PASS.match(name) and not manifest.position.end_of_pass:
            raise CheckpointError(
                f"cannot resume from {checkpoint} in mid-pass: {change}; change it back until the pass ends"
                + own_config_advice(checkpoint)
            )
        changes.append(change)
    for change in changes:
        log.warning(f"Differs from the saved run: {change}")


def _differences(name: str, old: Any, new: Any) -> Iterator[tuple[str, str, str]]:
    if old == new:
        return
    if is_dataclass(old) and type(old) is type(new):
        for part in (field.name for field in fields(old) if field.compare):
            yield from _differences(f"{name}.{part}".lstrip("."), getattr(old, part), getattr(new, part))
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(f"{name}[{key!r}]", old.get(key), new.get(key))
    elif (
        isinstance(old, tuple) and isinstance(new, tuple) and all(hasattr(item, "name") for item in old + new)
    ):
        old, new = ({item.name: item for item in items} for items in (old, new))
        yield from _differences(name, old, new)
        if old.keys() == new.keys():
            yield from _differences(f"{name} order", list(old), list(new))
    else:
        yield name, _shown(old), _shown(new)


def _shown(value: object) -> str:
    if isinstance(value, Holdout):
        return f"--validation_share={value.share:g}"
    return "absent" if value is None else type(value).__name__ if is_dataclass(value) else repr(value)
