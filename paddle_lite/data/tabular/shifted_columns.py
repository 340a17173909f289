"""Refuses a file without a header whose values plainly belong to other columns than their places say."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.tabular.encoding import TableRows, recipe_for
from paddle_lite.data.tabular.layout import TOP_ROWS, FileLayout, FileSpec
from paddle_lite.errors import DataError

_FEWEST_VALUES = 20
_MOST_SUSPECTS = 64


def label_like_columns(layout: FileLayout, is_label: Callable[[str], bool]) -> list[str]:
    """Those that, at the top of the file, hold only what could be labels."""
    columns = zip(layout.names, zip(*layout.top_rows, strict=True), strict=False)
    return [name for name, cells in columns if any(cells) and all(map(is_label, filter(None, cells)))]


def check_label_is_absent(source: str, layout: FileLayout, spec: FileSpec) -> None:
    """A file that is too short to have every column may have kept its label and lost another."""
    is_short = spec.label in spec.names and spec.label not in layout.names and layout.by_position
    if not is_short or len(layout.names) == 1 or len(layout.top_rows) < _FEWEST_VALUES:
        return
    as_trained = spec.known.label_like if spec.known else ()
    place = spec.names.index(spec.label)
    for column, name in list(enumerate(layout.names))[max(place - 1, 0) : place + 1]:
        if name not in as_trained and all(spec.is_label(row[column]) for row in layout.top_rows):
            raise DataError(
                f"{source} lacks a column, but what would be read as {name!r} holds only labels, so the "
                f"lacking one may not be {spec.label!r}; add the column, or a header line"
            )


def check_values_belong(rows: TableRows, knows: Callable[[str, Indices], Array]) -> None:
    """`knows(layer, keys)` says which of a data layer's keys the model was trained on.

    A column is misplaced if the model knows its values only as another's, and that other's are unknown too.
    New users or items alone do not look like that.
    """
    encoder = rows.encoder
    block = encoder.normalised(rows.block.keeping(np.arange(min(rows.batch.size, TOP_ROWS))))
    cells = block.cells(encoder.missing)
    features = {
        feature.column: (layer, feature)
        for layer, columns in encoder.layers.items()
        for feature in columns.features
        if feature.kind == "categorical"
    }
    filled = {
        name: np.array([x not in ("", *encoder.missing) for x in block.values(name)]) for name in features
    }

    def known_share(column: str, read_as: str) -> float:
        layer, feature = features[read_as]
        keys = cells.keys(recipe_for([feature], {read_as: block.places[column]}))[0]
        return float(knows(layer, keys[filled[column]]).mean())

    unknown = (name for name in features if filled[name].any() and known_share(name, name) < 0.5)
    suspects: Sequence[str] = list(islice(unknown, _MOST_SUSPECTS))
    misplaced = {
        column: other
        for column in suspects
        if known_share(column, column) < 0.1
        for other in suspects
        if other != column and known_share(column, other) > 0.9
    }
    # New users can have the numbers of old items by chance, so one column of numbers proves nothing.
    is_plain = len(misplaced) > 1 or any(not "".join(block.values(x)).isdigit() for x in misplaced)
    if is_plain and sum(filled[column].sum() for column in misplaced) >= _FEWEST_VALUES:
        column, other = next(iter(misplaced.items()))
        raise DataError(
            f"{block.source}: field {block.places[column] + 1} would be read as {column!r}, but the model "
            f"knows its values as those of {other!r}; check for a lacking column, and add a header line"
        )
