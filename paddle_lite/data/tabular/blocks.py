"""Rows of text cells: the form that every table's format shares."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from paddle_lite._kernels.columns import Cells
from paddle_lite.arrays import Array, Indices
from paddle_lite.data.bad_lines import BadLine
from paddle_lite.records import record


@record
class CellBlock:
    """Consecutive rows of one file, as the bounds of their cells in a text."""

    source: str
    text: bytes
    bounds: Array  # int32 [cells, 2]: where each cell begins and ends in the text
    firsts: Indices  # each row's first cell
    width: int
    places: dict[str, int]  # of the columns in a row
    lines: Indices  # each row's number in messages
    unsplit: Iterable[BadLine] = ()  # the lines between the rows
    unit: str = "line"
    by_position: bool = False  # no header says which column is which

    @classmethod
    def empty(cls, source: str, columns: Sequence[str]) -> "CellBlock":
        """A block with no rows, to carry bad lines."""
        none, places = np.empty(0, np.int64), {name: place for place, name in enumerate(columns)}
        return cls(source, b"\n", np.empty((0, 2), np.int32), none, len(columns), places, none)

    def cells(self, missing: Sequence[str] = ()) -> Cells:
        return Cells(self.text, self.bounds, self.firsts, missing)

    def value(self, row: int, place: int) -> str:
        begin, end = self.bounds[self.firsts[row] + place].tolist()
        return self.text[begin:end].decode().strip(" \t")

    def row(self, row: int) -> list[str]:
        return self._texts(self.bounds[self.firsts[row] :][: self.width], " \t")

    def values(self, column: str, *, exact: bool = False) -> list[str]:
        """With `exact`, values that were never lines of text keep the spaces around them."""
        spaces = "" if exact and self.unit != "line" else " \t"
        return self._texts(self.bounds[self.firsts + self.places[column]], spaces)

    def _texts(self, bounds: Array, spaces: str) -> list[str]:
        text = self.text
        return [text[begin:end].decode().strip(spaces) for begin, end in zip(*bounds.T.tolist(), strict=True)]

    def filled(self, column: str) -> Array:
        """Whether each row has any text there."""
        begins, ends = self.bounds[self.firsts + self.places[column]].T
        is_filled: Array = ends > begins
        return is_filled

    def is_blank(self, row: int) -> bool:
        """Spreadsheets save an empty row as its separators."""
        return self.unit == "line" and not any(self.row(row))

    def empty_rows(self) -> Indices:
        """Those of nothing but separators."""
        rows = np.arange(len(self.firsts) if self.unit == "line" and self.width > 1 else 0)
        for place in range(self.width):
            begins, ends = self.bounds[self.firsts[rows] + place].T
            if not (rows := rows[begins == ends]).size:
                break
        return rows

    def bad_line(self, row: int, column: str, problem: str) -> BadLine:
        field = self.places[column] + 1 if self.unit == "line" else None
        return BadLine(self.source, int(self.lines[row]), field, f"column {column!r}: {problem}", self.unit)

    def keeping(self, rows: Indices) -> "CellBlock":
        return replace(self, firsts=self.firsts[rows], lines=self.lines[rows])

    def rejecting(self, problems: Mapping[int, str]) -> "CellBlock":
        """The block with those rows turned into bad lines."""
        bad = [BadLine(self.source, int(self.lines[row]), None, problems[row]) for row in sorted(problems)]
        kept = self.keeping(np.delete(np.arange(len(self.firsts)), list(problems))) if problems else self
        return replace(kept, unsplit=heapq.merge(self.unsplit, bad, key=lambda each: each.line))
