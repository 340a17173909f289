"""v1's parameter file: a format number, the bytes in a value, the count of values, then the values."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.checkpoint.files import DamagedCheckpoint, read_values, reporting, row_ranges
from paddle_lite.errors import CheckpointError, TrainingError
from paddle_lite.job import Parameter
from paddle_lite.tables.store import CheckpointStore, StoredParameter

_HEADER = struct.Struct("<iIQ")
HEADER_BYTES = _HEADER.size


def parameter_pieces(stored: StoredParameter, parameter: Parameter) -> Iterator[bytes | Array]:
    """Yields the file's header and then its rows a chunk at a time. It refuses values that are not finite."""
    rows = len(stored)
    yield _HEADER.pack(0, 4, rows * parameter.width)
    for start, stop in row_ranges(rows, 4 * parameter.width):
        values = stored.read(start, stop, scoring=True)
        if not np.isfinite(values).all():
            row = start + int(np.argmin(np.isfinite(values).all(axis=1)))
            raise TrainingError(
                f"row {row} of parameter {parameter.name!r} is no longer finite, so the model was not saved; "
                "lower the learning rate or set gradient_clipping_threshold"
            )
        yield values


def open_parameter(path: Path, rows: int, width: int) -> np.dtype[Any]:
    """Checks that the file holds that many values after its HEADER_BYTES, and returns their type."""
    with reporting("read", path), path.open("rb") as file:
        if len(header := file.read(HEADER_BYTES)) < HEADER_BYTES:
            raise DamagedCheckpoint(path, "it is shorter than a parameter file's header")
    version, value_bytes, count = _HEADER.unpack(header)
    if version != 0 or value_bytes not in (4, 8):
        raise CheckpointError(
            f"{path} is not a parameter file of format 0 with 4- or 8-byte values: "
            f"its header says format {version} and {value_bytes} bytes"
        )
    if (size := path.stat().st_size) != HEADER_BYTES + count * value_bytes:
        raise DamagedCheckpoint(path, f"its header claims {count} values, but it has {size} bytes")
    if count != rows * width:
        raise CheckpointError(
            f"{path} holds {count} values, but the config makes that parameter {rows} x {width}; "
            "use the config and --config_args that the model was trained with"
        )
    return np.dtype(f"<f{value_bytes}")


def load_parameter(path: Path, store: CheckpointStore, parameter: Parameter, keys: Indices | None) -> None:
    """Streams the file into the store. For a keyed table, `keys` has the key of each row."""
    rows = parameter.rows if keys is None else len(keys)
    dtype = open_parameter(path, rows, parameter.width)
    with reporting("read", path), path.open("rb") as file:
        file.seek(HEADER_BYTES)
        for start, stop in row_ranges(rows, dtype.itemsize * parameter.width):
            values = read_values(file, dtype, (stop - start) * parameter.width).reshape(-1, parameter.width)
            if not (np.abs(values) <= np.finfo(np.float32).max).all():
                raise DamagedCheckpoint(path, "it holds values that are not finite in float32")
            values = values.astype(np.float32, copy=False)
            if keys is None:
                store.parameter(parameter.name).write(start, values)
            else:
                store.keyed_table(parameter.name).append(keys[start:stop], values)
