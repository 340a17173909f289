"""What a checkpoint holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from paddle_lite.checkpoint.choice import read_chosen
from paddle_lite.checkpoint.files import verify
from paddle_lite.checkpoint.layout import KEYS, STATE
from paddle_lite.data.sources import open_for_tables
from paddle_lite.errors import ConfigError, DataError, did_you_mean
from paddle_lite.job import Job, Parameter
from paddle_lite.job.columns import columns_of
from paddle_lite.machine import format_bytes
from paddle_lite.reports.text import aligned, printable
from paddle_lite.serving.explaining.explainer import Explainer
from paddle_lite.serving.jobs import prediction_layers
from paddle_lite.serving.saved import SavedModel
from paddle_lite.serving.scorer import Scorer
from paddle_lite.serving.sources import check_can_reread, declare_user_layers, rows_to_score
from paddle_lite.tables.arguments import thread_count
from paddle_lite.training.departures import departures

_MOST_CLASSES_SHOWN = 20


def describe(model: Path) -> str:
    """Checks every file first."""
    return read_chosen(model, lambda chosen: _description(SavedModel(chosen.path)))


def _description(saved: SavedModel) -> str:
    has_state = (saved.path / STATE).is_dir()  # a model may be shipped without it
    files = {
        name: checksum
        for name, checksum in saved.manifest.files.items()
        if has_state or not name.startswith(f"{STATE}/")
    }
    already_checked = {KEYS, *(parameter.name for parameter in saved.job.parameters)}
    for name in (name for name in files if name.partition("/")[0] not in already_checked):
        verify(saved.path / name, files[name])
    job, position, labels = saved.job, saved.manifest.position, saved.class_labels or []
    size = format_bytes(sum(checksum.size for checksum in files.values()))
    where = "the end" if position.end_of_pass else f"batch {position.batches:,}"
    facts = {
        "Checkpoint": f"{saved.path} ({size}; every file matches its checksum)",
        "Saved at": f"{where} of pass {position.pass_id}",
        "Trained": f"{position.step:,} steps, {position.total_samples:,} samples",
        "Best pass": position.best_metric
        and f"{position.best_pass}, with {position.best_metric}={position.best_score:g}",
        "Compact": "" if saved.manifest.dropped_rows is None else "yes, so it only scores",
        "Optimizer state": "" if has_state else "left out, so it cannot be resumed",
        "Batch size": str(job.batch_size),
        "Data": job.train_data.format if job.train_data else "",
        "Classes": ", ".join(labels[:_MOST_CLASSES_SHOWN])
        + (", ..." if len(labels) > _MOST_CLASSES_SHOWN else ""),
        "Prediction": ", ".join(prediction_layers(job)),
        "Seed": str(saved.setup.seed),
        "Build": ", ".join(f"{name} {value}" for name, value in saved.setup.build.items()),
    }
    parameters = [_parameter_row(saved, parameter) for parameter in job.parameters]
    departs = "Departs from dense" if any(row[-1] for row in parameters) else ""
    tables: list[list[tuple[object, ...]]] = [
        [(name, fact) for name, fact in facts.items() if fact],
        [("Layer", "Type", "Size", "Activation", "Reads"), *_layer_rows(job)],
        [("Parameter", "Kind", "Rows", "Width", "Rule", departs), *parameters],
    ]
    return "\n\n".join(map(aligned, tables))


def _layer_rows(job: Job) -> Iterator[tuple[object, ...]]:
    declared = columns_of(job)
    for layer in job.layers:
        reads = [source.layer for source in layer.inputs]
        if columns := declared.get(layer.name):
            reads = [*columns.names, *(feature.title for feature in columns.features)]
        activation = "" if layer.activation == "linear" else layer.activation
        yield layer.name, layer.type, layer.size or "keys", activation, ", ".join(reads)


def _parameter_row(saved: SavedModel, parameter: Parameter) -> tuple[object, ...]:
    kind = "keyed table" if parameter.keyed else "table" if parameter.name in saved.setup.tables else "dense"
    rule = parameter.optimizer and f"{parameter.optimizer.rule} at {parameter.optimizer.learning_rate:g}"
    shape = saved.row_count(parameter.name), parameter.width
    return parameter.name, kind, *shape, rule or "static", departures(parameter, saved.setup.tables)


def keys_of_values(saved: SavedModel, values: Mapping[str, str]) -> list[int]:
    """The keys that the reader makes of those columns' text, in every feature that reads just them."""
    declared = columns_of(saved.job)
    known = [each.column for columns in declared.values() for each in columns.simple_features]
    for column in values:
        if column not in known:
            raise ConfigError(
                f"the model makes no keys from a column {column!r}{did_you_mean(column, known)}"
            )
    if any(text != text.encode(errors="replace").decode() for text in values.values()):
        raise ConfigError("--value must be UTF-8 text")
    layers = []
    for layer in (layer for layer in saved.job.layers if layer.name in declared):
        features = tuple(
            feature
            for feature in declared[layer.name].features
            if {part.column for part in feature.parts or (feature,)} == values.keys()
        )
        if features:
            columns = replace(declared[layer.name], features=features)
            layers.append(replace(layer, options={"columns": columns.to_json()}))
    if not layers:
        raise ConfigError(
            f"no feature reads just {' and '.join(values)}; give one column, or each column of a cross"
        )
    job = replace(saved.job, layers=tuple(layers), inputs=tuple(layer.name for layer in layers))
    (rows,) = open_for_tables(job).rows_of_table({column: [text] for column, text in values.items()})
    return list(dict.fromkeys(key for keys in rows.keys().values() for key in keys.tolist()))


def look_up(saved: SavedModel, keys: Sequence[int], parameters: Sequence[str]) -> str:
    """A line for each key in each table that has it. A table that is not keyed takes it as a row's number."""
    lines = []
    for name in parameters or saved.setup.tables:
        values = saved.values(name)
        stored = saved.keys(name) if saved.parameter(name).keyed else np.arange(len(values))
        for key in keys:
            for row in values[stored == (key + 2**63) % 2**64 - 2**63]:
                lines.append(f"{printable(name)}\t{key}\t{' '.join(map(str, row))}")
    if not lines:
        raise DataError(f"no table of {saved.path} has the key {' or '.join(map(str, keys)) or 'of no text'}")
    return "\n".join(lines)


def strongest_features(
    saved: SavedModel, paths: Sequence[str], top: int, config: str, config_args: str
) -> str:
    """A table of the features that weigh most in those files."""
    check_can_reread(paths)
    declare_user_layers(saved, config, config_args)
    scorer = Scorer(saved, (), thread_count(None))
    read = partial(rows_to_score, scorer, paths, config, config_args)
    if not (found := Explainer(scorer).strongest(read, top)):
        raise DataError("no feature of the data moves a score; is it the kind that the model was trained on?")
    has_classes = found[0].label is not None
    lines = [(f"{each.weight:+.4g}", each.rows, *[each.label] * has_classes, each.feature) for each in found]
    return aligned([("Weight", "Rows", *["Class"] * has_classes, "Feature"), *lines])
