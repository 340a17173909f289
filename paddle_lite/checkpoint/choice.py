"""Which checkpoint a path stands for. Readers take no lock, so a run may delete or move it at any time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from paddle_lite.checkpoint.held import is_held
from paddle_lite.checkpoint.layout import INCOMING_RUN, MANIFEST, Place, is_checkpoint, saved_places
from paddle_lite.checkpoint.manifest import read_manifest
from paddle_lite.errors import CheckpointError

Value = TypeVar("Value")
_ATTEMPTS = 100
_CHECKSUM_BYTES = 32


class Vanished(CheckpointError):
    """The checkpoint was deleted or replaced during a read, which is not damage."""


class Chosen(NamedTuple):
    """A checkpoint that a reader has picked, with enough of it to notice if it is replaced."""

    path: Path
    identity: bytes | None  # the manifest's end, which holds its checksum; None if there is no folder

    @classmethod
    def at(cls, path: Path) -> "Chosen":
        if is_held(path):  # Nothing can replace it.
            return cls(path, b"")
        if (path / MANIFEST).is_file():
            with suppress(OSError), (path / MANIFEST).open("rb") as file:
                file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
                return cls(path, file.read())
        return cls(path, b"" if path.is_dir() else None)

    @contextmanager
    def staying(self) -> Iterator[None]:
        """Raises Vanished, in place of any complaint about its files, if it left while the block read it."""
        try:
            yield
        except (CheckpointError, OSError):
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        if Chosen.at(self.path) != self:
            raise Vanished(f"{self.path} was deleted or replaced while it was being read; try again")


def read_chosen(path: Path, read: Callable[[Chosen], Value]) -> Value:
    """Reads a checkpoint, or the one that a save_dir stands for: the best if one is marked, or the newest."""

    def attempt() -> Value:
        chosen = _choose(path)
        with chosen.staying():
            return read(chosen)

    for _ in range(_ATTEMPTS):
        with suppress(Vanished):
            return attempt()
    return attempt()


def choose(path: Path) -> Chosen:
    """Picks the checkpoint that a path stands for, as `read_chosen` does, and reads nothing more."""
    return read_chosen(path, lambda chosen: chosen)


def _choose(path: Path) -> Chosen:
    if is_checkpoint(path):
        return Chosen.at(path)
    listed = _listing(path)
    newest = Chosen.at(listed[-1] if listed else path)
    with newest.staying():
        manifest = read_manifest(newest.path) if listed else None
    chosen = newest
    if manifest and manifest.position.best_metric:
        name = Place(manifest.position.best_pass).name
        chosen = next((Chosen.at(each) for each in reversed(listed) if each.name == name), newest)
    if _listing(path) != listed:
        raise Vanished(f"the checkpoints in {path} change faster than they can be read; name one of them")
    return chosen


def _listing(save_dir: Path) -> list[Path]:
    """From oldest to newest. A run that is moving in is newer than those that it moves aside."""
    folders = save_dir, save_dir / INCOMING_RUN
    return [folder / place.name for folder in folders for place in saved_places(folder)]
