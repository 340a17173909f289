"""Settles a job's data sources: the config's own, with --train_data and --test_data applied."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from paddle_lite.config.draft import Draft, blaming
from paddle_lite.config.low_level.data_sources import CsvData, LibsvmData, has_samples
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import DataSource, checks
from paddle_lite.job.columns import from_json
from paddle_lite.job.entries import InMemory, Url, as_entry
from paddle_lite.nn.layer import type_of


def resolve_sources(
    draft: Draft, train_data: Sequence[str], test_data: Sequence[str]
) -> dict[str, DataSource]:
    """By "train" and "test". A role with no samples is left out."""
    resolved = {}
    for role, other, files in (("train", "test", train_data), ("test", "train", test_data)):
        declared = other if files and role not in draft.sources else role
        source = draft.sources.get(declared)
        is_held = any(isinstance(each, InMemory) for each in files)
        if source is None and files and any("columns" in each.options for each in draft.layers.values()):
            source = CsvData()
        if is_held and not (source and source.format in ("table", "libsvm", "generated_clicks")):
            source = _array_source(draft)
        if source is None:
            if files:
                raise ConfigError(
                    f"{draft.files[0]} does not say how to read --{role}_data; "
                    "add a source, such as TrainData(LibsvmData())"
                )
            continue
        if is_held and source.format == "table":
            columns = (
                from_json(x.options["columns"]) for x in draft.layers.values() if "columns" in x.options
            )
            files = [table_of(files[0], next((x.names[0] for x in columns if x.role == "label"), "label"))]
        # Real and made-up samples never meet in one job.
        if source.format == "generated_clicks" and (train_data or test_data):
            source = LibsvmData(None, source.options["features"], source.options["label"])
        if files:
            entries = _expanded(files, role) if source.format.endswith("provider") else tuple(files)
            source = replace(source, files=entries, list_file=None)
        if has_samples(source):
            with blaming(draft.places.get(declared, str(draft.files[0]))):
                resolved[role] = _bound_to_layers(source, draft)
    return resolved


def _array_source(draft: Draft) -> DataSource:
    """The label is what the first cost compares its prediction with."""
    for cost in (layer for layer in draft.layers.values() if type_of(layer).is_cost):
        if cost.references and (label := draft.layer(cost.references[0])).is_data:
            # v1's label layers often have size 1, whatever the number of classes.
            classes = max(label.size, draft.layer(cost.prediction).size)
            return DataSource(
                "arrays", options={"label": label.name, "classes": classes if classes > 1 else 0}
            )
    return DataSource("arrays", options={"label": None, "classes": 0})


def table_of(entry: Any, label: str) -> InMemory:
    """Converts the data, once for all its uses. Of `(X, y)`, y becomes the `label` column."""
    from paddle_lite.data.tabular.arrow import as_table, with_column

    try:
        if not (isinstance(entry.contents, tuple) and len(entry.contents) == 2):
            entry.contents = as_table(entry.contents)
            return InMemory.of(entry, entry.contents)
        table, labels = entry.contents = as_table(entry.contents[0]), entry.contents[1]
        return InMemory.of(entry, with_column(table, label, labels))
    except DataError as error:
        raise DataError(f"{entry}: {error}") from None


def _expanded(patterns: Sequence[str], role: str) -> tuple[str, ...]:
    """Readers of files expand globs themselves, but a provider gets each entry as it stands."""
    entries: list[str] = []
    for pattern in map(as_entry, patterns):
        is_glob = glob.escape(pattern) != pattern and not (
            isinstance(pattern, Url) or os.path.exists(pattern)
        )
        matches = sorted(glob.glob(pattern, recursive=True)) if is_glob else [pattern]
        if not matches:
            raise ConfigError(f"--{role}_data: no file matches {pattern!r}")
        entries += matches
    return tuple(entries)


def _bound_to_layers(source: DataSource, draft: Draft) -> DataSource:
    if source.format == "table":
        _check_columns(source, draft)
    if source.format not in ("libsvm", "libffm", "generated_clicks"):
        return source
    if "group" in source.options and draft.layer(source.options["group"]).options.get("fields") != 1:
        raise ConfigError("the group layer must hold one key a sample; declare it with group_column('qid')")
    features, label = (draft.layer(source.options[key]) for key in ("features", "label"))
    for layer in (features, label):
        if not layer.is_data:
            raise ConfigError(f"the data source fills {layer.name!r}, which is not a data layer")
    if source.format != "generated_clicks":
        return replace(source, options=source.options | {"classes": label.size if label.size > 1 else 0})
    if label.size != 2:
        raise ConfigError(f"generated clicks have 2 classes, not {label.size}; give files with --train_data")
    return source


def _check_columns(source: DataSource, draft: Draft) -> None:
    declared = [
        from_json(each.options["columns"]) for each in draft.layers.values() if "columns" in each.options
    ]
    if not declared:
        raise ConfigError("the config declares no columns; use label_column, key_columns or numeric_columns")
    if sum(columns.class_count > 0 and not columns.may_be_binary for columns in declared) > 1:
        raise ConfigError("only one label_column can have classes other than 0 and 1")
    by_file = source.options["file_labels"] is not None
    if by_file and sum(columns.role == "label" for columns in declared) != 1:
        raise ConfigError("file_labels needs exactly one label_column")
    if names := dict.fromkeys(source.options["names"]):
        read = [
            name for each in declared if not (by_file and each.role == "label") for name in each.column_names
        ]
        for name in [*read, *source.options["ids"]]:
            checks.one_of("column", name, names)
