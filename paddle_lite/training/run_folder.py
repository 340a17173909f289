"""Where a run writes, so that runs are never mixed and a failed one leaves the served model alone.

While save_dir holds checkpoints that are not its past, a run writes to a folder inside it. With its first
save that folder is renamed, in one step: to STOPPED_RUN if the save only serves a later --resume, and
otherwise to INCOMING_RUN, which readers prefer from then on. The others' files are then moved aside and the
run's own moved in. If the job dies meanwhile, the next one completes the move.
"""

import json
import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from paddle_lite.checkpoint.files import RESUME_LATER, reporting, sync, write_file
from paddle_lite.checkpoint.layout import INCOMING_RUN, METRICS, STEP_FILES, STOPPED_RUN, Place, saved_places
from paddle_lite.checkpoint.lock import check_still_ours
from paddle_lite.checkpoint.position import Position
from paddle_lite.checkpoint.save import new_folder
from paddle_lite.errors import CheckpointError
from paddle_lite.events import announce
from paddle_lite.log import Log
from paddle_lite.training.metrics import past_metrics

_UNSAVED_RUN = ".unfinished-run"  # where a run writes until its first save
_OTHERS = "others.json"
_MOVING = "move older checkpoints aside in"


class _Others(NamedTuple):
    """What a folder holds that is not this run's past."""

    names: list[str]  # checkpoints, newest first so that a crash leaves no gap in what stays; and step files
    metrics_start: int  # in bytes


class RunFolder:
    """The folder that trainer 0 writes to, while it holds the lock on save_dir."""

    def __init__(self, save_dir: Path, moved_in: Callable[[], object], is_local: bool, log: Log):
        self.save_dir = self.path = save_dir  # `path` is where to write now
        self._moved_in, self._is_local, self._log = moved_in, is_local, log
        self._past: list[Place] = []
        with reporting(_MOVING, save_dir):
            self._complete_move()

    @contextmanager
    def beginning(
        self, checkpoint: Path | None, place: Place | None, position: Position, step_files: Sequence[Path]
    ) -> Iterator[None]:
        """Spans the training. `place` is the checkpoint's, if it is this run's past.

        `step_files` are those of other runs.
        """
        save_dir, stopped = self.save_dir, self.save_dir / STOPPED_RUN
        home = stopped if place and checkpoint and checkpoint.parent == stopped else save_dir
        try:
            with reporting(_MOVING, save_dir):
                check_still_ours()
                self._past = [each for each in saved_places(save_dir) if place and each <= place]
                names = [each.name for each in reversed(saved_places(home)) if not place or each > place]
                metrics = past_metrics(home, position if place else None)
                if home == save_dir:
                    names += [f"{STEP_FILES}/{path.name}" for path in step_files]
                others = _Others(names, len(metrics))
                if home == save_dir and (names or stopped.exists()):
                    self.path = save_dir / _UNSAVED_RUN
                    self.path.mkdir()
                    write_file(self.path / METRICS, [metrics])
                    write_file(self.path / _OTHERS, [json.dumps(others).encode()])
                else:
                    self.path = home
                    self._move_aside(home, others)
                    if home == save_dir:
                        self._moved_in()
                    self._say_resumable()
            yield
        finally:
            with suppress(CheckpointError, OSError):
                check_still_ours()
                shutil.rmtree(save_dir / _UNSAVED_RUN, ignore_errors=True)

    def place_for(self, position: Position) -> Place:
        if position.end_of_pass:
            return Place(position.pass_id)
        own = self._past + saved_places(self.path)
        parts = [part for pass_id, part in own if pass_id == position.pass_id and part < math.inf]
        return Place(position.pass_id, max(parts, default=0) + 1)

    def destination(self, moves_in: bool) -> Path:
        """Where `settle` will leave the checkpoints."""
        return self.save_dir if moves_in or self.path == self.save_dir else self.save_dir / STOPPED_RUN

    def settle(self, moves_in: bool) -> None:
        """Puts a new save in place. Without `moves_in`, another run's model goes on being served."""
        if self.path == self.destination(moves_in) or not saved_places(self.path):
            return
        save_dir, stopped = self.save_dir, self.save_dir / STOPPED_RUN
        with reporting(_MOVING, save_dir, RESUME_LATER):
            check_still_ours()
            if self.path != stopped and stopped.exists():
                aside = stopped.rename(_folder_for_replaced(save_dir))
                self._log.warning(f"Moved {stopped}, which is not this run's past, to {aside}")
            self.path = self.path.rename(save_dir / INCOMING_RUN if moves_in else stopped)
            sync(save_dir)
            self._say_resumable()
            if moves_in:
                self._complete_move()
                self.path = save_dir
                self._moved_in()

    def _say_resumable(self) -> None:
        if not self._is_local:
            announce("resumable")
            self._log.info("A restart would resume this run")

    def _complete_move(self) -> None:
        """Every step can be taken again after a crash."""
        save_dir, incoming = self.save_dir, self.save_dir / INCOMING_RUN
        if not incoming.is_dir():
            return
        if (incoming / _OTHERS).exists():
            self._move_aside(save_dir, _read_others(incoming / _OTHERS))
            (incoming / _OTHERS).unlink()
            sync(incoming)
        if (incoming / STEP_FILES).is_dir():
            (save_dir / STEP_FILES).mkdir(exist_ok=True)
            for path in sorted((incoming / STEP_FILES).iterdir()):
                path.rename(save_dir / STEP_FILES / path.name)
            (incoming / STEP_FILES).rmdir()
        checkpoints = [incoming / place.name for place in saved_places(incoming)]
        for path in [*sorted(set(incoming.iterdir()) - set(checkpoints)), *checkpoints]:
            path.rename(save_dir / path.name)
        incoming.rmdir()
        sync(save_dir)

    def _move_aside(self, folder: Path, others: _Others) -> None:
        paths = [folder / name for name in others.names if os.path.lexists(folder / name)]
        metrics = (
            (folder / METRICS).read_bytes()[others.metrics_start :] if (folder / METRICS).exists() else b""
        )
        if not paths and not metrics:
            return
        aside = _folder_for_replaced(self.save_dir)
        with new_folder(aside) as beside:
            write_file(beside / METRICS, [metrics])
        for path in paths:
            (moved := aside / path.relative_to(folder)).parent.mkdir(exist_ok=True)
            path.rename(moved)
        sync(aside)
        sync(folder)
        if metrics:
            os.truncate(folder / METRICS, others.metrics_start)
            sync(folder / METRICS)
        what = "checkpoints and metrics" if paths else "metrics"
        self._log.warning(f"Moved the {what} that are not this run's past to {aside}")


def _folder_for_replaced(save_dir: Path) -> Path:
    """A later run has a higher number, even if earlier folders have been deleted."""
    numbers = (path.name.removeprefix("replaced-") for path in save_dir.glob("replaced-*"))
    return save_dir / f"replaced-{max(map(int, filter(str.isdecimal, numbers)), default=0) + 1:03}"


def _read_others(path: Path) -> _Others:
    try:
        others = _Others(*json.loads(path.read_bytes()))
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in others.names):
            raise ValueError("a name lies outside the save_dir")
        return others._replace(metrics_start=int(others.metrics_start))
    except (ValueError, TypeError) as error:
        raise CheckpointError(f"cannot read {path} ({error}); move {path.parent} elsewhere") from error
