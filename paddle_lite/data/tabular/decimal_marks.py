"""Decimal commas, as in `3,5`, which much of the world writes in files with another separator."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.tabular.blocks import CellBlock

_DECIMALS = {mark: re.compile(rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?") for mark in ".,"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # or three decimals


class DecimalMark:
    """One file's mark. Unless the config names it, the first number that plainly has one decides.

    A number such as `1.250` decides for the point, and `1,250` for neither. If the model `expects_comma`, as
    its training files had, both decide for the comma.
    """

    def __init__(self, mark: str | None, columns: Sequence[str], *, expects_comma: bool = False) -> None:
        self.mark, self._columns, self._expects_comma = mark, columns, expects_comma

    def with_points(self, block: CellBlock) -> CellBlock:
        """The block with a point for each decimal comma."""
        if self.mark == "." or not self._columns or not len(block.firsts):
            return block
        found = {mark: self._marks(block, mark) for mark in _DECIMALS}
        self.mark = self.mark or self._first_plain_mark(block, found)
        if self.mark != ",":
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

    def _marks(self, block: CellBlock, mark: str) -> tuple[Indices, ...]:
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

    def _first_plain_mark(self, block: CellBlock, found: dict[str, tuple[Indices, ...]]) -> str | None:
        signs = []
        for mark, marks in found.items():
            for position, row, place in zip(*marks, strict=True):
                is_doubtful = _THOUSANDS.fullmatch(value := block.value(row, place))
                if _DECIMALS[mark].fullmatch(value) and (
                    mark == "." or self._expects_comma or not is_doubtful
                ):
                    signs.append((position, "," if is_doubtful and self._expects_comma else mark))
                    break
        return min(signs)[1] if signs else None
