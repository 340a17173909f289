"""Reads JSON Lines into blocks of cells. Importing this module imports pyarrow.

Arrow parses a block whose values have the types of those before. Python parses any other, with the same
result, and finds the bad lines.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from paddle_lite.data.bad_lines import BadLine
from paddle_lite.data.tabular.arrow_text import NOT_CONVERTIBLE, ArrowColumns, blocks_of, text_of
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.text.lines import Parsed, parse_file, with_line_feeds

_TYPING_LINES = 100
_UNIT = "JSON line"


def read_json_lines(
    path: str, source: str, columns: ArrowColumns, chunks: Iterator[bytes]
) -> Iterator[CellBlock]:
    """A key that a line lacks is a missing value. One that every line lacks is an error."""
    file = _JsonFile(source, columns)
    for blocks in parse_file(path, file.parse, blocks=chunks):
        yield from blocks
    columns.places(list(file.keys), source)


def keys_in(top: bytes) -> list[str]:
    """Those of the objects on these lines, in the order of their appearance."""
    records = (
        each for each in map(_record, top.removeprefix(BOM_UTF8).splitlines()) if isinstance(each, dict)
    )
    return list(dict.fromkeys(key for record in records for key in record))


def _record(line: bytes) -> dict[str, Any] | str:
    """The line's object, or what is wrong with it."""
    try:
        record = json.loads(line.decode())
    except UnicodeDecodeError:
        return "the line is not UTF-8; save the file as UTF-8"
    except (ValueError, RecursionError) as error:
        return f"{line[:60].decode(errors='replace')!r} is not JSON ({getattr(error, 'msg', error)})"
    return record if isinstance(record, dict) else f"expected an object in braces, not {record!r:.60}"


class _JsonFile:
    def __init__(self, source: str, columns: ArrowColumns) -> None:
        self._source, self._columns = source, columns
        self._named = replace(columns, aliases={})  # for tables whose columns have the config's names
        self.keys: dict[str, None] = {}  # that have been seen, until every column has one
        self._key_of: dict[str, str] = {}  # by column
        self._types: dict[str, Any] = {}  # by key

    def parse(self, given: bytes, first_line: int, last: bool) -> Parsed[list[CellBlock]]:
        text = with_line_feeds(given)
        count = text.count(b"\n")
        if not self.keys:
            self._learn(list(map(_record, text.split(b"\n", _TYPING_LINES)[:-1])))
        if (table := self._by_arrow(text, count)) is not None:
            lines, bad = np.arange(first_line, first_line + count), list[BadLine]()
        else:
            table, lines, bad = self._by_python(text, first_line)
        blocks = [
            replace(block, lines=lines[block.lines - 1], unit=_UNIT)
            for block in blocks_of(table.to_batches(), self._named, self._source)
        ] or [CellBlock.empty(self._source, self._columns.names)]
        blocks[0] = replace(blocks[0], unsplit=bad or ())
        return Parsed(blocks, count, len(given))

    def _learn(self, records: list[Any]) -> None:
        objects = [each for each in records if isinstance(each, dict)]
        if len(self._key_of) < len(self._columns.names):
            self.keys |= dict.fromkeys(key for record in objects for key in record)
            keys = list(self.keys)
            self._key_of = {name: keys[at] for name, at in self._columns.found(keys, self._source).items()}
        for key in self._key_of.values():
            try:
                kind = pa.array([record.get(key) for record in objects]).type
            except NOT_CONVERTIBLE:
                kind = pa.string()
            self._types[key] = self._types.get(key, kind) if kind == pa.null() else kind

    def _by_arrow(self, text: bytes, count: int) -> Any:
        """None unless each line is one object, whose values have the types so far."""
        unseen = [name for name in self._columns.names if name not in self._key_of]
        if (b"\n" + text).count(b"\n{") != count or any(self._may_hold(text, name) for name in unseen):
            return None
        # Left to itself, Arrow would take dates for times, and write them otherwise.
        parsing = arrow_json.ParseOptions(pa.schema(self._types), unexpected_field_behavior="ignore")
        reading = arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        try:
            table = arrow_json.read_json(pa.BufferReader(text), reading, parsing)
            table.validate(full=True)
        except pa.ArrowException:
            return None
        if table.num_rows != count or not all(map(_is_exact, table.columns)):
            return None
        seen = {name: table[key] for name, key in self._key_of.items()}
        return pa.table(seen | dict.fromkeys(unseen, pa.nulls(count)))

    def _may_hold(self, text: bytes, name: str) -> bool:
        is_plain = name.isascii() and not self._columns.aliases
        return not is_plain or json.dumps(name).lower().encode() in text.lower()

    def _by_python(self, text: bytes, first_line: int) -> tuple[Any, Any, list[BadLine]]:
        lines = {number: line for number, line in enumerate(text.split(b"\n"), first_line) if line.strip()}
        records = list(map(_record, lines.values()))
        self._learn(records)
        rows, bad = {}, []
        for number, record in zip(lines, records, strict=True):
            if isinstance(cells := record if isinstance(record, str) else self._cells(record), str):
                bad.append(BadLine(self._source, number, None, cells, _UNIT))
            else:
                rows[number] = cells
        names = self._columns.names
        arrays = {
            name: pa.array([row[at] for row in rows.values()], "string") for at, name in enumerate(names)
        }
        return pa.table(arrays), np.fromiter(rows, np.int64), bad

    def _cells(self, record: dict[str, Any]) -> list[bytes] | str:
        """The text of each column, or what is wrong with one."""
        cells, columns = [], self._columns
        for name in columns.names:
            value = record.get(self._key_of.get(name, name))
            try:
                cells.append(text_of(value, columns.separators.get(name), columns.canonical).encode())
            except (*NOT_CONVERTIBLE, RecursionError):
                return f"column {name!r}: {value!r:.60} is not a number or text, or a list for multi_valued"
        return cells


def _is_exact(column: Any) -> bool:
    """Among fractions, Arrow would round a long whole number, such as an id."""
    values = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return (
        not pa.types.is_floating(values.type) or not pc.any(pc.greater_equal(pc.abs(values), 2.0**53)).as_py()
    )
