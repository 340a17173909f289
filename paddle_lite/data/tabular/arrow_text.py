"""Writes Arrow's values as cells of text. Importing this module imports pyarrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paddle_lite._kernels.arrow_cells import ArrowCells
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.column_names import folded, no_such_column, places_of
from paddle_lite.data.tabular.records import plain_text
from paddle_lite.errors import DataError
from paddle_lite.records import record

_BLOCK_ROWS = 8192
_BLOCK_BYTES = 64 << 20  # of text, well within the int32 bounds of cells
_SPARE_BYTES = 64  # are the most that the kernel allows a cell beyond its needs
WHAT_IS_READ = "a column holds numbers or text, or lists for multi_valued"
NOT_CONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


@record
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
        places = places or columns.places(batch.schema.names, source)
        if batch.num_rows:
            yield from _blocks_of_batch(batch, places, columns, source, first_row)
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
    return text.fill_null("") if text.null_count else text


def _set_column(cells: ArrowCells, place: int, values: Any, separator: str | None, canonical: bool) -> None:
    """The kernel writes the common types itself, several times faster than Arrow."""
    kind, types = values.type, pa.types
    if types.is_string_view(kind):
        cells.set_views(place, values)
    elif types.is_integer(kind) and kind != pa.uint64():
        cells.set_whole(place, values.cast(pa.int64()))
    elif kind in (pa.float32(), pa.float64()):
        doubles = values.cast(pa.float64())
        cells.set_real(
            place, doubles, kind == pa.float32(), lambda rows: _as_text(values.take(rows), None, False)
        )
    elif (
        types.is_dictionary(kind)
        and 0 < len(values.dictionary) <= 4 * len(values)
        and (texts := _as_text(values.dictionary, separator, canonical)).nbytes < 2**31
    ):
        codes = values.indices
        cells.set_codes(place, codes.cast(pa.int32()) if codes.type.byte_width > 4 else codes, texts)
    else:
        cells.set_text(place, values if kind == pa.large_string() else _as_text(values, separator, canonical))


def _blocks_of_batch(
    batch: Any, places: dict[str, int], columns: ArrowColumns, source: str, first_row: int
) -> Iterator[CellBlock]:
    width, arrays = len(places), [batch.column(place) for place in places.values()]
    cells, own_places = ArrowCells(width), {name: place for place, name in enumerate(places)}
    for name, place in own_places.items():
        try:
            _set_column(cells, place, arrays[place], columns.separators.get(name), columns.canonical)
        except pa.ArrowException as error:
            stored = batch.schema.field(places[name])
            problem = f"cannot read column {stored.name!r}, of type {stored.type} ({error})"
            raise DataError(f"{source}: {problem}; {WHAT_IS_READ}") from None
    start = 0
    while start < batch.num_rows:
        stop = min(start + _BLOCK_ROWS, batch.num_rows)
        while (size := cells.most_bytes(start, stop)) > _BLOCK_BYTES and stop > start + 1:
            stop = (start + stop) // 2
        if size > _BLOCK_BYTES + _SPARE_BYTES * width:
            raise DataError(f"{source}, row {first_row + start}: the row is longer than the limit of 64 MiB")
        written = cells.write(start, stop, size)
        rows = np.arange(stop - start)
        yield CellBlock(
            source, *written, rows * width, width, own_places, rows + first_row + start, unit="row"
        )
        start = stop
