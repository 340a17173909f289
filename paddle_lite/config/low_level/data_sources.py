"""Where the samples come from. A source with no files only says how to read --train_data or --test_data."""

from dataclasses import replace
from typing import Any

from paddle_lite.compat.user_code import current_place
from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, checks
from paddle_lite.job.columns import MISSING

__all__ = [
    "CsvData",
    "GeneratedClicks",
    "LibffmData",
    "LibsvmData",
    "ParquetData",
    "PyData",
    "SimpleData",
    "TestData",
    "TrainData",
]


def TrainData(data_config: DataSource, async_load_data: bool | None = None) -> None:
    _set_source("train", data_config, async_load_data)


def TestData(data_config: DataSource, async_load_data: bool | None = None) -> None:
    _set_source("test", data_config, async_load_data)


def _set_source(role: str, source: DataSource, async_load_data: bool | None) -> None:
    draft = current()
    if role in draft.sources and has_samples(draft.sources[role]):
        raise ConfigError(f"the {role} data is already set, at {draft.places[role]}")
    draft.sources[role] = checks.instance(f"the {role} data", source, DataSource, "LibsvmData(...)")
    draft.places[role] = current_place()
    draft.ignored += checks.given(async_load_data=async_load_data)


def has_samples(source: DataSource) -> bool:
    return bool(source.files or source.list_file or source.format == "generated_clicks")


def listed_source(format: str, files: Any, options: dict[str, Any], provider_args: Any = None) -> DataSource:
    """`files` names a list file, or is a Python list of the entries themselves."""
    if files is None or isinstance(files, list | tuple):
        return DataSource(format, _entries(files), None, options, provider_args)
    return DataSource(format, (), checks.text("the list file", files), options, provider_args)


def _entries(files: Any) -> tuple[str, ...]:
    return () if files is None else tuple(checks.text("a data file", each) for each in checks.as_list(files))


def provider_options(module: Any, function: Any) -> dict[str, Any]:
    return {
        "module": checks.text("the provider's module", module),
        "object": checks.text("the name of the provider's function", function),
    }


def PyData(
    files: Any = None,
    load_data_module: str | None = None,
    load_data_object: str | None = None,
    load_data_args: str = "",
    async_load_data: bool | None = None,
) -> DataSource:
    """A provider of the older kind, written with `paddle.trainer.PyDataProviderWrapper`."""
    current().ignored += checks.given(async_load_data=async_load_data)
    options = provider_options(load_data_module, load_data_object)
    options["args"] = checks.text("load_data_args", load_data_args) if load_data_args else ""
    return listed_source("legacy_provider", files, options)


def SimpleData(
    files: Any = None,
    feat_dim: int | None = None,
    context_len: int = 0,
    buffer_capacity: int | None = None,
    async_load_data: bool | None = None,
) -> DataSource:
    """Text lines of an integer label and `feat_dim` numbers."""
    if context_len:
        raise ConfigError("SimpleData reads one sample a line, so context_len must be 0")
    current().ignored += checks.given(buffer_capacity=buffer_capacity, async_load_data=async_load_data)
    return listed_source("simple", files, {"feat_dim": checks.whole("feat_dim", feat_dim)})


def LibsvmData(
    paths: Any = None,
    features: str | LayerOutput = "features",
    label: str | LayerOutput = "label",
    group: str | LayerOutput | None = None,
    skip_bad_lines: int = 0,
    cache: bool = True,
    shuffle: bool = True,
) -> DataSource:
    """libsvm files, as paths or globs. The label layer's size is the class count, or 1 for a real value.

    `features` may be a keyed data layer, and `group` is a keyed data layer of one field that gets `qid:`.
    """
    layers = _layer_options(**checks.given(features=features, label=label, group=group))
    return DataSource(
        "libsvm", _entries(paths), options=layers | _reading_options(skip_bad_lines, cache, shuffle)
    )


def LibffmData(
    paths: Any = None,
    features: str | LayerOutput = "features",
    label: str | LayerOutput = "label",
    skip_bad_lines: int = 0,
    cache: bool = True,
    shuffle: bool = True,
    shared_indices: bool = False,
) -> DataSource:
    """Lines of `label field:index:value ...`. With `shared_indices`, the index alone names a feature."""
    source = LibsvmData(paths, features, label, None, skip_bad_lines, cache, shuffle)
    shared = {"shared_indices": True} if checks.boolean("shared_indices", shared_indices) else {}
    return replace(source, format="libffm", options=source.options | shared)


def CsvData(
    paths: Any = None,
    names: Any = None,
    separator: str | None = None,
    header: bool | None = None,
    quoting: bool = True,
    skip_rows: int = 0,
    missing: Any = MISSING,
    ids: Any = (),
    file_labels: Any = None,
    skip_bad_lines: int = 0,
    cache: bool = True,
    shuffle: bool = True,
    decimal: str | None = None,
) -> DataSource:
    """Delimited text, for the data layers that `label_column`, `key_columns` and the like declare.

    names           every column in order, for files whose header is absent or has other names.
                    With one name and no separator, each whole line is the value
    separator       any text; by default whichever of tab , ; | and :: fits the file
    header          whether a header comes first; by default the first line decides
    quoting         False makes " an ordinary character
    skip_rows       lines to pass over at the top of each file
    missing         what stands for a missing value, besides nothing at all
    ids             columns that scoring passes through as text
    file_labels     labels for files that hold none: {"*.pos*": 1, "*.neg*": 0}, or "name" for the file's name
    skip_bad_lines  how many bad lines a pass may skip
    cache           whether later passes read a temporary file of parsed samples
    shuffle         False trains in the order of the files, as for a log in time order
    decimal         "." or ","; by default the file's numbers decide, and between commas it is a point

    A Parquet file among the paths is read as Parquet.
    """
    listed = [
        checks.text("a column's name", each) for each in ([] if names is None else checks.as_list(names))
    ]
    if len({name.casefold() for name in listed}) < len(listed):
        raise ConfigError(f"names lists a column twice: {listed}")
    if separator is not None and set(checks.text("separator", separator)) & set('\r\n"\0.+-0123456789'):
        raise ConfigError(f"a separator cannot hold a line end, a quote or part of a number: {separator!r}")
    options = {
        "names": listed,
        "separator": separator,
        "header": None if header is None else checks.boolean("header", header),
        "quoting": checks.boolean("quoting", quoting),
        "skip_rows": checks.whole("skip_rows", skip_rows, least=0),
        "missing": [checks.text("a missing value", each) for each in checks.as_list(missing) if each != ""],
        "ids": [checks.text("an id column", each) for each in checks.as_list(ids)],
        "file_labels": _file_labels(file_labels),
    }
    if decimal is not None:
        options["decimal"] = checks.one_of("decimal mark", decimal, (".", ","))
    return DataSource(
        "table", _entries(paths), options=options | _reading_options(skip_bad_lines, cache, shuffle)
    )


def ParquetData(
    paths: Any = None,
    missing: Any = MISSING,
    ids: Any = (),
    file_labels: Any = None,
    skip_bad_lines: int = 0,
    cache: bool = True,
    shuffle: bool = True,
) -> DataSource:
    """Parquet files, with the arguments of `CsvData`. The model can score CSV that has a header, too."""
    return CsvData(
        paths,
        missing=missing,
        ids=ids,
        file_labels=file_labels,
        skip_bad_lines=skip_bad_lines,
        cache=cache,
        shuffle=shuffle,
    )


def _file_labels(labels: Any) -> Any:
    if labels is None or labels == "name":
        return labels
    if not isinstance(labels, dict) or not labels:
        raise ConfigError(f'file_labels must be "name" or a dict such as {{"*.pos": 1}}, not {labels!r}')
    return [[checks.text("a file's pattern", pattern), str(label)] for pattern, label in labels.items()]


def _reading_options(skip_bad_lines: int, cache: bool, shuffle: bool) -> dict[str, Any]:
    if isinstance(skip_bad_lines, bool):
        raise ConfigError("skip_bad_lines is the most lines that a pass may skip, as in skip_bad_lines=100")
    return {
        "skip_bad_lines": checks.whole("skip_bad_lines", skip_bad_lines, least=0),
        "cache": checks.boolean("cache", cache),
        **({} if checks.boolean("shuffle", shuffle) else {"shuffle": False}),
    }


def GeneratedClicks(
    samples: int,
    ids_per_sample: int = 39,
    stream: int = 0,
    features: str | LayerOutput = "features",
    label: str | LayerOutput = "label",
) -> DataSource:
    """Made-up clicks. Each stream holds different samples of the same hidden model."""
    options = {
        "samples": checks.whole("samples", samples),
        "ids_per_sample": checks.whole("ids_per_sample", ids_per_sample),
        "stream": checks.whole("stream", stream, least=0),
    }
    return DataSource("generated_clicks", options=_layer_options(features=features, label=label) | options)


def _layer_options(**layers: str | LayerOutput) -> dict[str, Any]:
    return {
        key: layer.name if isinstance(layer, LayerOutput) else checks.text(key, layer)
        for key, layer in layers.items()
    }
