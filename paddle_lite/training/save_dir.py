"""The folder of one run: its lock, its checkpoints, and keeping other runs' out of it."""

import fcntl
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from paddle_lite.training.checkpoint.files import reporting, sync, write_file
from paddle_lite.training.checkpoint.layout import METRICS, Place, saved_places, unused_folder
from paddle_lite.training.checkpoint.lock import LOCK, check_still_ours, holding, try_lock
from paddle_lite.training.checkpoint.save import UNFINISHED_PREFIX, new_folder
from paddle_lite.training.log import Log
from paddle_lite.training.metrics import split_metrics
from paddle_lite.training.position import Position

# The lock file's text tells a job's death from its proper end.
_STARTED, _FINISHED = b"started\n", b"finished\n"


@contextmanager
def locked(save_dir: Path) -> Iterator[None]:
    """Makes the folder, proves that it can be written, and keeps other training jobs out."""
    with ExitStack() as stack:
        with reporting("write to save_dir", save_dir):
            save_dir.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(holding(save_dir))
            for leftover in save_dir.glob(f"{UNFINISHED_PREFIX}*"):  # first, as they may fill the disk
                shutil.rmtree(leftover)
            lock.truncate(0)
            lock.write(_STARTED)
            (probe := save_dir / UNFINISHED_PREFIX).mkdir()
            probe.rmdir()
        yield
        with suppress(OSError):  # the model is saved, and only --test_wait reads this
            lock.write(_FINISHED)


def run_status(save_dir: Path) -> Literal["absent", "running", "finished", "died"]:
    if not (save_dir / LOCK).exists():
        return "absent"
    with reporting("read", save_dir / LOCK), (save_dir / LOCK).open("rb", buffering=0) as lock:
        if not try_lock(lock.fileno(), fcntl.LOCK_SH):
            return "running"
        text = lock.readall()
    return "finished" if text.endswith(_FINISHED) else "died" if text else "absent"


def place_for(save_dir: Path, position: Position) -> Place:
    if position.end_of_pass:
        return Place(position.pass_id)
    parts = [
        part for pass_id, part in saved_places(save_dir) if pass_id == position.pass_id and part < math.inf
    ]
    return Place(position.pass_id, max(parts, default=0) + 1)


def move_other_runs_aside(save_dir: Path, past: tuple[Place, Position] | None, log: Log) -> None:
    """Keeps the checkpoint that this run continues, if it lies here, and those before it."""
    with reporting("move older checkpoints aside in", save_dir):
        check_still_ours(save_dir)
        others = [place for place in saved_places(save_dir) if past is None or place > past[0]]
        past_bytes, other_metrics = split_metrics(save_dir, past[1] if past else None)
        if not others and not other_metrics:
            return
        aside = unused_folder(save_dir, "replaced")
        with new_folder(aside) as beside:
            write_file(beside / METRICS, [other_metrics])
        for place in reversed(others):  # newest first, so that a crash leaves no gap in what stays
            (save_dir / place.name).rename(aside / place.name)
        sync(aside)
        sync(save_dir)
        if other_metrics:
            os.truncate(save_dir / METRICS, past_bytes)
            sync(save_dir / METRICS)
    moved = f"{len(others)} checkpoint(s) and their metrics" if others else "metrics"
    log.warning(f"Moved {moved} that are not this run's past to {aside}")
