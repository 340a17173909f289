"""What is to be scored: every row of some files, in order, or a caller's NumPy and SciPy data."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.checkpoint.layout import DONE, MANIFEST, METRICS
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.files import matches
from paddle_lite.data.providers.reader import ProviderReader
from paddle_lite.data.sources import open_for_scoring
from paddle_lite.data.tabular.encoding import TableRows
from paddle_lite.data.tabular.shifted_columns import check_values_belong
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import DataSource
from paddle_lite.nn.slots import row_count
from paddle_lite.serving.jobs import has_user_layers, run_config
from paddle_lite.serving.scorer import Scorer
from paddle_lite.tables.arguments import checked_bags, checked_indices, shaped_numbers


def rows_to_score(
    scorer: Scorer, paths: Sequence[str], config: str = "", config_args: str = ""
) -> Iterator[Rows]:
    """Opens the files. Only a config that the caller names may lead to a provider, never the checkpoint."""
    job = scorer.reading_job
    source = job.train_data or job.test_data
    if source is not None and not _is_provider(source):
        if (config or config_args) and not has_user_layers(job):
            raise ConfigError("this model knows how to read its data; leave out --config and --config_args")
        reader = open_for_scoring(job, paths, scorer.saved.setup.classes, scorer.saved.setup.layout)
        scorer.check_inputs(reader.slots)
        return _in_their_columns(reader.rows(), scorer)
    if not config:
        raise ConfigError(
            "this model's data came from a Python provider, and nothing that a checkpoint names is run; "
            "pass the --config that names the provider"
        )
    job = run_config(config, config_args, paths)
    if job.test_data is None or not _is_provider(job.test_data):
        raise ConfigError(f"{config} names no provider; use the config that the model was trained with")
    provider = ProviderReader(job.test_data, job, training=False, seed=scorer.saved.setup.seed)
    for name, slot in scorer.slots.items():
        if (given := provider.slots.get(name)) != slot:
            raise ConfigError(
                f"data layer {name!r} got {slot} in training, but {provider.description} gives {given}; "
                "use the config and --config_args that the model was trained with"
            )
    return map(Rows, provider.every_sample())


def _in_their_columns(pieces: Iterator[Rows], scorer: Scorer) -> Iterator[Rows]:
    """Checks the top of each file that has no header."""
    checked = None
    for rows in pieces:
        if isinstance(rows, TableRows) and rows.block.by_position and rows.encoder is not checked:
            check_values_belong(rows, scorer.knows)
            checked = rows.encoder
        yield rows


def check_output(output: Path, paths: Sequence[str]) -> None:
    """Predictions must replace neither the data nor a part of a model."""
    if output.suffix in (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip"):
        raise ConfigError(
            "--output does not compress; write Parquet, or pipe standard output to a compressor"
        )
    target = output.resolve()
    in_checkpoint = any(
        (folder / MANIFEST).is_file() and (folder / DONE).is_file() for folder in target.parents
    )
    if in_checkpoint or (target.name == METRICS and target.exists()):
        raise ConfigError(
            f"--output={output} lies inside the model's checkpoint or its log; choose another path"
        )
    if target in (Path(path).resolve() for entry in paths for path in matches(entry)):
        raise ConfigError(f"--output={output} would replace the data; choose another path")


def _is_provider(source: DataSource) -> bool:
    return source.format in ("provider", "legacy_provider")


def batch_of_arrays(data: object, types: Mapping[str, SlotType]) -> Batch:
    """Checks the arrays, so that the kernels can trust them.

    `data` maps each data layer's name to its array. A model with one takes the bare array too.
    """
    if not isinstance(data, Mapping) and len(types) == 1:
        data = dict.fromkeys(types, data)
    if not isinstance(data, Mapping) or not data.keys() >= types.keys():
        raise DataError(f"the data must be a dict with an array for each of {', '.join(map(repr, types))}")
    slots, sizes = {}, {}
    for name, kind in types.items():
        if kind.depth:
            slots[name], sizes[name] = _sequences(repr(name), data[name], kind)
        else:
            slots[name] = _slot(repr(name), data[name], kind)
            sizes[name] = row_count(slots[name])
    if len(set(sizes.values())) > 1:
        raise DataError(f"the inputs differ in their number of samples: {sizes}")
    return Batch(slots, max(sizes.values()))


def sample_of_record(record: Mapping[str, Any], types: Mapping[str, SlotType]) -> Batch:
    """Like `batch_of_arrays`, for a dict with one sample's value for each data layer."""
    slots: dict[str, Slot] = {}
    for name, kind in types.items():
        if name not in record:
            raise DataError(f"the record needs a value for each of {', '.join(map(repr, types))}")
        if kind.depth or kind.kind in ("dense", "index"):
            slots |= batch_of_arrays([record[name]], {name: kind}).slots
        elif isinstance(given := record[name], Mapping):
            values = _finite(repr(name), shaped_numbers(repr(name), list(given.values()), (len(given),)))
            bags = checked_bags(list(given), [0, len(given)], values, kind.dim or None)
            slots[name] = Slot(bags.weights, bags.ids, bags.offsets)
        else:
            raise DataError(f"{name!r} is sparse, so it takes a dict from index to value")
    return Batch(slots, 1)


def _sequences(name: str, given: Any, kind: SlotType) -> tuple[Slot, int]:
    if kind.depth > 1 or kind.kind not in ("index", "dense"):
        raise DataError(f"{name} takes nested or sparse sequences; score them with `paddle-lite predict`")
    try:
        starts = np.cumsum([0, *map(len, given)])
        filled = [each for each in given if len(each)]
        nothing = np.empty((0, kind.dim) if kind.kind == "dense" else 0)
        steps = np.concatenate(filled) if filled else nothing
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a list with a sequence for each sample: {error}") from None
    slot = _slot(name, steps, kind)
    return Slot(slot.values, slot.ids, starts=starts), len(starts) - 1


def _slot(name: str, given: Any, kind: SlotType) -> Slot:
    if kind.kind == "index":
        return Slot(ids=checked_indices(name, given, kind.dim))
    is_sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(given)
    matrix = given if is_sparse else shaped_numbers(name, given, (None, None))
    if matrix.ndim != 2 or kind.dim not in (0, matrix.shape[1]):
        advice = "" if kind.kind == "dense" else "; column i is feature i, and indices are never shifted"
        raise DataError(f"{name} must have {kind.dim} columns, but has the shape {matrix.shape}{advice}")
    if kind.kind == "dense":
        return Slot(_finite(name, given.toarray() if is_sparse else matrix))

    from scipy.sparse import csr_array

    rows = given.tocsr() if is_sparse else csr_array(_finite(name, matrix))
    values = None if (rows.data == 1).all() else _finite(name, rows.data)
    bags = checked_bags(rows.indices, rows.indptr, values, kind.dim or None)
    return Slot(bags.weights, bags.ids, bags.offsets)


def _finite(name: str, array: Array) -> Floats:
    with np.errstate(over="ignore"):
        values = np.array(shaped_numbers(name, array, array.shape), np.float32, order="C")
    if not (finite := np.isfinite(values)).all():
        raise DataError(f"{name} holds {array.flat[finite.argmin()]}, which is not a finite float32 number")
    return values
