"""Reads Parquet files and Arrow tables into blocks of cells. Importing this module imports pyarrow."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paddle_lite.data.files import opened
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.column_names import folded, no_such_column, places_of
from paddle_lite.data.tabular.records import plain_text
from paddle_lite.errors import DataError
from paddle_lite.job.entries import Url

_BLOCK_ROWS = 8192
_BLOCK_BYTES = 64 << 20  # of text, well within the int32 bounds of cells
_REQUEST_BYTES = 2 << 20  # for each column of a file at a URL
_WHAT_IS_READ = "a column holds numbers or text, or lists for multi_valued"
NOT_CONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class ArrowColumns:
    """The columns to read, and how."""

    names: Sequence[str]
    separators: Mapping[str, str]  # these join the items of list columns
    aliases: Mapping[str, str]  # the names that the training files' headers had
    canonical: bool  # whether times and decimals lose the zeros that only their type adds

    def found(self, stored: Sequence[str], source: str) -> dict[str, int]:
        """The places of those that are stored."""
        places = places_of(self.names, [self.aliases.get(folded(name), name) for name in stored], source)
        return places | places_of(self.names, stored, source)

    def places(self, stored: Sequence[str], source: str) -> dict[str, int]:
        places = self.found(stored, source)
        if lacking := [name for name in self.names if name not in places]:
            raise DataError(f"{source}: {no_such_column(lacking[0], stored)}")
        return {name: places[name] for name in self.names}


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

        batches = file.iter_batches(_BLOCK_ROWS, columns=sorted(read - constants.keys()), use_threads=False)
        for block in blocks_of(map(with_constants, batches), columns, path):
            check()
            yield block


def as_table(data: Any) -> Any:
    """An Arrow table of whatever `read_table` takes, or if Arrow cannot hold all its columns, a mapping."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        for name, values in data.items():
            if isinstance(values, str | bytes):  # Arrow would make a row of each character
                raise DataError(f"column {name!r} must be a list with a value for each row, not one text")
    try:
        return _with_plain_categories(pa.table(data))
    except NOT_CONVERTIBLE as error:
        if hasattr(data, "items"):
            return data
        raise _not_a_table(error) from None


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
    return blocks_of(table.to_batches(_BLOCK_ROWS), columns, source)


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
                raise DataError(f"{source}: cannot read column {name!r} ({error}); {_WHAT_IS_READ}") from None
    return pa.table(arrays)


def text_of(value: Any, separator: str | None, canonical: bool) -> str:
    """One value as its cell holds it."""
    with suppress(ValueError):
        return value if type(value) is str else plain_text(value)
    if separator and isinstance(value, list | tuple):
        return separator.join(text_of(item, None, canonical) for item in value)
    return str(_as_text(pa.array([value], from_pandas=True), separator, canonical)[0].as_py())


def blocks_of(batches: Iterable[Any], columns: ArrowColumns, source: str) -> Iterator[CellBlock]:
    """Those columns of Arrow's record batches."""
    first_row, places = 1, None
    for batch in batches:
        texts, places = [], places or columns.places(batch.schema.names, source)
        for name, place in places.items():
            try:
                texts.append(_as_text(batch.column(place), columns.separators.get(name), columns.canonical))
            except pa.ArrowException as error:
                stored = batch.schema.field(place)
                raise DataError(
                    f"{source}: cannot read column {stored.name!r}, of type {stored.type} ({error}); "
                    + _WHAT_IS_READ
                ) from None
        if batch.num_rows:
            yield from _joined(texts, list(places), source, first_row)
        first_row += batch.num_rows


def _as_text(values: Any, separator: str | None, canonical: bool) -> Any:
    """As a CSV file would hold them, with nothing for null. Equal values give equal text."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    elif pa.types.is_run_end_encoded(values.type):
        values = pc.run_end_decode(values)
    if separator and hasattr(values.type, "value_field"):  # any kind of list
        lists = values.cast(pa.large_list(values.type.value_type))
        items = pa.LargeListArray.from_arrays(lists.offsets, _as_text(lists.values, None, canonical))
        values = pc.if_else(
            lists.is_valid(), pc.binary_join(items, pa.scalar(separator, pa.large_string())), None
        )
    text = values.cast(pa.large_string())
    if pa.types.is_floating(values.type):
        # Data frames keep whole numbers as floats once one is missing, and Arrow writes 1e+10 for those.
        numbers = values.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63))
        digits = pc.if_else(whole, numbers, None).cast(pa.int64()).cast(pa.large_string())
        text = pc.if_else(pc.is_nan(numbers), None, pc.coalesce(digits, text))
    elif canonical and (pa.types.is_decimal(values.type) or pa.types.is_temporal(values.type)):
        # Arrow pads a fraction to the scale or the unit of its type, and writes 0E-18 for zero.
        text = pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0*)([ZE+-].*)?$", r"\1\2")
        text = pc.replace_substring_regex(text, r"^0E.*", "0")
    return text.fill_null("")


def _joined(texts: list[Any], columns: list[str], source: str, first_row: int) -> Iterator[CellBlock]:
    """Writes the rows as lines, so that a line end follows every cell."""
    lengths = np.stack([pc.binary_length(each).to_numpy() for each in texts], axis=1)
    ends = np.cumsum(lengths + 1)
    rows, width = lengths.shape
    if ends[-1] > _BLOCK_BYTES:
        if rows == 1:
            raise DataError(f"{source}, row {first_row}: the row is longer than the limit of 64 MiB")
        half = rows // 2
        yield from _joined([each[:half] for each in texts], columns, source, first_row)
        yield from _joined([each[half:] for each in texts], columns, source, first_row + half)
        return
    nothing, line_end = (pa.scalar(each, pa.large_string()) for each in ("", "\n"))
    text = pc.binary_join_element_wise(*texts, nothing, line_end).buffers()[2].to_pybytes()
    bounds = np.empty((len(ends), 2), np.int32)
    bounds[:, 1] = ends - 1
    bounds[:, 0] = bounds[:, 1] - lengths.ravel()
    places = {column: place for place, column in enumerate(columns)}
    numbers = np.arange(rows)
    yield CellBlock(source, text, bounds, numbers * width, width, places, numbers + first_row, unit="row")
