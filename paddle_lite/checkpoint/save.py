"""Writes a checkpoint beside its place, syncs it, then renames it: it appears whole or not at all.

Under --save_only_one, a note names what a save replaces, in case the job dies before it has deleted that.
"""

import os
import shutil
from collections import ChainMap
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint import layout, manifest
from paddle_lite.checkpoint.files import (
    CHUNK_BYTES,
    RESUME_LATER,
    checksum_of,
    fill_file,
    join_file,
    npy_header,
    reporting,
    row_ranges,
    sync,
    write_file,
)
from paddle_lite.checkpoint.held import HeldPath, Lazy
from paddle_lite.checkpoint.lock import check_still_ours
from paddle_lite.checkpoint.parameter_file import parameter_pieces
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.prefetch import prefetched
from paddle_lite.errors import CheckpointError
from paddle_lite.machine import occupying_a_core
from paddle_lite.records import record
from paddle_lite.tables.store import CheckpointStore, StoredKeyedTable, StoredParameter, state_sections

_NOTE = ".superseded-by-"
Pieces = Iterable[bytes | Array]


def save_checkpoint(
    path: Path,
    store: CheckpointStore,
    setup: manifest.Setup,
    position: Position,
    evaluations: Sequence[Mapping[str, Array]],
    config_copies: Mapping[str, bytes],
    recurrent_state: Mapping[str, Array] = {},
    *,
    with_thread: bool = False,
    later: ExitStack | None = None,
) -> None:
    """Streams the parameters from the store, so that a save does not double memory.

    `with_thread` lets another thread read the store while this one writes. With `later`, it returns once it
    is done with its arguments, and the checkpoint appears when that stack is closed.
    """
    contents, record = _contents(store, setup, position, evaluations, config_copies, recurrent_state)
    with ExitStack() as ending:
        ending.enter_context(reporting("save", path, RESUME_LATER))
        beside, checksums = ending.enter_context(folder_of(path, [*contents, layout.MANIFEST])), {}
        for name, pieces in contents.items():
            # A write that fails must not leave a thread reading the store.
            with closing(_made_ahead(pieces)) if with_thread else nullcontext(pieces) as made:
                checksums[name] = fill_file(beside / name, made)
            check_still_ours()
        fill_file(beside / layout.MANIFEST, [manifest.manifest_bytes(replace(record, files=checksums))])
        ending.callback(_sync_metrics, path.parent)
        if later:
            later.push(ending.pop_all())


def _sync_metrics(save_dir: Path) -> None:
    """A resumed run does not write its past lines again."""
    with suppress(FileNotFoundError):
        sync(save_dir / layout.METRICS)


def _made_ahead(pieces: Pieces) -> Generator[bytes | Array, None, None]:
    """A thread is started only once a file has shown that it is large."""
    rest = iter(pieces)
    for piece in rest:
        if isinstance(piece, np.ndarray) and piece.nbytes > CHUNK_BYTES // 2:
            with occupying_a_core(), prefetched(rest, ahead=2) as ready:
                yield piece
                yield from ready
            return
        yield piece


def hold_checkpoint(title: str, *state: Any, may_wait: bool) -> Path:
    """Takes what `save_checkpoint` does, and keeps the files in memory.

    Scoring needs no optimizer state. If the store will not change again, its copy `may_wait` for a reader.
    """
    contents, record = _contents(*state)
    files = Lazy({name: partial(join_file, pieces) for name, pieces in contents.items()})
    for name, pieces in contents.items():
        if not (may_wait and isinstance(pieces, _StatePieces)):
            files[name]
    folder = cast(Path, HeldPath(files, title))
    checksums = Lazy({name: partial(checksum_of, folder / name) for name in files})
    record = replace(manifest.detached(record), files=checksums)
    text = Lazy({layout.MANIFEST: partial(manifest.manifest_bytes, record)})
    return cast(Path, HeldPath(ChainMap(files, text), title, record))  # type: ignore[arg-type]


def check_is_new(path: Path) -> None:
    """A model that is written outside a run replaces nothing."""
    if os.path.lexists(path):
        raise CheckpointError(f"{path} exists already, and a model replaces nothing; name a new folder")


def copy_checkpoint(source: Path, names: Collection[str], path: Path) -> None:
    """Writes those files of a checkpoint, which may be held in memory, to a new folder."""
    check_is_new(path)
    with reporting("save", path), folder_of(path, names) as beside:
        for name in names:
            with (source / name).open("rb") as file:
                fill_file(beside / name, iter(partial(file.read, CHUNK_BYTES), b""))


def _contents(
    store: CheckpointStore,
    setup: manifest.Setup,
    position: Position,
    evaluations: Sequence[Mapping[str, Array]],
    config_copies: Mapping[str, bytes],
    recurrent_state: Mapping[str, Array],
) -> tuple[dict[str, Pieces], manifest.Manifest]:
    """The files, which are made as they are read, and a manifest that awaits their checksums."""
    contents: dict[str, Pieces] = {name: [text] for name, text in config_copies.items()}
    scalars = {}
    for parameter in setup.job.parameters:
        name, stored = parameter.name, store.parameter(parameter.name)
        scalars[name], contents[name] = stored.scalars(), parameter_pieces(stored, parameter)
        if parameter.keyed:
            contents[layout.keys_file(name)] = _key_pieces(store.keyed_table(name))
        for section in state_sections(parameter):
            contents[layout.state_file(name, section)] = _StatePieces(stored, section)
        contents[layout.rates_file(name)] = _array_pieces(stored.step_rates)
    groups = {layout.evaluation_stem(number): arrays for number, arrays in enumerate(evaluations)}
    if recurrent_state:
        groups[layout.RECURRENT_STEM] = recurrent_state
        contents[layout.RECURRENT_LAYERS] = _array_pieces(np.array(list(recurrent_state)))
    for stem, arrays in groups.items():
        for index, array in enumerate(arrays.values()):
            contents[f"{stem}-{index}.npy"] = _array_pieces(array)
    contents[layout.DONE] = [f"paddle-lite {setup.build['paddle-lite']}\n".encode()]
    return contents, manifest.Manifest(setup, position, scalars, [list(arrays) for arrays in evaluations], {})


@contextmanager
def folder_of(path: Path, names: Collection[str]) -> Iterator[Path]:
    """A `new_folder` for the block to fill with those files, which it then syncs."""
    with new_folder(path) as beside:
        # Made once, so that a save fails if its files are deleted under it.
        folders = sorted({beside / folder for name in names for folder in Path(name).parents[:-1]})
        for folder in folders:
            folder.mkdir()
        yield beside
        for each in (*(beside / name for name in names), *folders):
            sync(each)
        check_still_ours()


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a hidden folder to fill, which then takes that name in the save_dir."""
    beside = path.with_name(layout.UNFINISHED_PREFIX + path.name)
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
    """Hides the folder before deleting it, so that a crash leaves no half of a checkpoint."""
    with reporting("delete", path, RESUME_LATER):
        check_still_ours()
        if path.is_symlink():
            path.unlink()
        elif path.exists():
            hidden = path.rename(path.with_name(layout.UNFINISHED_PREFIX + path.name))
            sync(path.parent)
            shutil.rmtree(hidden)


def _key_pieces(table: StoredKeyedTable) -> Iterator[bytes | Array]:
    count = len(table)
    yield npy_header(np.dtype(np.int64), (count,))
    for start, stop in row_ranges(count, 8):
        yield table.read_keys(start, stop)


@record
class _StatePieces:
    """Unlike a generator, it starts again after a read that was interrupted."""

    stored: StoredParameter
    section: str

    def __iter__(self) -> Iterator[bytes | Array]:
        dtype, count = self.stored.state_dtype(self.section), self.stored.state_length(self.section)
        yield npy_header(dtype, (count,))
        for start, stop in row_ranges(count, dtype.itemsize):
            yield self.stored.read_state(self.section, start, stop)


def _array_pieces(array: Array) -> list[bytes | Array]:
    return [npy_header(array.dtype, array.shape), array]


@contextmanager
def superseding(path: Path, previous: Iterable[Path], init_model_path: str | None) -> Iterator[None]:
    """Notes that `path`, which the block saves, replaces `previous`. `finish_superseding` deletes them."""
    older = _without(previous, init_model_path)
    note = path.with_name(_NOTE + path.name)
    with reporting("save", path, RESUME_LATER):
        check_still_ours()
        try:
            if older:
                write_file(note, [" ".join(each.name for each in older).encode()])
            yield
        finally:
            if not path.exists():
                note.unlink(missing_ok=True)


def finish_superseding(save_dir: Path, resumed: layout.Place | None, init_model_path: str | None) -> None:
    """Deletes what `resumed` replaces, and every note.

    Only a checkpoint that has just been saved, or has loaded whole, can stand in for older ones.
    """
    with reporting("delete older checkpoints in", save_dir):
        check_still_ours()
        for note in save_dir.glob(f"{_NOTE}*"):
            if resumed and note.name == _NOTE + resumed.name:
                names = note.read_bytes().split()
                earlier = [
                    save_dir / place.name for place in layout.saved_places(save_dir) if place < resumed
                ]
                for checkpoint in _without(earlier, init_model_path):
                    if checkpoint.name.encode() in names:
                        delete_checkpoint(checkpoint)
            note.unlink()


def _without(checkpoints: Iterable[Path], spared: str | None) -> list[Path]:
    return [each for each in checkpoints if not spared or each.resolve() != Path(spared).resolve()]
