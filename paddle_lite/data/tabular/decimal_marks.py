"""Decimal commas, as in `3,5`, which much of the world writes in files with another separator."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.tabular.blocks import Block

# A comma before exactly three digits may also separate thousands.
_PLAINLY_DECIMAL = {
    ".": re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][-+]?\d+)?"),
}


class DecimalMark:
    """One file's mark. Unless the config names it, the first number that plainly has one decides."""

    def __init__(self, mark: str | None, columns: Sequence[str]) -> None:
        self._mark, self._columns = mark, columns

    def with_points(self, block: Block) -> Block:
        """The block with a point for each decimal comma."""
        if self._mark == "." or not self._columns or not len(block.firsts):
            return block
        found = {mark: self._marks(block, mark) for mark in _PLAINLY_DECIMAL}
        self._mark = self._mark or self._first_plain_mark(block, found)
        if self._mark != ",":
            return block
        text = np.frombuffer(block.text, np.uint8).copy()
        text[found[","][0]] = ord(".")
        _, rows, places = found["."]
        problems = {
            row: f"{block.value(row, place)[:60]!r} has a point, but this file's decimal mark is a comma; "
            "write numbers with no mark between thousands"
            for row, place in zip(rows.tolist(), places.tolist(), strict=True)
        }
        return replace(block, text=text.tobytes()).rejecting(problems)

    def _marks(self, block: Block, mark: str) -> tuple[Indices, Indices, Indices]:
        """The position, row and place of each `mark` that comes before a digit in a numeric column."""
        if mark.encode() not in block.text:
            return (nothing := np.empty(0, np.int64)), nothing, nothing
        text: Array = np.frombuffer(block.text, np.uint8)
        positions = np.flatnonzero((text[:-1] == ord(mark)) & (text[1:] - ord("0") < 10))
        places = np.sort([block.places[column] for column in self._columns])
        begins, ends = block.bounds[(block.firsts[:, None] + places).ravel()].T
        cells = begins.searchsorted(positions, "right") - 1
        inside = (cells >= 0) & (positions < ends[cells])
        return positions[inside], cells[inside] // len(places), places[cells[inside] % len(places)]

    @staticmethod
    def _first_plain_mark(block: Block, found: dict[str, tuple[Indices, Indices, Indices]]) -> str | None:
        first = {}
        for mark, marks in found.items():
            for position, row, place in zip(*marks, strict=True):
                if _PLAINLY_DECIMAL[mark].fullmatch(block.value(row, place)):
                    first[mark] = position
                    break
        return min(first, key=first.__getitem__, default=None)
