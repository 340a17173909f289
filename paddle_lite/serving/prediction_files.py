"""Predictions as lines of CSV or as Parquet, formatted by Arrow."""

import io
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO, Protocol

import numpy as np
import pyarrow as pa
from pyarrow import csv

from paddle_lite.arrays import Array
from paddle_lite.data.samples import running_total
from paddle_lite.errors import ConfigError
from paddle_lite.serving.explaining.explainer import Reasons
from paddle_lite.serving.predict import Predictions

log = logging.getLogger(__name__)

_BARE = csv.WriteOptions(include_header=False, batch_size=1 << 14)
_ROW_GROUP_BYTES = 32 << 20


class Columns(Protocol):
    """Says what the columns of some predictions are: ids, then perhaps a label, numbers and reasons."""

    id_columns: Sequence[str]
    chooses_class: bool
    labels: list[str]
    reason_count: int
    titles: list[str]


def record_batches(
    predictor: Columns, parts: Iterable[Predictions]
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Ids and labels are exactly the text that was read."""
    if twice := [title for title, count in Counter(predictor.titles).items() if count > 1]:
        raise ConfigError(f"two of the output's columns would be named {twice[0]!r}; write CSV instead")
    labels, text_count = arrow_texts(predictor.labels), len(predictor.id_columns) + predictor.chooses_class
    first_reason = len(predictor.titles) - 2 * predictor.reason_count
    texts = {*range(text_count), *range(first_reason, len(predictor.titles), 2)}
    schema = pa.schema(
        (x, pa.string() if i in texts else pa.float32()) for i, x in enumerate(predictor.titles)
    )

    def batch_of(part: Predictions) -> pa.RecordBatch:
        columns = list(map(arrow_texts, part.ids))
        if part.classes is not None:
            columns.append(labels.take(arrow_column(part.classes)))
        columns += [arrow_column(column.astype("float32")) for column in part.numbers.T]
        if part.reasons:
            columns += _reason_columns(part.reasons, arrow_texts(part.reasons.names), predictor.reason_count)
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    return schema, map(batch_of, parts)


def write_parquet(predictor: Columns, parts: Iterable[Predictions], file: BinaryIO) -> None:
    """Small parts share a row group."""
    from pyarrow import parquet

    (schema, batches), held, held_bytes = record_batches(predictor, parts), [], 0
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            held.append(batch)
            if (held_bytes := held_bytes + batch.nbytes) > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held))
                held, held_bytes = [], 0
        writer.write_table(pa.Table.from_batches(held, schema))


def write_csv(
    predictor: Columns, parts: Iterable[Predictions], write: Callable[[bytes], object], *, header: bool
) -> None:
    """Quotes text only where it must, and keeps a spreadsheet from running any of it as a formula."""
    guard = _FormulaGuard()
    labels = guard.cells(predictor.labels) if predictor.chooses_class else None
    for part in parts:
        if header:
            write((",".join(guard.cells(predictor.titles).to_pylist()) + "\n").encode())
            header = False
        texts = list(map(guard.cells, part.ids))
        if labels is not None and part.classes is not None:
            texts.append(labels.take(arrow_column(part.classes)))
        after = []
        if part.reasons:
            reasons = _reason_columns(part.reasons, guard.cells(part.reasons.names), predictor.reason_count)
            after = [each.cast(pa.string()).fill_null("") for each in reasons]
        write(_csv_lines(texts, part.numbers, after))
    if guard.example is not None:
        log.warning(
            "Text that a spreadsheet would run, such as %r, has a ' in front. "
            "--output=FILE.parquet keeps it exact",
            guard.example[:60],
        )


def _reason_columns(reasons: Reasons, names: pa.Array, count: int) -> Iterator[pa.Array]:
    """A feature and its effect, that many times. They are null in a row that has fewer."""
    features, effects = names.take(arrow_column(reasons.features)), arrow_column(reasons.effects)
    for rank in range(count):
        places = reasons.starts[:-1] + rank
        chosen = pa.array(places, mask=places >= reasons.starts[1:])
        yield from (features.take(chosen), effects.take(chosen))


def _csv_lines(texts: Sequence[pa.Array], numbers: Array, after: Sequence[pa.Array]) -> bytes:
    """Each number has the fewest digits that read back to the same value."""
    columns = [arrow_column(column.copy()) for column in numbers.T]
    if not (texts or after):
        file = io.BytesIO()
        csv.write_csv(pa.RecordBatch.from_arrays(columns, [""] * len(columns)), file, _BARE)
        return file.getvalue()

    from pyarrow import compute  # Arrow's CSV writer would quote every text

    rows = _joined(",", *texts, *(each.cast(pa.string()) for each in columns), *after)
    lines = _joined("", rows, "\n")
    return bytes(lines.buffers()[2][: compute.sum(compute.binary_length(lines)).as_py()])


def arrow_column(column: Array) -> pa.Array:
    """Unlike pa.array, this does not import pandas."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(column)])


def arrow_texts(texts: Sequence[str]) -> pa.Array:
    """The same for text."""
    encoded = list(map(str.encode, texts))
    bounds = running_total(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers).cast(pa.string())


def _joined(separator: str, *parts: pa.Array | str) -> pa.Array:
    """Row by row. Arrow would import pandas to convert a text itself."""
    from pyarrow import compute

    columns = (arrow_texts([x])[0] if isinstance(x, str) else x for x in (*parts, separator))
    return compute.binary_join_element_wise(*columns)


class _FormulaGuard:
    example: str | None = None  # the first text that it changed

    def cells(self, texts: Sequence[str]) -> pa.Array:
        """Quotes what CSV needs quoted, and puts ' before what a spreadsheet would run as a formula."""
        from pyarrow import compute

        cells = arrow_texts(texts)
        formula = compute.and_not(
            compute.match_substring_regex(cells, r"^(\s*[=+\-@]|[\t\r])"),
            compute.match_substring_regex(cells, r"^[+\-]\d+(\.\d+)?$"),
        )
        if self.example is None and formula.true_count:
            self.example = cells.filter(formula)[0].as_py()
        cells = compute.if_else(formula, _joined("", "'", cells), cells)
        # Spreadsheets in some languages split at ; or a tab, and what followed could be a formula.
        quoted = _joined("", '"', compute.replace_substring(cells, '"', '""'), '"')
        return compute.if_else(compute.match_substring_regex(cells, r'[",;\t\r\n]'), quoted, cells)
