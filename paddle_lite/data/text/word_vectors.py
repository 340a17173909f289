"""Reads word vectors in the .vec format: a line of their count and width, then a word and its values a line.

GloVe's files, which lack the first line, are read too.
"""

import codecs
import re
from collections.abc import Iterator

import numpy as np

from paddle_lite._kernels.delimited import split
from paddle_lite.arrays import Floats, Indices
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.encoding import recipe_for
from paddle_lite.data.tabular.unicode_text import normalised
from paddle_lite.data.text.lines import Parsed, is_utf8, parse_file, peek, with_line_feeds
from paddle_lite.errors import DataError
from paddle_lite.job.columns import Feature

_HEADER = re.compile(rb"(\d+) (\d+) *[\r\n]")


def shape_of(path: str) -> tuple[int | None, int]:
    """The count of vectors if the file states it, and their width."""
    top = peek(path, 1 << 16)[0].removeprefix(codecs.BOM_UTF8)
    header = _HEADER.match(top)
    if not (width := int(header[2]) if header else len(top.partition(b"\n")[0].split()[1:])) or b"\0" in top:
        raise DataError(
            f"{path} is not a text file of word vectors; fastText's .vec is one, but not its .bin"
        )
    return int(header[1]) if header else None, width


def read_vectors(path: str, feature: Feature) -> Iterator[tuple[Indices, Floats]]:
    """The key that the feature gives each word, with its vector. A word that it would split has none."""
    (count, width), done = shape_of(path), 0

    def parse(given: bytes, first_line: int, last: bool) -> Parsed[CellBlock]:
        text = with_line_feeds(given).replace(b" \n", b"\n")
        cells, bounds, firsts, counts, lines, _, line_count = split(text, b" ", False, True)
        rows = slice(int(first_line == 1 and count is not None), None)
        block = CellBlock(path, cells, bounds, firsts[rows], 1, {"word": 0}, lines[rows] + first_line)
        if (wrong := np.flatnonzero(counts[rows] != width + 1)).size:
            found = counts[rows][wrong[0]] - 1
            raise DataError(f"{path}, line {block.lines[wrong[0]]}: expected {width} values, got {found}")
        if not is_utf8(text):
            raise DataError(f"{path} is not UTF-8 from line {first_line} on; save it as UTF-8")
        return Parsed(block, line_count, len(given))

    kind = Feature("ngrams", "word", longest=1, space=feature.key_space)
    kind = kind if feature.reads_words else Feature("categorical", "word", space=feature.key_space)
    for block in parse_file(path, parse):
        cells, done = block.cells(), done + len(block.firsts)
        values = cells.numbers(np.arange(1, width + 1), False, np.nan)
        if (wrong := np.flatnonzero((cells.faults >= 0) | np.isnan(values).any(axis=1))).size:
            raise DataError(f"{path}, line {block.lines[wrong[0]]}: a value is not a finite number")
        block = normalised(block, ["word"], ["word"])
        keys, offsets = block.cells().keys(recipe_for([kind], block.places))
        is_whole = np.diff(offsets) == 1
        yield keys[offsets[:-1][is_whole]], values[is_whole]
    if count not in (None, done):
        raise DataError(f"{path} has {done:,} vectors, but its first line says {count:,}; copy it again")
