"""Reads a checkpoint into a store: its weights alone, or all that resuming needs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.checkpoint import layout
from paddle_lite.checkpoint.files import (
    DamagedCheckpoint,
    mapped,
    open_npy,
    read_npy,
    read_values,
    row_ranges,
    verify,
)
from paddle_lite.checkpoint.lock import LOCK
from paddle_lite.checkpoint.manifest import Manifest, read_manifest
from paddle_lite.checkpoint.parameter_file import load_parameter
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Init, Parameter
from paddle_lite.log import Log
from paddle_lite.tables.store import CheckpointStore, StoredParameter, state_sections


class OptimizerHistory(NamedTuple):
    """What a parameter's optimizer keeps apart from its rows."""

    scalars: dict[str, Any]  # JSON values
    step_rates: Array


def open_model(path: Path) -> Manifest | None:
    """Checks what can be checked at once of a checkpoint whose weights are wanted."""
    if not path.is_dir():
        raise CheckpointError(f"there is no checkpoint at {path}")
    if (path / LOCK).exists() and not layout.is_checkpoint(path):
        raise CheckpointError(f"there is no checkpoint in {path}")
    manifest = read_manifest(path)
    # Under another name, it is a copy whose manifest was left out so that its files could be replaced.
    if manifest is None and layout.place_of(path.resolve()) and (path / layout.STATE).is_dir():
        raise DamagedCheckpoint(path / layout.MANIFEST, "it is missing")
    if manifest and manifest.dropped_rows is not None:
        raise CheckpointError(
            f"{path} is a compact model, which only scores; name the checkpoint it came from"
        )
    return manifest


def open_whole(path: Path) -> Manifest | None:
    """Checks every file of a checkpoint to be resumed. None if v1 wrote it."""
    manifest = open_model(path)
    if manifest is None:
        for name in (layout.DONE, layout.MANIFEST) if (path / layout.STATE).is_dir() else (layout.DONE,):
            if not (path / name).is_file():
                raise DamagedCheckpoint(path / name, "it is missing")
        return None
    require_state(path)
    for name, checksum in manifest.files.items():
        verify(path / name, checksum)
    return manifest


def require_state(path: Path) -> None:
    """Refuses a model that was shipped without its optimizer state, which is not damage."""
    if not (path / layout.STATE).is_dir():
        raise CheckpointError(
            f"{path} has no {layout.STATE}/ folder, so its optimizers cannot go on; restore that, or take "
            "the weights alone with --init_model_path and --reset_optimizer"
        )


def left_blank(parameters: Sequence[Parameter]) -> list[Parameter]:
    """Drops the initial values, so that a store that a load will overwrite spends no time drawing them."""
    return [parameter if parameter.keyed else replace(parameter, init=Init()) for parameter in parameters]


def read_keys(path: Path, manifest: Manifest | None, parameter: str) -> Indices:
    """The key of each row in a keyed table's parameter file."""
    name = layout.keys_file(parameter)
    if manifest and name in manifest.files:
        verify(path / name, manifest.files[name])
    with open_npy(path / name) as (file, dtype, shape):
        if len(shape) != 1 or dtype not in (np.int64, np.uint64):
            raise DamagedCheckpoint(path / name, "it is not a list of 64-bit keys")
        return mapped(path / name, file.tell()).view(np.int64)


def saved_shapes(manifest: Manifest | None) -> dict[str, tuple[int, int]]:
    """Each parameter's rows and width. Without a manifest, none is known."""
    return {each.name: (each.rows, each.width) for each in manifest.setup.job.parameters} if manifest else {}


def check_shapes(path: Path, manifest: Manifest | None, parameters: Sequence[Parameter]) -> None:
    """Refuses a parameter that has a file in the checkpoint, but was saved in another shape."""
    shapes = saved_shapes(manifest)
    for parameter in parameters:
        shape = parameter.rows, parameter.width
        if (saved := shapes.get(parameter.name, shape)) != shape and (path / parameter.name).is_file():
            raise CheckpointError(
                f"{path / parameter.name} is {saved[0]} x {saved[1]}, but the config makes that parameter "
                f"{shape[0]} x {shape[1]}; use the config and --config_args that the model was trained with"
                + layout.own_config_advice(path)
            )


def load_weights(
    path: Path,
    manifest: Manifest | None,
    store: CheckpointStore,
    parameters: Sequence[Parameter],
    missing: str,
    log: Log,
) -> None:
    """Loads weights and keys alone.

    `missing` is --load_missing_parameter_strategy. The store holds initial values, which `rand` keeps.
    """
    check_shapes(path, manifest, parameters)
    for parameter in parameters:
        file = path / parameter.name
        if file.is_file():
            if manifest and parameter.name in manifest.files:
                verify(file, manifest.files[parameter.name])
            keys = read_keys(path, manifest, parameter.name) if parameter.keyed else None
            load_parameter(file, store, parameter, keys)
        elif missing == "fail":
            raise CheckpointError(
                f"{file} is missing; to go on without it, pass --load_missing_parameter_strategy=rand or zero"
            )
        elif missing == "zero":
            log.warning(f"{file} is missing, so it takes zeros")
            stored = store.parameter(parameter.name)
            for start, stop in row_ranges(parameter.rows, 4 * parameter.width):
                stored.write(start, np.zeros((stop - start, parameter.width), np.float32))
        else:
            log.warning(f"{file} is missing, so it takes initial values")


def load_state(
    path: Path, manifest: Manifest, store: CheckpointStore, parameters: Sequence[Parameter]
) -> None:
    """Loads the raw rows and all optimizer state. The caller has verified the files."""
    for parameter in parameters:
        stored = store.parameter(parameter.name)
        for section in state_sections(parameter):
            for start, rows in read_section(path, parameter, section, stored.state_dtype(section)):
                stored.write_state(section, start, rows)
        restore(path, stored, parameter.name, read_history(path, manifest, parameter.name))


def read_section(
    path: Path, parameter: Parameter, section: str, expected: np.dtype[Any] | None = None
) -> Iterator[tuple[int, Array]]:
    """The saved records a chunk at a time, each with the number of its first."""
    path /= layout.state_file(parameter.name, section)
    with open_npy(path) as (file, dtype, shape):
        rows = math.prod(shape) if parameter.keyed else parameter.rows
        if (dtype, shape) != (dtype if expected is None else expected, (rows,)):
            raise CheckpointError(
                f"{path} holds {shape} rows of {dtype}, but this job needs {rows} of {expected}; "
                "--init_model_path with --reset_optimizer takes the weights alone"
            )
        for start, stop in row_ranges(rows, dtype.itemsize):
            yield start, read_values(file, dtype, stop - start)


def read_history(path: Path, manifest: Manifest, name: str) -> OptimizerHistory:
    """Takes the scalars from the manifest and the rates from their file. `restore` checks them."""
    return OptimizerHistory(manifest.scalars.get(name, {}), read_npy(path / layout.rates_file(name)))


def restore(path: Path, stored: StoredParameter, name: str, history: OptimizerHistory) -> None:
    """Ends a parameter's load, and reports a history that does not fit its rows as damage."""
    try:
        stored.restore(*history)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it does not fit {layout.MANIFEST} ({error})"
        raise DamagedCheckpoint(path / layout.rates_file(name), cause) from error


def load_evaluations(path: Path, manifest: Manifest) -> list[dict[str, Array]]:
    """The states of the two evaluations that were running, if the checkpoint was saved in mid-pass."""
    return [
        _read_arrays(path, layout.evaluation_stem(number), names)
        for number, names in enumerate(manifest.evaluations[:2])
    ]


def load_recurrent_state(path: Path, manifest: Manifest) -> dict[str, Array]:
    """What --prev_batch_state was carrying to the next batch, by layer."""
    if len(manifest.evaluations) > 2:  # release 0.1.0 stored it as a third evaluation
        return _read_arrays(path, layout.evaluation_stem(2), manifest.evaluations[2])
    if layout.RECURRENT_LAYERS not in manifest.files:
        return {}
    return _read_arrays(path, layout.RECURRENT_STEM, read_npy(path / layout.RECURRENT_LAYERS).tolist())


def _read_arrays(path: Path, stem: str, names: Sequence[str]) -> dict[str, Array]:
    return {name: read_npy(path / f"{stem}-{index}.npy") for index, name in enumerate(names)}
