"""The files of --predict_output_dir and --feat_file, which hold the output layers' values row by row."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.checkpoint.files import reporting
from paddle_lite.errors import ConfigError


@contextmanager
def prediction_file(folder: Path, trainer_id: int) -> Iterator[BinaryIO]:
    path = folder / f"rank-{trainer_id:05}"
    with reporting("write", path):
        folder.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        yield file


def _columns(outputs: Mapping[str, Array]) -> list[Array]:
    columns = [values[:, None] if values.ndim == 1 else values for values in outputs.values()]
    if len({len(values) for values in columns}) > 1:
        raise ConfigError(
            f"the outputs {', '.join(outputs)} differ in their number of rows; predict them apart"
        )
    return columns


def append_features(path: Path, outputs: Mapping[str, Array]) -> None:
    """As raw float32."""
    table = np.hstack(_columns(outputs), dtype="<f4")
    with reporting("write", path), path.open("ab") as file:
        file.write(table.tobytes())


def write_predictions(file: BinaryIO, outputs: Mapping[str, Array]) -> None:
    """A line for each row, with a `;` after each layer's values."""
    columns = _columns(outputs)
    line = "".join(
        " ".join(["%g" if part.dtype.kind == "f" else "%d"] * part.shape[1]) + ";" for part in columns
    )
    table = np.hstack(columns, dtype=np.float64)
    file.write(f"{line}\n".encode() * len(table) % tuple(table.ravel().tolist()))
