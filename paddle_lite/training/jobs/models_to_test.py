"""Which checkpoints --job=test evaluates."""

import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from paddle_lite.checkpoint.choice import choose
from paddle_lite.checkpoint.files import reporting
from paddle_lite.checkpoint.held import path_of
from paddle_lite.checkpoint.layout import DONE, Place, place_of, saved_places
from paddle_lite.checkpoint.lock import run_status
from paddle_lite.errors import CheckpointError, ConfigError, TrainingError
from paddle_lite.job import Job
from paddle_lite.log import Log
from paddle_lite.training.flags import TrainFlags

_POLL_SECONDS = 0.2


def models_to_test(job: Job, flags: TrainFlags, log: Log) -> Iterator[tuple[int | None, Path]]:
    """Each checkpoint or save_dir, with the pass number to report it under, or None for its own."""
    save_dir = Path(job.save_dir)
    by_pass = flags.test_pass >= 0 or flags.test_wait
    if flags.test_wait and (flags.model_list or flags.init_model_path):
        raise ConfigError("--test_wait follows a run's passes; leave out --model_list and --init_model_path")
    if flags.model_list:
        yield from enumerate(listed_models(Path(flags.model_list)))
    elif job.init_model_path and (flags.init_model_path or not by_pass):
        yield 0, path_of(job.init_model_path)
    elif by_pass:
        yield from _saved_passes(save_dir, flags, log)
    elif place_of(choose(save_dir).path):
        yield None, save_dir
    else:
        raise CheckpointError(f"there is no checkpoint in {save_dir}; pass --save_dir or --init_model_path")


def listed_models(model_list: Path) -> list[Path]:
    """The paths in the file of --model_list."""
    with reporting("read --model_list", model_list):
        lines = model_list.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    if not (paths := [Path(line.strip()) for line in lines if line.strip()]):
        raise ConfigError(f"--model_list {model_list} names no checkpoint")
    return paths


def _saved_passes(save_dir: Path, flags: TrainFlags, log: Log) -> Iterator[tuple[int, Path]]:
    first = wanted = max(flags.test_pass, 0)
    end = flags.num_passes or sys.maxsize
    if first >= end:
        raise ConfigError(f"--test_pass={first} must be below --num_passes={end}, the pass to stop before")
    deadline, announced = time.monotonic() + flags.start_timeout, None
    while wanted < end:
        status, has_moved_in = run_status(save_dir)  # before looking, so that a run's last save is not missed
        saved = [
            place.pass_id
            for place in (saved_places(save_dir) if has_moved_in or not flags.test_wait else [])
            if place >= Place(wanted) and place.part == math.inf and (save_dir / place.name / DONE).exists()
        ]
        last = saved[-1] if saved and status == "finished" else None  # saved whatever the period
        due = [pass_id for pass_id in saved if pass_id % flags.saving_period == 0 or pass_id == last]
        expected = wanted + -wanted % flags.saving_period
        if due and due[0] > expected and expected < end:
            if not flags.test_wait:
                raise _missing(save_dir, expected)
            log.warning(f"Pass {expected} was not kept; going on with pass {due[0]}")
        if due and due[0] < end:
            yield due[0], save_dir / Place(due[0]).name
            wanted = due[0] + 1
        elif due or (flags.test_wait and status == "finished") or not flags.test_wait:
            if wanted == first or (not flags.test_wait and flags.num_passes and expected < end):
                raise _missing(save_dir, expected)
            return
        elif status == "died":
            raise TrainingError(f"the training run in {save_dir} stopped before it saved pass {expected}")
        elif status == "absent" and time.monotonic() > deadline:
            raise TrainingError(
                f"no training run began in {save_dir} within --start_timeout={flags.start_timeout}"
            )
        else:
            if announced != expected:
                log.info(f"Waiting for parameters of pass {expected}")
                announced = expected
            time.sleep(_POLL_SECONDS)


def _missing(save_dir: Path, pass_id: int) -> CheckpointError:
    return CheckpointError(
        f"there is no checkpoint at {save_dir / Place(pass_id).name}; check --test_pass, --num_passes and "
        "--saving_period, or pass --test_wait=1 while the run is training"
    )
