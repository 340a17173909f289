"""Opens the reader that a job's data source names."""

from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, cast

from paddle_lite.data.bad_lines import Report
from paddle_lite.data.file_reader import FileReader, Reading
from paddle_lite.data.labels import Classes, LabelExchange
from paddle_lite.data.reader import Reader, layer_size
from paddle_lite.data.tabular.known_layout import KnownLayout
from paddle_lite.data.tabular.reader import TabularReader
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, Job
from paddle_lite.job.entries import InMemory

# Each is imported when a job first needs it, which shortens every start.
_FILE_READERS = {
    "table": "tabular.reader:TabularReader",
    "arrays": "array_reader:ArrayReader",
    "libsvm": "text.libsvm:LibsvmReader",
    "libffm": "text.libsvm:LibsvmReader",
    "simple": "text.simple:SimpleReader",
    "images": "images.reader:ImageReader",
    "bosen_dense": "bosen:LabelledRowsReader",
    "bosen_binary": "bosen:BinaryRowsReader",
    "bosen_pairs": "bosen:PairsReader",
}
_OTHER_READERS = {
    "provider": "providers.reader:ProviderReader",
    "legacy_provider": "providers.reader:ProviderReader",
    "generated_clicks": "generated_clicks:GeneratedClicks",
}


def _reader_type(format: str) -> Any:
    return resolve_name(f"{__package__}.{(_FILE_READERS | _OTHER_READERS)[format]}")


def _file_reader(format: str, source: DataSource, job: Job, reading: Reading) -> FileReader:
    return cast(FileReader, _reader_type(format)(source, job, reading))


def open_source(
    source: DataSource,
    job: Job,
    *,
    training: bool,
    seed: int,
    classes: Classes | None = None,
    adds_classes: bool = False,
    exchange_labels: LabelExchange | None = None,
    layout: KnownLayout | None = None,
    rereads: bool | None = None,
) -> Reader:
    """`classes` and `layout` are those of the training data's reader, or of a saved model."""
    reader: Reader
    if source.format in _FILE_READERS:
        reading = Reading(training, seed, classes, layout=layout, rereads=rereads)
        reading = replace(reading, adds_classes=adds_classes, exchange_labels=exchange_labels)
        is_array = source.format != "table" and any(isinstance(each, InMemory) for each in source.files)
        reader = _file_reader("arrays" if is_array else source.format, source, job, reading)
    elif source.format in _OTHER_READERS:
        reader = _reader_type(source.format)(source, job, training=training, seed=seed)
    else:
        raise ConfigError(f"there is no reader for the data format {source.format!r}")
    for name in job.inputs:
        _check_slot(reader, job, name)
    return reader


def open_for_scoring(
    job: Job, paths: Sequence[str], classes: Classes | None = None, layout: KnownLayout | None = None
) -> FileReader:
    """Its `rows()` give one sample for each row of the files, which have the training data's format.

    Its `slots` have no label, weight or group, which the files may lack. No line is ever skipped.
    """
    source = job.train_data or job.test_data
    if source is not None and source.format == "generated_clicks":
        source = replace(source, format="libsvm", options=source.options | {"classes": 2})
    source = replace(_readable(source), files=tuple(paths), list_file=None)
    return _file_reader(source.format, source, job, Reading(classes=classes, labelled=False, layout=layout))


def open_for_tables(
    job: Job, classes: Classes | None = None, layout: KnownLayout | None = None
) -> TabularReader:
    """Like `open_for_scoring`, for the `rows_of_table` of data in memory."""
    source = job.train_data or job.test_data
    if source is None or source.format != "table":
        raise ConfigError("this model declares no columns, so it cannot read a table")
    return TabularReader(
        source, job, Reading(classes=classes, labelled=False, layout=layout), has_files=False
    )


def open_for_checking(
    source: DataSource,
    job: Job,
    on_bad_line: Report,
    *,
    training: bool,
    classes: Classes | None = None,
    layout: KnownLayout | None = None,
) -> FileReader:
    """Its `rows()` hold what training would read, in order. `on_bad_line` gets the lines left out."""
    reading = Reading(training, classes=classes, on_bad_line=on_bad_line, layout=layout)
    reader = _file_reader(_readable(source).format, source, job, reading)
    for name in job.inputs:
        _check_slot(reader, job, name)
    return reader


def _readable(source: DataSource | None) -> DataSource:
    if source is None or source.format not in _FILE_READERS.keys() - {"arrays"}:
        raise ConfigError("this model's data does not come from CSV, Parquet, libsvm or SimpleData files")
    return source


def _check_slot(reader: Reader, job: Job, name: str) -> None:
    if name not in reader.slots:
        raise ConfigError(
            f"data layer {name!r} gets nothing: {reader.description} gives {list(reader.slots)}"
        )
    slot, size = reader.slots[name], layer_size(job, name)
    if slot.kind == "index":
        # v1 never checked a label layer's size, so it matters only where the ids choose a parameter's rows.
        chooses_rows = any(
            each.layer == name and each.parameter for layer in job.layers for each in layer.inputs
        )
        fits = slot.dim <= size or not chooses_rows
    else:
        fits = slot.dim in (0, size)  # the network refuses keys, if a layer reads them as something else
    if not fits:
        raise ConfigError(
            f"data layer {name!r} has size {size}, but {reader.description} gives it {slot.kind} values of "
            f"dimension {slot.dim}; make the two equal"
        )
