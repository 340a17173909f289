"""Makes a row of cells from one dict of plain values, far faster than Arrow makes a table of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from paddle_lite._kernels.columns import join_cells
from paddle_lite.data.tabular.blocks import CellBlock

_FIRST_CELL, _ROW_NUMBER = np.zeros(1, np.int64), np.ones(1, np.int64)


class _NotPlain(ValueError):
    """Only Arrow knows the value's text."""


def plain_text(value: Any) -> str:
    """A plain number as Arrow writes it, and nothing for a missing one. Any other raises ValueError."""
    if type(value) is int:
        return str(value)
    if value is None or (type(value) is float and value != value):
        return ""
    if type(value) is float and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    if type(value) is float and 1e-4 <= abs(value) < 1e9:  # Neither Python nor Arrow writes an exponent.
        return repr(value)
    raise _NotPlain


def block_of_record(
    record: Mapping[str, Any], names: Sequence[str], places: dict[str, int]
) -> CellBlock | None:
    """The cells that `read_table` would give. None if a column is not there as named, or is not plain."""
    if not places.keys() <= record.keys():  # Reading a defaultdict would not tell.
        return None
    try:
        values = map(record.__getitem__, names)
        text, bounds = join_cells([each if type(each) is str else plain_text(each) for each in values])
    except ValueError:
        return None
    return CellBlock("the record", text, bounds, _FIRST_CELL, len(names), places, _ROW_NUMBER, unit="row")
