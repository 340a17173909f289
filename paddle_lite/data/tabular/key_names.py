"""The text that keys were made from. Keys are hashes, so it comes from the rows that gave them."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from paddle_lite.arrays import Indices
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.encoding import TableRows, recipe_for
from paddle_lite.data.tabular.unicode_text import words_column
from paddle_lite.job.columns import Feature

_WORD = re.compile(rb"[a-z0-9\x80-\xff]+|[^\0- ]")  # as in the kernel, once the text is normalised


class KeyNames:
    """For the keys of some rows."""

    def __init__(self, rows: TableRows) -> None:
        self._rows, self._missing = rows, set(rows.encoder.missing)

    @cached_property
    def _block(self) -> CellBlock:
        return self._rows.encoder.normalised(self._rows.block)

    def _keys(self, block: CellBlock, feature: Feature) -> tuple[Indices, Indices]:
        return block.cells(self._rows.encoder.missing).keys(recipe_for([feature], block.places))

    def places_of_features(self, layer: str) -> Indices:
        """For each key of that data layer, the place of its feature in the layer's list."""
        columns, samples = self._rows.encoder.layers[layer], self._rows.batch.size
        if len(columns.features) == 1:
            return np.zeros_like(self._rows.batch.slots[layer].ids)
        counts = np.ones((samples, len(columns.features)), np.int64)
        for place, feature in enumerate(columns.features):
            if not feature.gives_one_key:  # A field with no key gets that of the empty text.
                found = np.diff(self._keys(self._block, feature)[1])
                counts[:, place] = np.maximum(found, columns.combine == "fields")
        return np.tile(np.arange(len(columns.features)), samples).repeat(counts.ravel())

    def names(self, feature: Feature, rows: Indices, keys: Indices) -> list[str]:
        """Such as `site=a.org`. The feature gave each key in the row beside it."""
        if feature.parts:
            parts = (self.names(part, rows, keys) for part in feature.parts)
            return list(map(" & ".join, zip(*parts, strict=True)))
        if feature.gives_one_key:
            cells = self._cells(self._block.keeping(rows), feature)
            is_bucket = feature.kind == "bucketed"
            return [
                feature.column + (_range(feature, float(x)) if is_bucket and x else f"={x}") for x in cells
            ]
        block = self._block.keeping(np.unique(rows))
        texts = [text for cell in self._cells(block, feature) for text in _texts(feature, cell)]
        known = dict(zip(self._keys(block, feature)[0].tolist(), texts, strict=True))
        prefix = feature.column + ("~" if feature.kind == "char_ngrams" else "=")
        return [prefix + known.get(key, "") for key in keys.tolist()]

    def _cells(self, block: CellBlock, feature: Feature) -> list[str]:
        words = words_column(feature.column)
        cells = block.values(words if feature.reads_words and words in block.places else feature.column)
        return ["" if cell in self._missing else cell for cell in cells]


def _texts(feature: Feature, cell: str) -> Iterator[str]:
    """In the order of the kernel's keys."""
    if feature.kind == "multi_valued":
        yield from filter(None, (part.strip(" \t") for part in cell.split(feature.separator)))
        return
    words = [word.decode() for word in _WORD.findall(cell.encode().lower())]
    if feature.kind == "ngrams":
        yield from (" ".join(words[run]) for run in _runs(len(words), 1, feature.longest))
    else:
        for word in map("<{}>".format, words):
            yield from (word[run] for run in _runs(len(word), feature.shortest, feature.longest))


def _runs(length: int, shortest: int, longest: int) -> Iterator[slice]:
    ends = range(1, length + 1)
    return (slice(end - size, end) for end in ends for size in range(shortest, min(end, longest) + 1))


def _range(feature: Feature, number: float) -> str:
    """The numbers in the same bucket."""
    if bounds := feature.boundaries:
        if (above := bisect_right(bounds, number)) in (0, len(bounds)):
            return f">={bounds[-1]:.12g}" if above else f"<{bounds[0]:.12g}"
        return f"={bounds[above - 1]:.12g} to {bounds[above]:.12g}"
    bucket = int(feature.per_doubling * math.log2(1 + abs(number)))
    near, far = (2 ** (each / feature.per_doubling) - 1 for each in (bucket, bucket + 1))
    low, high = (-far, far) if not bucket else (-far, -near) if number < 0 else (near, far)
    return f"={low:.4g} to {high:.4g}"
