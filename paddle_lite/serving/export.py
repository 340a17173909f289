"""A model as one .npz file. docs/formats.md defines its contents."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.checkpoint.files import npy_header, row_ranges
from paddle_lite.errors import ConfigError
from paddle_lite.job.columns import columns_of
from paddle_lite.job.json import job_to_json
from paddle_lite.serving.jobs import prediction_layers, source_of
from paddle_lite.serving.saved import SavedModel


def export_model(saved: SavedModel, path: Path, parameters: Sequence[str] = ()) -> None:
    """Writes those parameters, or all. Rows pass through a chunk at a time."""
    if path.suffix != ".npz":
        raise ConfigError(f"the export is a NumPy archive, so --output must end in .npz, unlike {path}")
    chosen = [saved.parameter(name) for name in dict.fromkeys(parameters)] or saved.job.parameters
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        _add(archive, "model", np.array(_description(saved)))
        for parameter in chosen:
            _add(archive, f"weights/{parameter.name}", saved.values(parameter.name))
            if parameter.keyed:
                _add(archive, f"keys/{parameter.name}", saved.keys(parameter.name))


def _description(saved: SavedModel) -> str:
    job, source = saved.job, source_of(saved.job)
    return json.dumps(
        {
            "format": 2 if any(layer.parameters for layer in job.layers) else 1,  # 2 has named parameters
            "layers": job_to_json(job)["layers"],
            "outputs": prediction_layers(job),
            "classes": saved.setup.classes,
            "columns": {name: columns.to_json() for name, columns in columns_of(job).items()},
            "data": {"format": source.format, **source.options},
        }
    )


def _add(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    flat = array.reshape(-1)
    # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        member.write(npy_header(array.dtype, array.shape))
        for start, stop in row_ranges(len(flat), flat.itemsize):
            member.write(flat[start:stop].view(np.uint8).data)
