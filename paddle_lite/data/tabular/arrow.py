"""Reads Parquet files and Arrow tables into blocks of cells. Importing this module imports pyarrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paddle_lite.data.files import unchanged
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.column_names import folded, no_such_column, places_of
from paddle_lite.errors import DataError

_BLOCK_ROWS = 8192
_BLOCK_BYTES = 64 << 20  # of text, well within the int32 bounds of cells
_NOT_CONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class ArrowColumns:
    """The columns to read, and how."""

    names: Sequence[str]
    separators: Mapping[str, str]  # these join the items of list columns
    aliases: Mapping[str, str]  # the names that the training files' headers had
    canonical: bool  # whether times and decimals lose the zeros that only their type adds

    def places(self, stored: Sequence[str], source: str) -> dict[str, int]:
        places = places_of(self.names, [self.aliases.get(folded(name), name) for name in stored], source)
        places |= places_of(self.names, stored, source)
        if lacking := [name for name in self.names if name not in places]:
            raise DataError(f"{source}: {no_such_column(lacking[0], stored)}")
        return {name: places[name] for name in self.names}


def read_parquet(path: str, columns: ArrowColumns) -> Iterator[CellBlock]:
    """Streams those columns of a Parquet file."""
    from pyarrow import parquet

    try:
        with pa.OSFile(path) as raw, unchanged(raw.fileno(), path) as check:
            file = parquet.ParquetFile(raw, pre_buffer=False, buffer_size=1 << 16)
            stored = file.schema_arrow.names
            read = sorted({stored[place] for place in columns.places(stored, path).values()})
            for block in _blocks(
                file.iter_batches(_BLOCK_ROWS, columns=read, use_threads=False), columns, path
            ):
                check()
                yield block
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path}: cannot read the Parquet file ({error})") from None


def read_table(table: Any, columns: ArrowColumns) -> Iterator[CellBlock]:
    """`table` is anything that `pyarrow.table` takes, and its lists may mix kinds of value."""
    if isinstance(table, Mapping):
        for name, values in table.items():
            if isinstance(values, str | bytes):  # Arrow would make a row of each character
                raise DataError(f"column {name!r} must be a list with a value for each row, not one text")
    try:
        table = _as_table(table, columns)
    except DataError:
        raise
    except _NOT_CONVERTIBLE as error:
        raise DataError(f"expected an Arrow table, a data frame or a dict of columns ({error})") from None
    columns.places(table.schema.names, "the table")
    return _blocks(table.to_batches(_BLOCK_ROWS), columns, "the table")


def _as_table(table: Any, columns: ArrowColumns) -> Any:
    try:
        return pa.table(table)
    except _NOT_CONVERTIBLE:
        if not hasattr(table, "items"):
            raise
    # No one Arrow type holds 2**63 beside -1, or 7 beside "guest", but text does.
    stored, values = zip(*table.items(), strict=True)
    arrays = {}
    for name, place in columns.places(list(map(str, stored)), "the table").items():
        try:
            arrays[name] = pa.array(values[place])
        except _NOT_CONVERTIBLE:
            separator = columns.separators.get(name)
            arrays[name] = pa.array([_text_of(x, separator, columns.canonical) for x in values[place]])
    return pa.table(arrays)


def _text_of(value: Any, separator: str | None, canonical: bool) -> str:
    if type(value) in (int, str):
        return str(value)
    if separator and isinstance(value, list | tuple):
        return separator.join(_text_of(item, None, canonical) for item in value)
    return str(_as_text(pa.array([value], from_pandas=True), separator, canonical)[0].as_py())


def _blocks(batches: Iterable[Any], columns: ArrowColumns, source: str) -> Iterator[CellBlock]:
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
                    "a column holds numbers or text, or lists for multi_valued"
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
