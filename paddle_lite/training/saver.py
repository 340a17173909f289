"""Saves a run's checkpoints, and deletes those that --save_only_one no longer keeps."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from paddle_lite.checkpoint.layout import Place
from paddle_lite.checkpoint.lock import JobThread
from paddle_lite.checkpoint.manifest import Setup
from paddle_lite.checkpoint.position import Position
from paddle_lite.checkpoint.save import finish_superseding, hold_checkpoint, save_checkpoint, superseding
from paddle_lite.data.shuffling.cache import with_room_from_caches
from paddle_lite.events import announce
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.records import mutable_record
from paddle_lite.tables.devices import on_host
from paddle_lite.training.run_folder import RunFolder
from paddle_lite.training.step import TrainingStep
from paddle_lite.training.team import Runtime


@mutable_record
class Saver:
    """Every trainer has one, and calls it at the same points. Only trainer 0's has a folder, and writes."""

    runtime: Runtime
    step: TrainingStep
    setup: Setup
    config_copies: Mapping[str, bytes]
    folder: RunFolder | None
    newest: Path | None  # this run's newest checkpoint
    best: Path | None  # and its best, as of the last save
    spared: str | None  # the model that the run started from, which is never deleted
    _syncing: JobThread | None = None

    def save(
        self, own: Position, running: Sequence[Evaluation], best: Path | None, moves_in: bool, may_lag: bool
    ) -> None:
        """Without `moves_in`, the checkpoint is only for --resume, and displaces no other run's model.

        With `may_lag`, training goes on while the disk takes the files. The checkpoint is there after `wait`.
        """
        self.wait()
        flags, _, log, team = self.runtime
        save_dir, position, name = Path(self.step.job.save_dir), team.joint_position(own), ""
        running = [] if position.end_of_pass else [team.merged(each) for each in running]
        if folder := self.folder:
            place = folder.place_for(position)
            destination = folder.destination(moves_in) / place.name
            announce("saving", str(destination))
            log.info(f"Saving parameters to {destination}")
            path, contents = folder.path / place.name, self._contents(position, running)
            older = filter(None, {self.newest, self.best} - {best}) if flags.save_only_one else ()
            is_on_host = self.step.store.is_local and not flags.use_gpu
            lags = may_lag and flags.local and path == destination
            with ExitStack() as stack:
                stack.enter_context(superseding(path, older, self.spared))
                write = partial(save_checkpoint, path, *contents, with_thread=is_on_host)
                with_room_from_caches(partial(write, later=stack if lags else None))
                complete = partial(self._complete, stack.pop_all(), folder, place, moves_in)
            if lags:
                self._syncing = JobThread(complete)
            else:
                complete()
            name = str(destination.relative_to(save_dir))
        self.newest, self.best = save_dir / team.broadcast(name), best

    def _complete(self, written: ExitStack, folder: RunFolder, place: Place, moves_in: bool) -> None:
        written.close()
        folder.settle(moves_in)
        finish_superseding(folder.path, place, self.spared)

    def wait(self) -> None:
        """Returns once the last save is in place, or raises its error."""
        if self._syncing:
            self._syncing.wait()
            self._syncing = None

    def check(self) -> None:
        """Raises the error of a save that has failed since it was left to lag."""
        if self._syncing and not self._syncing.is_alive():
            self.wait()

    def finish(self) -> None:
        """Moves in a run that was stopped in its last test, and so had nothing left to save."""
        if self.newest:
            if self.folder:
                self.folder.settle(moves_in=True)
            self.newest = Path(self.step.job.save_dir) / self.newest.name

    def kept(self, best: Path | None = None) -> Path | None:
        """The checkpoint to hand to the caller, right after a save. `best` is the one that is marked."""
        return best or self.newest

    def _contents(self, position: Position, running: Sequence[Evaluation]) -> tuple[Any, ...]:
        states = [evaluation.state() for evaluation in running]
        recurrent = {layer: on_host(state) for layer, state in self.step.recurrent_state.items()}
        return self.step.store, self.setup, position, states, self.config_copies, recurrent


class MemorySaver(Saver):
    """For a run with no save_dir. It copies only the best pass, or else the state in which the run ends."""

    _position: Position | None = None  # of the last save

    def save(
        self, own: Position, running: Sequence[Evaluation], best: Path | None, moves_in: bool, may_lag: bool
    ) -> None:
        self._position = own
        if best and own.end_of_pass and own.best_pass == own.pass_id:
            self.best = None  # Its memory is free before the next copy is made.
            self.best = self._held(own, may_wait=False)

    def kept(self, best: Path | None = None) -> Path | None:
        if self.best or not self._position:
            return self.best
        return self._held(self._position, may_wait=not self.runtime.flags.use_gpu)  # A GPU must be freed.

    def _held(self, position: Position, may_wait: bool) -> Path:
        return hold_checkpoint(Place(position.pass_id).name, *self._contents(position, ()), may_wait=may_wait)
