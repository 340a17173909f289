"""The file of --predict_output_dir: a line for each row, with each output layer's values and a `;`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.errors import ConfigError
from paddle_lite.training.checkpoint.files import reporting


@contextmanager
def prediction_file(folder: Path, trainer_id: int) -> Iterator[TextIO]:
    """It replaces an older file only once it is whole."""
    path = folder / f"rank-{trainer_id:05}"
    beside = path.with_name(f".{path.name}")
    with reporting("write", path):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with beside.open("w", encoding="ascii") as file:
                yield file
            beside.replace(path)
        finally:
            beside.unlink(missing_ok=True)


def write_predictions(file: TextIO, outputs: Mapping[str, Array]) -> None:
    columns = [values[:, None] if values.ndim == 1 else values for values in outputs.values()]
    if len({len(values) for values in columns}) > 1:
        raise ConfigError(
            f"the outputs {', '.join(outputs)} differ in their number of rows; predict them apart"
        )
    line = "".join(
        " ".join(["%g" if part.dtype.kind == "f" else "%d"] * part.shape[1]) + ";" for part in columns
    )
    table = np.hstack(columns, dtype=np.float64)
    file.write(f"{line}\n" * len(table) % tuple(table.ravel().tolist()))
