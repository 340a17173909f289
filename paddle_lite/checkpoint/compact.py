"""A compact model: a checkpoint for scoring alone. docs/formats.md defines its files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.checkpoint import layout
from paddle_lite.checkpoint.files import (
    DamagedCheckpoint,
    fill_file,
    mapped,
    npy_header,
    open_npy,
    reporting,
    row_ranges,
    verify,
    write_file,
)
from paddle_lite.checkpoint.manifest import Manifest, manifest_bytes
from paddle_lite.checkpoint.save import Pieces, check_is_new, folder_of
from paddle_lite.errors import ConfigError
from paddle_lite.job import Parameter


def _values_file(parameter: str) -> str:
    return f"values/{parameter}.npy"


def _rows_file(parameter: str) -> str:
    return f"rows/{parameter}.npy"


def save_compact(
    path: Path,
    manifest: Manifest,
    values: Mapping[str, Floats],
    keys: Mapping[str, Indices],
    other_files: Mapping[str, bytes],
    float16: bool,
) -> None:
    """Writes a new folder. `manifest` is the whole model's, and `keys` are those of its keyed tables."""
    check_is_new(path)
    contents: dict[str, Pieces] = {name: [data] for name, data in other_files.items()}
    dropped = dict(manifest.dropped_rows or {})
    for name, matrix in values.items():
        dtype = np.dtype(np.float16 if float16 and name in manifest.setup.tables else np.float32)
        kept = _nonzero_rows(name, matrix, dtype)
        number = np.min_scalar_type(len(matrix))
        if name in keys:
            dropped[name] = dropped.get(name, 0) + len(matrix) - len(kept)
            contents[layout.keys_file(name)] = _npy_pieces(keys[name], kept, np.dtype(np.int64))
        elif len(kept) * number.itemsize < (len(matrix) - len(kept)) * matrix.shape[1] * dtype.itemsize:
            contents[_rows_file(name)] = [npy_header(number, kept.shape), kept.astype(number)]
        else:  # Numbering the rows would take more room than the zeros do.
            kept = np.arange(len(matrix))
        contents[_values_file(name)] = _npy_pieces(matrix, kept, dtype)
    with reporting("save", path), folder_of(path, contents) as beside:
        files = {name: fill_file(beside / name, pieces) for name, pieces in contents.items()}
        record = replace(manifest, scalars={}, evaluations=[], files=files, dropped_rows=dropped)
        write_file(beside / layout.MANIFEST, [manifest_bytes(record)])


def _nonzero_rows(name: str, matrix: Floats, dtype: np.dtype[Any]) -> Indices:
    is_kept = np.empty(len(matrix), bool)
    for start, stop in row_ranges(len(matrix), 4 * matrix.shape[1]):
        sizes = np.abs(matrix[start:stop]).max(axis=1)
        if (largest := sizes.max()) > np.finfo(dtype).max:
            raise ConfigError(f"table {name!r} holds a weight of size {largest:g}, which {dtype} cannot hold")
        is_kept[start:stop] = sizes.astype(dtype) != 0
    return np.flatnonzero(is_kept)


def _npy_pieces(array: Array, rows: Indices, dtype: np.dtype[Any]) -> Iterator[bytes | Array]:
    """The .npy file of those rows, a chunk at a time."""
    yield npy_header(dtype, (len(rows), *array.shape[1:]))
    for start, stop in row_ranges(len(rows), array[:1].nbytes or 1):
        yield array.take(rows[start:stop], axis=0).astype(dtype, copy=False)


def read_compact(path: Path, manifest: Manifest, parameter: Parameter) -> Floats:
    """A keyed table's kept rows, or all the rows of any other parameter. float32 files stay on disk."""
    name, file = parameter.name, path / _values_file(parameter.name)
    values = _mapped_array(path, manifest, _values_file(name))
    if values.dtype not in (np.float16, np.float32) or values.shape[1:] != (parameter.width,):
        raise DamagedCheckpoint(file, f"it does not hold rows of {parameter.width} weights")
    if parameter.keyed or (_rows_file(name) not in manifest.files and len(values) == parameter.rows):
        return values.astype(np.float32, copy=False)
    rows = _mapped_array(path, manifest, _rows_file(name))
    if rows.dtype.kind != "u" or rows.shape != (len(values),) or (rows >= parameter.rows).any():
        raise DamagedCheckpoint(path / _rows_file(name), f"it does not number the rows of {file.name}")
    whole = np.zeros((parameter.rows, parameter.width), np.float32)
    whole[rows] = values
    return whole


def _mapped_array(path: Path, manifest: Manifest, name: str) -> Array:
    if name not in manifest.files:
        raise DamagedCheckpoint(path / layout.MANIFEST, f"it lists no file {name!r}")
    verify(path / name, manifest.files[name])
    with open_npy(path / name) as (file, dtype, shape):
        return mapped(path / name, file.tell()).view(dtype).reshape(shape)
