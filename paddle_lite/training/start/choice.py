"""Chooses where a training job starts, and checks that a resumed job still fits its checkpoint."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from paddle_lite.checkpoint.choice import Chosen, read_chosen
from paddle_lite.checkpoint.files import DamagedCheckpoint
from paddle_lite.checkpoint.layout import STOPPED_RUN, Place, place_of, saved_places
from paddle_lite.checkpoint.load import open_model, open_whole
from paddle_lite.checkpoint.manifest import Manifest, Setup
from paddle_lite.checkpoint.position import Position
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Job, Pretrained
from paddle_lite.log import Log
from paddle_lite.training.counted_steps import step_files

# Patterns over the names that `_differences` gives.
_FREE_IN_PARAMETER = re.compile(
    r"job\.parameters\[.*\]\.(init|optimizer\.(learning_rate|rate_scale|schedule|clip))\b"
)
_FIXED = re.compile(r"job\.parameters\[|tables")
_FIXED_IN_MID_PASS = re.compile(r"seed|job\.(batch_size|evaluators)")


@dataclass(frozen=True)
class Start:
    position: Position
    checkpoint: Path | None = None
    manifest: Manifest | None = None
    exact: bool = False  # the run is the checkpoint's own, and goes on
    place: Place | None = None  # of the checkpoint, if it is this run's past in save_dir
    pretrained: Pretrained = Pretrained()  # noqa: RUF009 (immutable)
    chosen: Chosen | None = None  # the checkpoint, if another job may delete it


def choose_start(job: Job, resume: bool, log: Log) -> Start:
    save_dir, before = Path(job.save_dir), Place(job.start_pass - 1)
    for folder in (save_dir / STOPPED_RUN, save_dir) if resume else ():
        if start := _newest_whole(folder, before, log):
            if job.init_model_path:
                log.info(
                    f"Resuming the run in {folder}, so init_model_path {job.init_model_path} is not read"
                )
            return start
    if resume and job.steps and (start := _newest_step_files(job, log)):
        return start
    if job.init_model_path:
        chosen, manifest = read_chosen(Path(job.init_model_path), lambda each: (each, open_model(each.path)))
        path, place = chosen.path, place_of(chosen.path.resolve())
        is_past = place is not None and place <= before and path.resolve().parent == save_dir.resolve()
        return Start(
            Position(before.pass_id),
            path,
            manifest,
            place=place if is_past else None,
            pretrained=job.pretrained,
            chosen=chosen,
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


def _newest_step_files(job: Job, log: Log) -> Start | None:
    """For a run that SINGA began."""
    files = step_files(Path(job.save_dir))
    if not (step := max(files.values(), default=0)):
        return None
    paths = tuple(dict.fromkeys(str(path.resolve()) for path, its_step in files.items() if its_step == step))
    log.warning(f"{paths[0]} holds weights alone, so the optimizers start afresh at step {step}")
    samples = step * job.batch_size
    position = Position(0, False, batches=step, samples=samples, step=step, total_samples=samples)
    return Start(position, pretrained=replace(job.pretrained, paths=paths))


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
    changes = []
    for name, old, new in _differences("", manifest.setup, setup):
        change = f"{name.removeprefix('job.')} was {old}, and is now {new}"
        if _FIXED.match(name) and not _FREE_IN_PARAMETER.match(name):
            raise CheckpointError(
                f"cannot resume from {checkpoint}: {change}; change it back, or start a new run from it with "
                "--init_model_path"
            )
        if _FIXED_IN_MID_PASS.match(name) and not manifest.position.end_of_pass:
            raise CheckpointError(
                f"cannot resume from {checkpoint} in mid-pass: {change}; change it back until the pass ends"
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
    return "absent" if value is None else type(value).__name__ if is_dataclass(value) else repr(value)
