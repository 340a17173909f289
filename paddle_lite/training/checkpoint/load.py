"""Reads a checkpoint into a store: its weights alone, or all that resuming needs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Init, Parameter
from paddle_lite.training.checkpoint import layout
from paddle_lite.training.checkpoint.files import (
    DamagedCheckpoint,
    open_npy,
    read_npy,
    read_values,
    row_ranges,
    verify,
)
from paddle_lite.training.checkpoint.manifest import Manifest, read_manifest
from paddle_lite.training.checkpoint.parameter_file import load_parameter
from paddle_lite.training.log import Log
from paddle_lite.training.store import History, ParameterStore, state_sections


def open_model(path: Path) -> Manifest | None:
    """Checks what can be checked at once of a checkpoint whose weights are wanted."""
    if not path.is_dir():
        raise CheckpointError(f"there is no checkpoint at {path}")
    if places := layout.saved_places(path):
        raise CheckpointError(f"{path} holds checkpoints; name one of them, such as {path / places[-1].name}")
    manifest = read_manifest(path)
    # Under another name, it is a copy whose manifest was left out so that its files could be replaced.
    if manifest is None and layout.place_of(path.resolve()) and (path / layout.STATE).is_dir():
        raise DamagedCheckpoint(path / layout.MANIFEST, "it is missing")
    return manifest


def open_whole(path: Path) -> Manifest | None:
    """Checks every file of a checkpoint to be resumed. None if v1 wrote it."""
    manifest = open_model(path)
    if manifest is None:
        for name in (layout.DONE, layout.MANIFEST) if (path / layout.STATE).is_dir() else (layout.DONE,):
            if not (path / name).is_file():
                raise DamagedCheckpoint(path / name, "it is missing")
        return None
    for name, checksum in manifest.files.items():
        verify(path / name, checksum)
    return manifest


def left_blank(parameters: Sequence[Parameter]) -> list[Parameter]:
    """For a store that a load will overwrite, so that no time goes into drawing initial values."""
    return [parameter if parameter.keyed else replace(parameter, init=Init()) for parameter in parameters]


def read_keys(path: Path, manifest: Manifest | None, parameter: str) -> Indices:
    """The key of each row in a keyed table's parameter file."""
    name = layout.keys_file(parameter)
    if manifest and name in manifest.files:
        verify(path / name, manifest.files[name])
    keys = read_npy(path / name)
    if keys.ndim != 1 or keys.dtype not in (np.int64, np.uint64):
        raise DamagedCheckpoint(path / name, "it is not a list of 64-bit keys")
    return keys.view(np.int64)


def load_weights(
    path: Path,
    manifest: Manifest | None,
    store: ParameterStore,
    parameters: Sequence[Parameter],
    missing: str,
    log: Log,
) -> None:
    """`missing` is --load_missing_parameter_strategy. The store holds initial values, which `rand` keeps."""
    shapes = (
        {saved.name: (saved.rows, saved.width) for saved in manifest.setup.job.parameters} if manifest else {}
    )
    for parameter in parameters:
        file, shape = path / parameter.name, (parameter.rows, parameter.width)
        if file.is_file():
            if (saved := shapes.get(parameter.name, shape)) != shape:
                raise CheckpointError(
                    f"{file} is {saved[0]} x {saved[1]}, but the config makes that parameter {shape[0]} x "
                    f"{shape[1]}; use the config and --config_args that the model was trained with"
                )
            if manifest and parameter.name in manifest.files:
                verify(file, manifest.files[parameter.name])
            keys = read_keys(path, manifest, parameter.name) if parameter.keyed else None
            load_parameter(file, store, parameter, keys)
        elif missing == "fail":
            raise CheckpointError(
                f"{file} is missing; to go on without it, pass --load_missing_parameter_strategy=rand or zero"
            )
        else:
            log.warning(
                f"{file} is missing, so it takes {'zeros' if missing == 'zero' else 'initial values'}"
            )
            for start, stop in row_ranges(parameter.rows, 4 * parameter.width) if missing == "zero" else ():
                store.write(parameter.name, start, np.zeros((stop - start, parameter.width), np.float32))


def load_state(
    path: Path, manifest: Manifest, store: ParameterStore, parameters: Sequence[Parameter]
) -> None:
    """`manifest` comes from `open_whole`."""
    for parameter in parameters:
        for section in state_sections(parameter):
            _load_section(path / layout.state_file(parameter.name, section), store, parameter, section)
        rates_path = path / layout.rates_file(parameter.name)
        step_rates = read_npy(rates_path)
        try:
            store.restore(parameter.name, History(manifest.scalars[parameter.name], step_rates))
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedCheckpoint(rates_path, f"it does not fit {layout.MANIFEST} ({error})") from error


def _load_section(path: Path, store: ParameterStore, parameter: Parameter, section: str) -> None:
    expected = store.state_dtype(parameter.name, section)
    with open_npy(path) as (file, dtype, shape):
        rows = math.prod(shape) if parameter.keyed else parameter.rows
        if (dtype, shape) != (expected, (rows,)):
            raise CheckpointError(
                f"{path} holds {shape} rows of {dtype}, but this job needs {rows} of {expected}; "
                "--init_model_path takes the weights alone"
            )
        for start, stop in row_ranges(rows, dtype.itemsize):
            store.write_state(parameter.name, section, start, read_values(file, dtype, stop - start))


def load_evaluations(path: Path, manifest: Manifest) -> list[dict[str, Array]]:
    return [
        {name: read_npy(path / layout.evaluation_file(number, index)) for index, name in enumerate(names)}
        for number, names in enumerate(manifest.evaluations)
    ]
