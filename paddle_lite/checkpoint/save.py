"""Writes a checkpoint beside its place, syncs it, then renames it: it appears whole or not at all."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint import layout, manifest
from paddle_lite.checkpoint.files import (
    RESUME_LATER,
    npy_header,
    reporting,
    row_ranges,
    sync,
    write_file,
)
from paddle_lite.checkpoint.lock import check_still_ours
from paddle_lite.checkpoint.parameter_file import parameter_pieces
from paddle_lite.checkpoint.position import Position
from paddle_lite.tables.store import ParameterStore, state_sections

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
        if parameter.keyed:
            contents[layout.keys_file(parameter.name)] = _key_pieces(store, parameter.name)
        for section in state_sections(parameter):
            contents[layout.state_file(parameter.name, section)] = _state_pieces(
                store, parameter.name, section
            )
        contents[layout.rates_file(parameter.name)] = _array_pieces(step_rates)
    for number, arrays in enumerate(evaluations):
        for index, array in enumerate(arrays.values()):
            contents[layout.evaluation_file(number, index)] = _array_pieces(array)
    contents[layout.DONE] = [f"paddle-lite {setup.build['paddle-lite']}\n".encode()]

    with reporting("save", path, RESUME_LATER), new_folder(path) as beside:
        # Made once, so that a save fails if its files are deleted under it.
        folders = sorted({beside / folder for name in contents for folder in Path(name).parents[:-1]})
        for folder in folders:
            folder.mkdir()
        files = {}
        for name, pieces in contents.items():
            files[name] = write_file(beside / name, pieces)
            check_still_ours()
        record = manifest.Manifest(setup, position, scalars, [list(arrays) for arrays in evaluations], files)
        write_file(beside / layout.MANIFEST, [manifest.manifest_bytes(record)])
        for folder in folders:
            sync(folder)
        with suppress(FileNotFoundError):  # a resumed run does not write its past lines again
            sync(path.parent / layout.METRICS)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a hidden folder to fill, which then takes that name in the save_dir."""
    beside = path.with_name(UNFINISHED_PREFIX + path.name)
    check_still_ours()
    beside.mkdir(parents=True)
    try:
        yield beside
        sync(beside)
        beside.rename(path)
    except BaseException:
        check_still_ours()
        shutil.rmtree(beside, ignore_errors=True)
        raise
    sync(path.parent)


def delete_checkpoint(path: Path) -> None:
    """Hides it first, so that a crash leaves no half of one."""
    with reporting("delete", path, RESUME_LATER):
        check_still_ours()
        if path.is_symlink():
            path.unlink()
        elif path.exists():
            hidden = path.rename(path.with_name(UNFINISHED_PREFIX + path.name))
            sync(path.parent)
            shutil.rmtree(hidden)


def _key_pieces(store: ParameterStore, name: str) -> Iterator[bytes | Array]:
    count = store.row_count(name)
    yield npy_header(np.dtype(np.int64), (count,))
    for start, stop in row_ranges(count, 8):
        yield store.read_keys(name, start, stop)


def _state_pieces(store: ParameterStore, name: str, section: str) -> Iterator[bytes | Array]:
    dtype, count = store.state_dtype(name, section), store.state_length(name, section)
    yield npy_header(dtype, (count,))
    for start, stop in row_ranges(count, dtype.itemsize):
        yield store.read_state(name, section, start, stop)


def _array_pieces(array: Array) -> list[bytes | Array]:
    return [npy_header(array.dtype, array.shape), array]
