"""Predictions as lines of CSV, formatted by Arrow."""

import io
from collections.abc import Sequence

import pyarrow as pa
from pyarrow import csv

from paddle_lite.arrays import Array

_BARE = csv.WriteOptions(include_header=False, batch_size=1 << 14)


def csv_lines(texts: Sequence[pa.Array], numbers: Array) -> bytes:
    """`texts` come from `as_cells`. Each number has the fewest digits that read back to the same value."""
    columns = [_arrow_column(column.copy()) for column in numbers.T]
    if not texts:
        file = io.BytesIO()
        csv.write_csv(pa.RecordBatch.from_arrays(columns, [""] * len(columns)), file, _BARE)
        return file.getvalue()

    from pyarrow import compute  # Arrow's CSV writer would quote every text

    rows = compute.binary_join_element_wise(*texts, *(each.cast(pa.string()) for each in columns), ",")
    lines = compute.binary_join_element_wise(rows, "", "\n")
    return bytes(lines.buffers()[2][: compute.sum(compute.binary_length(lines)).as_py()])


def _arrow_column(column: Array) -> pa.Array:
    """Unlike pa.array, this does not import pandas."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(column)])


def as_cells(texts: Sequence[str]) -> pa.Array:
    """Quotes what CSV needs quoted, and puts ' before what a spreadsheet would run as a formula."""
    from pyarrow import compute

    cells = pa.array(texts, pa.string())
    formula = compute.and_not(
        compute.match_substring_regex(cells, r"^(\s*[=+\-@]|[\t\r])"),
        compute.match_substring_regex(cells, r"^[+\-]\d+(\.\d+)?$"),
    )
    cells = compute.if_else(formula, compute.binary_join_element_wise("'", cells, ""), cells)
    # Spreadsheets in some languages split at ; or a tab, and what followed could be a formula.
    quoted = compute.binary_join_element_wise('"', compute.replace_substring(cells, '"', '""'), '"', "")
    return compute.if_else(compute.match_substring_regex(cells, r'[",;\t\r\n]'), quoted, cells)
