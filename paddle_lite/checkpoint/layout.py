"""The names in a save_dir, and of the files in a checkpoint."""

import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.job.checks import RESERVED_NAMES
from paddle_lite.job.entries import unmasked

METRICS = "metrics.jsonl"  # beside the checkpoints
STEP_FILES = "checkpoint"  # the folder of SINGA's files, also beside them
# Where a run lies while save_dir holds another: once it is stopped, and as it moves in.
STOPPED_RUN, INCOMING_RUN = "stopped-run", "incoming-run"
UNFINISHED_PREFIX = ".unfinished-"  # of a folder that is being written or deleted
DONE, CONFIG_POINTER, STATE, KEYS, MANIFEST = RESERVED_NAMES
RECURRENT_STEM = f"{STATE}/recurrent"  # STEM-0.npy is the carried state of the first layer, and so on
RECURRENT_LAYERS = f"{RECURRENT_STEM}-layers.npy"  # names those layers
_NAME = re.compile(r"pass-([0-9]{5,})(?:-([0-9]{3,}))?")


class Place(NamedTuple):
    """A checkpoint's place in its run. These sort from oldest to newest."""

    pass_id: int
    part: float = math.inf  # mid-pass saves count from 1

    @property
    def name(self) -> str:
        return f"pass-{self.pass_id:05}" + ("" if self.part == math.inf else f"-{self.part:03}")


def place_of(checkpoint: Path) -> Place | None:
    """Parses a folder's name. It gives None unless the name is spelt exactly as we would write it."""
    match = _NAME.fullmatch(checkpoint.name)
    place = Place(int(match[1]), int(match[2]) if match[2] else math.inf) if match else None
    return place if place and place.name == checkpoint.name else None


def is_checkpoint(folder: Path) -> bool:
    """Tells a finished checkpoint, ours or v1's, from a save_dir or any other folder."""
    return (folder / DONE).is_file() and ((folder / MANIFEST).is_file() or bool(place_of(folder.resolve())))


def saved_places(save_dir: Path) -> list[Place]:
    """Lists the checkpoints by their names alone, oldest first."""
    return sorted(filter(None, map(place_of, save_dir.glob("pass-*"))))


def keys_file(parameter: str) -> str:
    """The file that holds the key of each row of a keyed table, relative to the checkpoint."""
    return f"{KEYS}/{parameter}.npy"


def state_file(parameter: str, section: str) -> str:
    """The file that holds one of a parameter's `state_sections`, relative to the checkpoint."""
    return f"{STATE}/{parameter}.{section}.npy"


def rates_file(parameter: str) -> str:
    """The file of past learning rates that idle rows catch up with, relative to the checkpoint."""
    return f"{STATE}/{parameter}.rates.npy"


def evaluation_stem(number: int) -> str:
    """A running evaluation's arrays are the files STEM-0.npy, STEM-1.npy and so on."""
    return f"{STATE}/evaluation-{number}"


def own_config_advice(checkpoint: Path | None) -> str:
    """For a refusal: names the checkpoint's copy of its config, since a shipped one may have changed."""
    with suppress(OSError):
        if (
            checkpoint
            and (copy := checkpoint / os.fsdecode((checkpoint / CONFIG_POINTER).read_bytes())).is_file()
        ):
            return f". If the config itself has changed, the model holds a copy: --config={copy}"
    return ""


def config_copies(files: Sequence[Path], job: Job) -> dict[str, bytes]:
    """The config and what it imports from its own folder, by name in the checkpoint, as they are now.

    The credentials of the job's URLs are masked in them.
    """
    if not files:  # The config is a function.
        return {}
    folder = Path(os.path.abspath(files[0])).parent
    taken = {*RESERVED_NAMES, *(parameter.name for parameter in job.parameters)}
    entries = [entry for source in (job.train_data, job.test_data) if source for entry in source.files]
    copies = {}
    for file in (Path(os.path.abspath(file)) for file in files):
        if file.is_relative_to(folder):
            name = file.relative_to(folder)
            if name.parts[0] in taken:
                raise ConfigError(f"a checkpoint needs the name {name.parts[0]!r} for itself; rename {file}")
            text = file.read_bytes()
            for entry in entries:
                text = text.replace(os.fsencode(unmasked(entry)), os.fsencode(entry))
            copies[name.as_posix()] = text
    return copies | {CONFIG_POINTER: os.fsencode(files[0].name)}
