"""A checkpoint's weights, mapped from disk. Nothing that it holds or names is imported or run."""

import os
from pathlib import Path

import numpy as np

from paddle_lite.arrays import Floats, Indices
from paddle_lite.checkpoint import layout
from paddle_lite.checkpoint.choice import Chosen, read_chosen
from paddle_lite.checkpoint.files import DamagedCheckpoint, verify
from paddle_lite.checkpoint.load import read_keys
from paddle_lite.checkpoint.manifest import read_manifest
from paddle_lite.checkpoint.mapping import mapped
from paddle_lite.checkpoint.parameter_file import HEADER_BYTES, open_parameter
from paddle_lite.data.labels import label_text
from paddle_lite.errors import CheckpointError, ConfigError, suggest_or_list
from paddle_lite.job import Parameter


class SavedModel:
    """`path` is a checkpoint, or a save_dir, which stands for its best or newest one.

    All the weights and keys are checked and mapped at once, so the model outlives its folder.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ConfigError(f"the model must be the path of a checkpoint or a save_dir, not {path!r}")
        read_chosen(Path(path), self._open)

    def _open(self, chosen: Chosen) -> None:
        self.path = chosen.path
        if not (manifest := read_manifest(self.path)):
            raise _no_manifest(self.path)
        self.manifest, self.setup, self.job = manifest, manifest.setup, manifest.setup.job
        self._parameters = {parameter.name: parameter for parameter in self.job.parameters}
        self._values = {name: self._map_values(name) for name in self._parameters}
        self._keys = {name: self._map_keys(name) for name, each in self._parameters.items() if each.keyed}

    def parameter(self, name: str) -> Parameter:
        if name not in self._parameters:
            hint = suggest_or_list(name, self._parameters, "it has")
            raise ConfigError(f"{self.path} has no parameter {name!r}{hint}")
        return self._parameters[name]

    def row_count(self, name: str) -> int:
        parameter = self.parameter(name)
        if name not in self.manifest.files:
            raise DamagedCheckpoint(self.path / layout.MANIFEST, f"it lists no file for parameter {name!r}")
        stored = (self.manifest.files[name].size - HEADER_BYTES) // (4 * parameter.width)
        return stored if parameter.keyed else parameter.rows

    def values(self, name: str) -> Floats:
        """[rows, width]"""
        return self._values[self.parameter(name).name]

    def keys(self, name: str) -> Indices:
        """The key of each row of a keyed table."""
        return self._keys[name]

    def _map_values(self, name: str) -> Floats:
        file, shape = self.path / name, (self.row_count(name), self.parameter(name).width)
        verify(file, self.manifest.files[name])
        if open_parameter(file, *shape) != np.float32:
            raise DamagedCheckpoint(file, "its values are not float32")
        return mapped(file, HEADER_BYTES).view(np.float32).reshape(shape)

    def _map_keys(self, name: str) -> Indices:
        keys = read_keys(self.path, self.manifest, name)
        if len(keys) != self.row_count(name):
            raise DamagedCheckpoint(self.path / layout.keys_file(name), "it does not hold a key for each row")
        return keys

    @property
    def class_labels(self) -> list[str] | None:
        """As the data writes them, in class order. None where the classes' numbers are their labels."""
        return list(map(label_text, self.setup.classes)) if self.setup.classes else None


def _no_manifest(path: Path) -> CheckpointError:
    if (path / layout.STATE).is_dir():
        return DamagedCheckpoint(path / layout.MANIFEST, "it is missing")
    if (path / layout.DONE).is_file():
        return CheckpointError(
            f"{path} holds weights but no {layout.MANIFEST} to describe the model; score it with "
            "`paddle-lite train --job=test --config=... --init_model_path=... --predict_output_dir=...`"
        )
    return CheckpointError(f"there is no checkpoint at {path}; name a save_dir, or a pass-NNNNN folder in it")
