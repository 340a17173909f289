"""A checkpoint's weights, mapped from disk. Nothing that it holds or names is imported or run."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.checkpoint import layout
from paddle_lite.checkpoint.choice import Chosen, read_chosen
from paddle_lite.checkpoint.compact import read_compact
from paddle_lite.checkpoint.files import Checksum, DamagedCheckpoint, mapped, verify
from paddle_lite.checkpoint.held import is_held
from paddle_lite.checkpoint.item_files import items_from, read_item_arrays
from paddle_lite.checkpoint.layout import keys_file
from paddle_lite.checkpoint.load import read_keys
from paddle_lite.checkpoint.manifest import read_manifest
from paddle_lite.checkpoint.parameter_file import HEADER_BYTES, open_parameter
from paddle_lite.data.items import Items
from paddle_lite.data.labels import label_text
from paddle_lite.errors import CheckpointError, ConfigError, suggest_or_list
from paddle_lite.job import Parameter
from paddle_lite.tables.bags import Bags, Lookup, pool
from paddle_lite.tables.key_index import KeyIndex, entries_of

log = logging.getLogger(__name__)

_SUSPECT_SHARE = 0.9  # of unseen keys
_FEWEST_TO_JUDGE = 20
# Rows, their weights and the count of unseen keys, by the index and by the identity of the keys and weights.
_Searched = dict[tuple[KeyIndex, int, int], tuple[Indices, Floats | None, int]]


class SavedModel:
    """A model opened for reading. `path` is a checkpoint, a compact model or a save_dir.

    All the weights and keys are checked and mapped at once, so the model outlives its folder.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not (isinstance(path, str | os.PathLike) or is_held(path)):
            raise ConfigError(f"the model must be the path of a checkpoint or a save_dir, not {path!r}")
        read_chosen(cast(Path, path) if is_held(path) else Path(path), self._open)

    def _open(self, chosen: Chosen) -> None:
        self.path, self.chosen = chosen.path, chosen
        if not (manifest := read_manifest(self.path)):
            raise _no_manifest(self.path)
        self.manifest, self.setup, self.job = manifest, manifest.setup, manifest.setup.job
        self._parameters = {parameter.name: parameter for parameter in self.job.parameters}
        self._values = {name: self._map_values(name) for name in self._parameters}
        self._keys = {name: self._map_keys(name) for name, each in self._parameters.items() if each.keyed}
        self._indexes: dict[Checksum, KeyIndex] = {}
        self._item_arrays = read_item_arrays(self.path, manifest)

    @cached_property
    def items(self) -> Items | None:
        """Those that a model with a `match` layer can recommend."""
        return items_from(self._item_arrays, self.path, self.manifest)

    def file_names(self) -> list[str]:
        """The checkpoint's files. A model may be shipped without its optimizer state."""
        return [name for name in (*self.manifest.files, layout.MANIFEST) if (self.path / name).is_file()]

    def parameter(self, name: str) -> Parameter:
        if name not in self._parameters:
            hint = suggest_or_list(name, self._parameters, "it has")
            raise ConfigError(f"{self.path} has no parameter {name!r}{hint}")
        return self._parameters[name]

    def row_count(self, name: str) -> int:
        return len(self.values(name))

    def values(self, name: str) -> Floats:
        """The parameter's weights, as [rows, width]."""
        return self._values[self.parameter(name).name]

    def keys(self, name: str) -> Indices:
        """The key of each row of a keyed table."""
        return self._keys[name]

    def index(self, name: str) -> KeyIndex:
        """Finds the keys of a keyed table, and counts its rows from 1. Tables with the same keys share it."""
        keys, contents = self.keys(name), self.manifest.files[keys_file(name)]
        if contents not in self._indexes:
            index = KeyIndex(name)
            if not index.add(entries_of(keys, np.arange(1, len(keys) + 1))):
                raise DamagedCheckpoint(self.path / keys_file(name), "it lists a key twice")
            self._indexes[contents] = index
        return self._indexes[contents]

    def has_every_key(self, name: str) -> bool:
        """False for a compact model's table that has lost keys which training saw."""
        return not (self.manifest.dropped_rows or {}).get(name)

    def _map_values(self, name: str) -> Floats:
        parameter = self.parameter(name)
        if self.manifest.dropped_rows is not None:
            return read_compact(self.path, self.manifest, parameter)
        if name not in self.manifest.files:
            raise DamagedCheckpoint(self.path / layout.MANIFEST, f"it lists no file for parameter {name!r}")
        stored = (self.manifest.files[name].size - HEADER_BYTES) // (4 * parameter.width)
        file, shape = self.path / name, (stored if parameter.keyed else parameter.rows, parameter.width)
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
        """The labels as the data writes them, in class order, or None if they are the classes' numbers."""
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


class FrozenStore:
    """A ReadableStore whose rows stay on disk. Only a keyed table's index takes memory."""

    def __init__(self, saved: SavedModel, names: Collection[str], threads: int) -> None:
        self._values = {name: saved.values(name) for name in names}
        self._indexes = {name: saved.index(name) for name in names if saved.parameter(name).keyed}
        self._knows_unseen = {name for name in self._indexes if saved.has_every_key(name)}
        self._threads = threads
        self._read = defaultdict[str, int](int)  # keys by table, since the last `warn_of_unseen_keys`
        self._unseen = defaultdict[str, int](int)
        self._warned: set[str] = set()

    def weights(self, training: bool) -> dict[str, Floats]:
        return self._values

    def prepare(self, lookups: Sequence[Lookup], samples: int) -> Sequence[Lookup]:
        return lookups

    def lookup(self, lookups: Sequence[Lookup], training: bool) -> list[Floats]:
        searched: _Searched = {}
        return [self._pool(name, bags, searched) for name, bags in lookups]

    def has_keys(self, name: str, keys: Indices) -> Array:
        present = np.ones(len(keys), bool)
        if name in self._knows_unseen:
            present[self._indexes[name].find(keys)[1]] = False
        return present

    def warn_of_unseen_keys(self) -> None:
        """Warns, at most once for each table, if nearly all the keys read since the last call were unseen."""
        reads, unseen = self._read, self._unseen
        self._read, self._unseen = defaultdict(int), defaultdict(int)
        for name, read in list(reads.items()):
            is_suspect = read >= _FEWEST_TO_JUDGE and unseen[name] >= _SUSPECT_SHARE * read
            if is_suspect and name in self._knows_unseen - self._warned:
                self._warned.add(name)
                log.warning(
                    f"{unseen[name] / read:.0%} of the {read:,} keys read from table {name!r} are unseen, "
                    "and score as zeros. The values are probably written differently than in training, as "
                    "when pandas turns 0104257 into 104257 (pass it dtype=str), or the columns are in "
                    "another order"
                )

    def _pool(self, name: str, bags: Bags, searched: _Searched) -> Floats:
        matrix = self._values[name]
        if name not in self._indexes:
            return pool(matrix, bags, self._threads)
        if (same := (self._indexes[name], id(bags.ids), id(bags.weights))) not in searched:
            searched[same] = _search(self._indexes[name], bags)
        rows, weights, unseen = searched[same]
        self._read[name] += len(rows)
        self._unseen[name] += unseen
        if not len(matrix):
            return np.zeros((len(bags), matrix.shape[1]), np.float32)
        return pool(matrix, Bags(rows, bags.offsets, weights), self._threads)


def _search(index: KeyIndex, bags: Bags) -> tuple[Indices, Floats | None, int]:
    """An unseen key reads the first row, with a weight of 0."""
    (rows, unseen), weights = index.find(bags.ids), bags.weights
    rows -= 1
    if len(unseen):
        weights = np.ones(len(rows), np.float32) if weights is None else weights.copy()
        rows[unseen] = weights[unseen] = 0
    return rows, weights, len(unseen)
