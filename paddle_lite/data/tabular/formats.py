"""Tells a table's format by its first bytes, and reads any of them as blocks of cells."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from paddle_lite.data.files import PARQUET, display_name, starts_with
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.tabular import fasttext
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.delimited import OnLayout, read_delimited
from paddle_lite.data.tabular.layout import FileSpec
from paddle_lite.data.text.formats import (
    FASTTEXT,
    JSON_LINES,
    TELLING_BYTES,
    VOWPAL_WABBIT,
    format_of,
    refusal,
)
from paddle_lite.data.text.lines import parse_file, peek
from paddle_lite.job.entries import InMemory

if TYPE_CHECKING:
    from paddle_lite.data.tabular.arrow_text import ArrowColumns


def format_at(path: str, spec: FileSpec) -> str | None:
    """None for delimited text. It is not for a pipe, whose first bytes it would use up."""
    if isinstance(path, InMemory):
        return "Arrow"
    return "Parquet" if starts_with(path, PARQUET) else _text_format(peek(path, TELLING_BYTES)[0], spec)


def read_cells(
    path: str,
    spec: FileSpec,
    columns: Callable[[], "ArrowColumns"],
    on_layout: OnLayout | None = None,
    keep: bool = False,
) -> Iterator[CellBlock]:
    """Streams the rows. `columns` is called only if the format needs pyarrow, which is slow to import.

    With `keep`, a pipe gives only its top, and can then be read again.
    """
    source = display_name(path)
    if isinstance(path, InMemory) or starts_with(path, PARQUET):
        from paddle_lite.data.tabular.arrow import read_parquet, read_table

        if isinstance(path, InMemory):
            blocks = read_table(path.contents, columns(), source)
        else:
            blocks = read_parquet(path, columns())
    else:
        # Python's work on a block grows with its columns, so a wide file needs larger blocks.
        top, chunks = peek(path, TELLING_BYTES, enlarged=min(1 + len(spec.columns) // 48, 8), keep=keep)
        if (format := _text_format(top, spec)) is None:
            yield from read_delimited(path, spec, on_layout, chunks)
            return
        if format == JSON_LINES:
            from paddle_lite.data.tabular.json_lines import read_json_lines

            blocks = read_json_lines(path, source, columns(), chunks)
        elif format == FASTTEXT:
            places = fasttext.places_for(spec.columns, spec.label, source)
            parse = partial(fasttext.parse, source, places, spec.several_labels)
            blocks = parse_file(path, parse, blocks=chunks)
        else:
            raise refusal(source, format)
    with prefetched(blocks, ahead=2) as ready:  # It makes cells while the caller hashes.
        yield from ready


def _text_format(top: bytes, spec: FileSpec) -> str | None:
    format = format_of(top)
    has_bars = spec.separator == "|" or (spec.known and "|" in spec.known.separators)
    return None if format == VOWPAL_WABBIT and has_bars else format
