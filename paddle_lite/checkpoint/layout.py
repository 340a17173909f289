"""The names in a save_dir, and of the files in a checkpoint."""

import itertools
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_lite.errors import ConfigError
from paddle_lite.job import Parameter
from paddle_lite.job.checks import RESERVED_NAMES

METRICS = "metrics.jsonl"  # beside the checkpoints
STEP_FILES = "checkpoint"  # the folder of SINGA's files, also beside them
# Where a run writes while save_dir holds another: until its first save, once it is stopped, as it moves in.
UNSAVED_RUN, STOPPED_RUN, INCOMING_RUN = ".unfinished-run", "stopped-run", "incoming-run"
DONE, CONFIG_POINTER, STATE, KEYS, MANIFEST = RESERVED_NAMES
_NAME = re.compile(r"pass-([0-9]{5,})(?:-([0-9]{3,}))?")


class Place(NamedTuple):
    """A checkpoint's place in its run. These sort from oldest to newest."""

    pass_id: int
    part: float = math.inf  # mid-pass saves count from 1

    @property
    def name(self) -> str:
        return f"pass-{self.pass_id:05}" + ("" if self.part == math.inf else f"-{self.part:03}")


def place_of(checkpoint: Path) -> Place | None:
    match = _NAME.fullmatch(checkpoint.name)
    place = Place(int(match[1]), int(match[2]) if match[2] else math.inf) if match else None
    return place if place and place.name == checkpoint.name else None


def is_checkpoint(folder: Path) -> bool:
    return (folder / DONE).is_file() and ((folder / MANIFEST).is_file() or bool(place_of(folder.resolve())))


def saved_places(save_dir: Path) -> list[Place]:
    return sorted(filter(None, map(place_of, save_dir.glob("pass-*"))))


def unused_folder(save_dir: Path, prefix: str) -> Path:
    """The first of prefix-001, prefix-002... that does not exist."""
    paths = (save_dir / f"{prefix}-{number:03}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def keys_file(parameter: str) -> str:
    return f"{KEYS}/{parameter}.npy"


def state_file(parameter: str, section: str) -> str:
    return f"{STATE}/{parameter}.{section}.npy"


def rates_file(parameter: str) -> str:
    return f"{STATE}/{parameter}.rates.npy"


def evaluation_file(evaluation: int, array: int) -> str:
    return f"{STATE}/evaluation-{evaluation}-{array}.npy"


def config_copies(files: Sequence[Path], parameters: Sequence[Parameter]) -> dict[str, bytes]:
    """The config and what it imports from its own folder, by name in the checkpoint, as they are now."""
    folder = Path(os.path.abspath(files[0])).parent
    taken = {*RESERVED_NAMES, *(parameter.name for parameter in parameters)}
    copies = {}
    for file in (Path(os.path.abspath(file)) for file in files):
        if file.is_relative_to(folder):
            name = file.relative_to(folder)
            if name.parts[0] in taken:
                raise ConfigError(f"a checkpoint needs the name {name.parts[0]!r} for itself; rename {file}")
            copies[name.as_posix()] = file.read_bytes()
    return copies | {CONFIG_POINTER: os.fsencode(files[0].name)}
