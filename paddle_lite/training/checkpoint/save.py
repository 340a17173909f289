"""Writes a checkpoint beside its place, syncs it, then renames it: it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from paddle_lite.arrays import Array
from paddle_lite.job import Parameter
from paddle_lite.training.checkpoint import layout, manifest
from paddle_lite.training.checkpoint.files import npy_header, reporting, row_ranges, sync_folder, write_file
from paddle_lite.training.checkpoint.parameter_file import parameter_pieces
from paddle_lite.training.position import Position
from paddle_lite.training.store import ParameterStore

UNFINISHED_PREFIX = ".unfinished-"


def save_checkpoint(
    path: Path,
    store: ParameterStore,
    setup: manifest.Setup,
    position: Position,
    evaluations: Sequence[Mapping[str, Array]],
    config_copies: Mapping[str, bytes],
) -> None:
    contents: dict[str, Iterable[bytes | Array]] = {name: [text] for name, text in config_copies.items()}
    scalars = {}
    for parameter in setup.job.parameters:
        scalars[parameter.name], step_rates = store.history(parameter.name)
        contents[parameter.name] = parameter_pieces(store, parameter)
        contents[layout.rows_file(parameter.name)] = _row_pieces(store, parameter)
        contents[layout.rates_file(parameter.name)] = _array_pieces(step_rates)
    for number, arrays in enumerate(evaluations):
        for index, array in enumerate(arrays.values()):
            contents[layout.evaluation_file(number, index)] = _array_pieces(array)
    contents[layout.DONE] = [f"paddle-lite {setup.build['paddle-lite']}\n".encode()]

    beside = path.with_name(UNFINISHED_PREFIX + path.name)
    try:
        with reporting("save", path):
            files = {name: write_file(beside / name, pieces) for name, pieces in contents.items()}
            record = manifest.Manifest(
                setup, position, scalars, [list(arrays) for arrays in evaluations], files
            )
            write_file(beside / manifest.FILE_NAME, [manifest.manifest_bytes(record)])
            for folder, _, _ in os.walk(beside):
                sync_folder(folder)
            beside.rename(path)
            sync_folder(path.parent)
    finally:
        shutil.rmtree(beside, ignore_errors=True)


def delete_checkpoint(path: Path) -> None:
    """Hides it first, so that a crash leaves no half of one."""
    with reporting("delete", path):
        if path.is_symlink():
            path.unlink()
        elif path.exists():
            shutil.rmtree(path.rename(path.with_name(UNFINISHED_PREFIX + path.name)))


def _row_pieces(store: ParameterStore, parameter: Parameter) -> Iterator[bytes | Array]:
    dtype = store.state_dtype(parameter.name)
    yield npy_header(dtype, (parameter.rows,))
    for start, stop in row_ranges(parameter.rows, dtype.itemsize):
        yield store.read_state(parameter.name, start, stop)


def _array_pieces(array: Array) -> list[bytes | Array]:
    return [npy_header(array.dtype, array.shape), array]
