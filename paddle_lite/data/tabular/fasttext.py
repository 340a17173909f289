"""Reads fastText's lines, `__label__NAME text`, into blocks of two cells."""

import re
from collections.abc import Sequence

import numpy as np

from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.text.lines import Parsed, is_utf8, with_line_feeds
from paddle_lite.errors import DataError

COLUMNS = ("label", "text")
SEPARATOR = "__label__"  # between the labels in the cell of a line that has several
_PREFIX = SEPARATOR.encode()
_FURTHER_LABELS = re.compile(rb"(?:[ \t]+__label__\S*)*")


def places_for(names: Sequence[str], label: str | None, source: str) -> dict[str, int]:
    """The lines name no columns, so they serve a label and one text under any names."""
    places = {name: int(name != (label or "label")) for name in names}
    if sum(places.values()) > 1:
        raise DataError(
            f"{source} has fastText's label and text, but the model reads {', '.join(names)[:200]}"
        )
    return places


def parse(
    source: str, places: dict[str, int], several: bool, given: bytes, first_line: int, last: bool
) -> Parsed[CellBlock]:
    """A line with no label has a missing one, as scoring allows."""
    text = with_line_feeds(given)
    codes = np.frombuffer(text + bytes(len(_PREFIX)), np.uint8)
    spaces = np.flatnonzero(codes <= ord(" "))
    ends = spaces[codes[spaces] == ord("\n")]
    starts = np.append(0, ends[:-1] + 1)
    # A line's first word follows the spaces that lie side by side from its start.
    runs = spaces - np.arange(len(spaces))
    first_space = spaces.searchsorted(starts)
    indent = runs.searchsorted(starts - first_space, "right") - first_space
    words = np.minimum(starts + np.maximum(indent, 0), ends)
    labelled = (codes[words[:, None] + np.arange(len(_PREFIX))] == list(_PREFIX)).all(axis=1)
    label_starts = words + len(_PREFIX) * labelled
    label_ends = np.where(labelled, spaces[spaces.searchsorted(label_starts)], words)
    bounds = np.stack([label_starts, label_ends, label_ends, ends], axis=1, dtype=np.int32).reshape(-1, 2)
    filled = np.flatnonzero(words < ends)
    block = CellBlock(source, text, bounds, 2 * filled, 2, places, filled + first_line)

    problems = {}
    if text.count(_PREFIX) > labelled.sum():
        marks = np.setdiff1d([found.start() for found in re.finditer(rb"(?<!\S)" + _PREFIX, text)], words)
        for line in np.unique(ends.searchsorted(marks)).tolist() if several else ():
            further = labelled[line] and _FURTHER_LABELS.match(text, label_ends[line])
            bounds[2 * line, 1] = bounds[2 * line + 1, 0] = further.end() if further else words[line]
        lines = ends.searchsorted(marks)
        rows = filled.searchsorted(lines[marks >= bounds[2 * lines, 1]]).tolist()
        rule = "its labels first" if several else "one __label__, as its first word"
        problems = dict.fromkeys(rows, f"a line must have {rule}")
    if not is_utf8(text):
        rows = [row for row, line in enumerate(filled) if not is_utf8(text[starts[line] : ends[line]])]
        problems |= dict.fromkeys(rows, "the line is not UTF-8; save the file as UTF-8")
    return Parsed(block.rejecting(problems), len(ends), len(given))
