"""Reads Parquet files and Arrow tables into blocks of cells. Importing this module imports pyarrow."""

import glob
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from paddle_lite.data.files import opened
from paddle_lite.data.tabular.arrow_text import (
    NOT_CONVERTIBLE,
    WHAT_IS_READ,
    blocks_of,
    text_of,
)
from paddle_lite.data.tabular.arrow_text import ArrowColumns as ArrowColumns
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.errors import DataError
from paddle_lite.job.entries import InMemory, Url

_PARQUET_ROWS, _TABLE_ROWS = 1 << 13, 1 << 17  # that are converted at once
_REQUEST_BYTES = 2 << 20  # for each column of a file at a URL


@contextmanager
def open_parquet(path: str) -> Iterator[tuple[Any, Callable[[], None]]]:
    """The ParquetFile, and the check that it has not changed."""
    from pyarrow import parquet

    try:
        with opened(path, _REQUEST_BYTES) as (file, check):
            # Arrow reads its own files without the GIL.
            raw, buffer = (file, _REQUEST_BYTES) if isinstance(path, Url) else (pa.OSFile(path), 1 << 16)
            with parquet.ParquetFile(raw, pre_buffer=False, buffer_size=buffer) as opened_file:
                yield opened_file, check
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path}: cannot read the Parquet file ({error})") from None


def partitions_of(path: str) -> dict[str, str]:
    """The columns that the names of its folders hold, as in `day=2024-05-01/`."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in path.split("/")[:-1] if "=" in folder)
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def read_parquet(path: str, columns: ArrowColumns) -> Iterator[CellBlock]:
    """Streams those columns of a Parquet file and of its partition."""
    with open_parquet(path) as (file, check):
        stored = file.schema_arrow.names
        constants = {name: value for name, value in partitions_of(path).items() if name not in stored}
        names = [*stored, *constants]
        read = {names[place] for place in columns.places(names, path).values()}

        def with_constants(batch: Any) -> Any:
            for name in read & constants.keys():
                batch = batch.append_column(name, pa.repeat(constants[name], batch.num_rows))
            return batch

        batches = file.iter_batches(_PARQUET_ROWS, columns=sorted(read - constants.keys()), use_threads=False)
        for block in blocks_of(map(with_constants, batches), columns, path):
            check()
            yield block


def stored_names(path: str, entry: str) -> list[str]:
    """The columns of a table in memory, or of a Parquet file and its partition.

    `entry` is what the user wrote. As for Spark, only the folders below it give partition columns.
    """
    if isinstance(path, InMemory):
        return list(map(str, getattr(path.contents, "column_names", path.contents)))
    with open_parquet(path) as (file, _):
        names: list[str] = file.schema_arrow.names
    named = {name for name, value in partitions_of(f"{entry}/").items() if glob.escape(value) == value}
    return list(dict.fromkeys([*names, *(name for name in partitions_of(path) if name not in named)]))


def as_table(data: Any) -> Any:
    """An Arrow table of whatever `read_table` takes, or if Arrow cannot hold all its columns, a mapping."""
    if hasattr(data, "to_frame"):  # one column of a data frame
        data = data.to_frame()
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        for name, values in data.items():
            if isinstance(values, str | bytes):  # Arrow would make a row of each character
                raise DataError(f"column {name!r} must be a list with a value for each row, not one text")
    try:
        if _is_plain_pandas(data):
            return _with_plain_categories(pa.table({name: _array_of(each) for name, each in data.items()}))
        return _with_plain_categories(pa.table(data))
    except NOT_CONVERTIBLE as error:
        if hasattr(data, "items"):
            return data
        raise _not_a_table(error) from None


def _is_plain_pandas(data: Any) -> bool:
    """Whether it is a data frame of which Arrow would take just the columns, under their own names."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(data, pandas.DataFrame) and isinstance(data.index, pandas.RangeIndex)):
        return False
    return data.columns.is_unique and all(isinstance(name, str) for name in data.columns)


def _array_of(column: Any) -> Any:
    """Arrow's own way with a data frame is several times slower, mostly in marking its nulls."""
    if column.dtype == np.float64:  # A NaN is read as a null anyway.
        return pa.array(column.values, from_pandas=False)
    if column.dtype.name != "category":
        return pa.array(column)
    empty, codes = pa.array(column.array[:0]), np.ascontiguousarray(column.array.codes)
    buffers = [pa.py_buffer(np.packbits(codes >= 0, bitorder="little")), pa.py_buffer(codes)]
    return pa.DictionaryArray.from_buffers(empty.type, len(codes), buffers, empty.dictionary)


def _with_plain_categories(table: Any) -> Any:
    """polars keeps the names of categories as views, which Arrow cannot look up."""
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and pa.types.is_string_view(field.type.value_type):
            plain = table.column(place).cast(pa.dictionary(field.type.index_type, pa.large_string()))
            table = table.set_column(place, field.name, plain)
    return table


def with_column(table: Any, name: str, values: Any) -> Any:
    """What `as_table` gave, with the labels of `(X, y)` beside it."""
    columns = dict(
        zip(table.column_names, table.columns, strict=True) if isinstance(table, pa.Table) else table.items()
    )
    if name in columns:
        raise DataError(f"X has the label's column {name!r}, and y is given too; leave out one of the two")
    if (rows := len(next(iter(columns.values()), values))) != len(values):
        raise DataError(f"X has {rows:,} rows, but y has {len(values):,}")
    return as_table(columns | {name: values})


def _not_a_table(error: Exception) -> DataError:
    return DataError(f"expected an Arrow table, a data frame or a dict of columns ({error})")


def read_table(data: Any, columns: ArrowColumns, source: str = "the table") -> Iterator[CellBlock]:
    """`data` is anything that `pyarrow.table` takes, and its lists may mix kinds of value."""
    table = as_table(data)
    try:
        table = table if isinstance(table, pa.Table) else _column_by_column(table, columns, source)
    except DataError:
        raise
    except NOT_CONVERTIBLE as error:
        raise _not_a_table(error) from None
    columns.places(table.schema.names, source)
    return blocks_of(table.to_batches(_TABLE_ROWS), columns, source)


def _column_by_column(table: Any, columns: ArrowColumns, source: str) -> Any:
    """No one Arrow type holds 2**63 beside -1, or 7 beside "guest", but text does."""
    stored, values = zip(*table.items(), strict=True)
    arrays = {}
    for name, place in columns.places(list(map(str, stored)), source).items():
        try:
            arrays[name] = pa.array(values[place])
        except NOT_CONVERTIBLE:
            separator = columns.separators.get(name)
            try:
                arrays[name] = pa.array([text_of(x, separator, columns.canonical) for x in values[place]])
            except NOT_CONVERTIBLE as error:
                raise DataError(f"{source}: cannot read column {name!r} ({error}); {WHAT_IS_READ}") from None
    return pa.table(arrays)
