"""A model as a NumPy archive, an ONNX graph or a compact model. docs/formats.md defines them."""

import json
import zipfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint import layout
from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.checkpoint.compact import save_compact
from paddle_lite.checkpoint.files import npy_header, row_ranges, verify
from paddle_lite.errors import ConfigError, ResourceError
from paddle_lite.job.columns import columns_of
from paddle_lite.job.json import job_to_json
from paddle_lite.serving.jobs import prediction_layers, source_of
from paddle_lite.serving.saved import SavedModel


def export_model(
    saved: SavedModel,
    path: Path,
    parameters: Sequence[str] = (),
    layers: Sequence[str] = (),
    *,
    compact: bool = False,
    float16: bool = False,
    vectors: str | None = None,
    data: Sequence[str] = (),
) -> None:
    """Writes the form that the path's suffix names, or with `compact` a folder."""
    if vectors and (compact or path.suffix != ".parquet"):
        raise ConfigError("--vectors writes Parquet, so --output must end in .parquet, with no --compact")
    if not vectors and compact == (path.suffix in (".npz", ".onnx")):
        raise ConfigError(
            f"cannot export to {path}: --output must end in .npz for NumPy or in .onnx for ONNX, or with "
            "--compact name a new folder"
        )
    for flag, given, needed, has_it in (
        ("--parameter", parameters, "an .npz file", path.suffix == ".npz"),
        ("--layer", layers, "an .onnx file", path.suffix == ".onnx"),
        ("--float16", float16, "--compact", compact),
        ("--data", data, "--vectors", bool(vectors)),
    ):
        if given and not has_it:
            raise ConfigError(f"{flag} works only with {needed}")
    if vectors:
        from paddle_lite.serving.vector_files import write_vectors  # It imports Arrow.

        write_vectors(saved, vectors, data, path)
    elif compact:
        _write_compact(saved, path, float16)
    elif path.suffix == ".onnx":
        _write_onnx(saved, path, layers)
    else:
        _write_archive(saved, path, parameters)


def _write_compact(saved: SavedModel, path: Path, float16: bool) -> None:
    values = {each.name: saved.values(each.name) for each in saved.job.parameters}
    keys = {each.name: saved.keys(each.name) for each in saved.job.parameters if each.keyed}
    others = {}  # The folder of keys also holds a recommender's items.
    with saved.chosen.staying():
        for name, checksum in saved.manifest.files.items():
            if name.partition("/")[0] in (layout.DONE, layout.KEYS) and name not in map(
                layout.keys_file, keys
            ):
                verify(saved.path / name, checksum)
                others[name] = (saved.path / name).read_bytes()
    save_compact(path, saved.manifest, values, keys, others, float16)


def _write_onnx(saved: SavedModel, path: Path, layers: Sequence[str]) -> None:
    if not find_spec("onnx"):
        raise ResourceError("exporting to ONNX needs the onnx package; pip install onnx")
    from paddle_lite.serving.onnx.model import write_onnx

    write_onnx(saved, layers, path, _description(saved))


def _write_archive(saved: SavedModel, path: Path, parameters: Sequence[str]) -> None:
    """Writes those parameters, or all. Rows pass through a chunk at a time."""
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
