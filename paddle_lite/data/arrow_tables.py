"""Reads Parquet files and Arrow tables into blocks of cells. Importing this module imports pyarrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paddle_lite.data.blocks import Block
from paddle_lite.data.delimited_layout import no_such_column, place_of
from paddle_lite.errors import DataError

_BLOCK_ROWS = 8192
_BLOCK_BYTES = 64 << 20  # of text, well within the int32 bounds of cells


def read_parquet(path: str, columns: Sequence[str], separators: Mapping[str, str]) -> Iterator[Block]:
    """`separators` join the items of list columns."""
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            names = _stored_names(file.schema_arrow, columns, path)
            batches = file.iter_batches(_BLOCK_ROWS, columns=sorted(set(names.values())), use_threads=False)
            yield from _blocks(batches, names, separators, path)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path}: cannot read the Parquet file ({error})") from None


def read_table(table: Any, columns: Sequence[str], separators: Mapping[str, str]) -> Iterator[Block]:
    """`table` is anything that `pyarrow.table` takes."""
    if isinstance(table, Mapping):
        for name, values in table.items():
            if isinstance(values, str | bytes):  # Arrow would make a row of each character
                raise DataError(f"column {name!r} must be a list with a value for each row, not one text")
    try:
        table = pa.table(table)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"expected an Arrow table, a data frame or a dict of columns ({error})") from None
    names = _stored_names(table.schema, columns, "the table")
    return _blocks(table.to_batches(_BLOCK_ROWS), names, separators, "the table")


def _stored_names(schema: Any, columns: Sequence[str], source: str) -> dict[str, str]:
    names = {}
    for column in columns:
        if (place := place_of(column, schema.names, source)) is None:
            raise DataError(f"{source}: {no_such_column(column, schema.names)}")
        names[column] = schema.names[place]
    return names


def _blocks(
    batches: Iterable[Any], names: dict[str, str], separators: Mapping[str, str], source: str
) -> Iterator[Block]:
    first_row = 1
    for batch in batches:
        texts = []
        for column, stored in names.items():
            try:
                texts.append(_as_text(batch.column(stored), separators.get(column)))
            except pa.ArrowException as error:
                kind = batch.column(stored).type
                raise DataError(
                    f"{source}: cannot read column {stored!r}, of type {kind} ({error}); "
                    "a column holds numbers or text, or lists for multi_valued"
                ) from None
        if batch.num_rows:
            yield from _joined(texts, list(names), source, first_row)
        first_row += batch.num_rows


def _as_text(values: Any, separator: str | None) -> Any:
    """As a CSV file would hold them, with nothing for null."""
    if separator and hasattr(values.type, "value_field"):  # any kind of list
        lists = values.cast(pa.large_list(values.type.value_type))
        items = pa.LargeListArray.from_arrays(lists.offsets, _as_text(lists.values, None))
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
    return text.fill_null("")


def _joined(texts: list[Any], columns: list[str], source: str, first_row: int) -> Iterator[Block]:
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
    yield Block(source, text, bounds, numbers * width, width, places, numbers + first_row, unit="row")
