"""Where the samples come from. A source with no files only says how to read --train_data or --test_data."""

from dataclasses import replace
from typing import Any

from paddle_lite.compat.python2.strings import as_str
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
    """Sets the source of the training data, as in `TrainData(CsvData("clicks.csv"))`.

    Paths are relative to the working directory. `--train_data` replaces the source's files, so a source with
    none only says how to read them. If the config has only one of `TrainData` and `TestData`, the other flag
    reuses its format. `async_load_data` has no effect.
    """
    _set_source("train", data_config, async_load_data)


def TestData(data_config: DataSource, async_load_data: bool | None = None) -> None:
    """Sets the source of the held-out data that the model is tested on. It takes what `TrainData` does.

    `--test_data` replaces the source's files. Without this call, those are read in the training data's
    format.
    """
    _set_source("test", data_config, async_load_data)


def _set_source(role: str, source: DataSource, async_load_data: bool | None) -> None:
    draft = current()
    if role in draft.sources and has_samples(draft.sources[role]):
        raise ConfigError(f"the {role} data is already set, at {draft.places[role]}")
    draft.sources[role] = checks.instance(f"the {role} data", source, DataSource, "LibsvmData(...)")
    draft.places[role] = current_place()
    draft.ignored += checks.given(async_load_data=async_load_data)


def has_samples(source: DataSource) -> bool:
    """Whether the source has data of its own, and does not only say how to read a flag's files."""
    return bool(source.files or source.list_file or source.format == "generated_clicks")


def listed_source(format: str, files: Any, options: dict[str, Any], provider_args: Any = None) -> DataSource:
    """`files` names a list file, or is a Python list of the entries themselves."""
    if files is None or isinstance(files, list | tuple):
        return DataSource(format, file_entries(files), None, options, provider_args)
    return DataSource(format, (), checks.text("the list file", files), options, provider_args)


def file_entries(files: Any) -> tuple[str, ...]:
    """Checks a path, a list of paths or None, and returns them as a tuple of strings."""
    return () if files is None else tuple(checks.text("a data file", each) for each in checks.as_list(files))


def provider_options(module: Any, function: Any) -> dict[str, Any]:
    """Checks the names of a provider's module and function, and returns them as a source's options."""
    return {
        "module": checks.text("the provider's module", module),
        "object": checks.text("the name of the provider's function", function),
    }


def PyData(
    files: Any = None,
    load_data_module: str | None = None,
    load_data_object: str | None = None,
    load_data_args: str | bytes = "",
    async_load_data: bool | None = None,
    *,
    type: str | None = None,
    file_group_queue_capacity: int | None = None,
    load_file_count: int | None = None,
    load_thread_num: int | None = None,
) -> DataSource:
    """A source that runs v1's older kind of provider, from `paddle.trainer.PyDataProviderWrapper`.

    - `files` names a file with one entry a line, or is a Python list of entries.
    - `load_data_module` and `load_data_object` name the provider's module and its function.
    - `load_data_args` is a string for its `init_hook`, or a pickled dict for `init_hook_wrapper`.
    - The other arguments have no effect.

    For a `@provider` of the newer kind, use `define_py_data_sources2`.
    """
    current().ignored += checks.given(
        async_load_data=async_load_data,
        type=type,
        file_group_queue_capacity=file_group_queue_capacity,
        load_file_count=load_file_count,
        load_thread_num=load_thread_num,
    )
    if isinstance(load_data_args, bytes):
        load_data_args = as_str(load_data_args)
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
    """A source of v1's dense text files. Each line is an integer label, from 0, and `feat_dim` numbers.

    `files` names a file with one path a line, or is a Python list of paths. The model's first input gets the
    numbers, and its second the label. `context_len` must be 0. `buffer_capacity` and `async_load_data` have
    no effect.
    """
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
    """A source of libsvm files, whose lines are `label [qid:n] index:value index:value ...`.

    - `paths` are paths or globs.
    - `features` is the data layer for the values. Its size is the largest index + 1, since indices are never
      shifted. If it is keyed, any index is a key.
    - `label` is the data layer for the label. Its size is the number of classes, or 1 for a real value.
    - `group` is a layer such as `group_column("qid")`, which gets each line's `qid:`.
    - `skip_bad_lines`, `cache` and `shuffle` are as in `CsvData`.
    """
    layers = _layer_options(**checks.given(features=features, label=label, group=group))
    return DataSource(
        "libsvm", file_entries(paths), options=layers | _reading_options(skip_bad_lines, cache, shuffle)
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
    """A source of libffm files, whose lines are `label field:index:value ...`.

    In a keyed `features` layer, the field and the index together name a feature. A layer of fixed size has a
    row for each index, and refuses training data in which two fields use the same one. With `shared_indices`,
    the index alone names a feature. The other arguments are those of `LibsvmData`.
    """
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
    """A source of CSV, TSV or other delimited text. It fills the layers of `key_columns` and the like.

    | Argument | Meaning |
    |---|---|
    | `paths` | Paths or globs. A Parquet file among them is read as Parquet |
    | `names` | Every column in order, for files whose header is absent or has other names |
    | `separator` | Any text. By default, whichever of tab, comma, semicolon, bar and `::` fits the file |
    | `header` | Whether a header comes first. By default the first line decides |
    | `quoting` | False makes `"` an ordinary character |
    | `skip_rows` | The lines to pass over at the top of each file |
    | `missing` | The words that stand for a missing value, besides an empty or null one |
    | `ids` | The columns that scoring passes through as text |
    | `file_labels` | Labels by file name, such as `{"*.pos*": 1, "*.neg*": 0}`, or `"name"` for that name |
    | `skip_bad_lines` | How many bad lines a pass may skip |
    | `cache` | Whether later passes read a temporary file of parsed samples |
    | `shuffle` | False trains in the order of the files, as for a log in time order |
    | `decimal` | `"."` or `","`. By default the file's numbers decide, and between commas it is a point |

    With one of `names` and no `separator`, each whole line is the value. By default the missing words are
    `?`, `NA`, `N/A`, `n/a`, `NaN`, `nan`, `null`, `NULL` and `\\N`.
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
        "table", file_entries(paths), options=options | _reading_options(skip_bad_lines, cache, shuffle)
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
    """A source of Parquet files, whose arguments are as in `CsvData`.

    Values become the keys that their text in a CSV file would give. So the model can also score CSV that has
    a header.
    """
    source = CsvData(paths, missing=missing, ids=ids, file_labels=file_labels)
    return replace(source, options=source.options | _reading_options(skip_bad_lines, cache, shuffle))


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
    """A source of made-up clicks in two classes, for trying a model with no data.

    Each of the `samples` has `ids_per_sample` ids, which follow a Zipf-like law, and a label that is drawn
    from a hidden logistic model. Each `stream` holds other samples of that model, so give the test data
    another. `features` and `label` name the data layers to fill.

    `--train_data` or `--test_data` turns generated clicks off, and its files are read as libsvm.
    """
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
