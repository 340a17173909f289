"""Users' and items' vectors as Parquet, for an index such as FAISS. Their dot products are the scores."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from paddle_lite.arrays import Floats
from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.errors import ConfigError
from paddle_lite.machine import default_threads
from paddle_lite.nn.candidates import are_known
from paddle_lite.serving.prediction_files import arrow_column, arrow_texts
from paddle_lite.serving.saved import SavedModel
from paddle_lite.serving.sources import check_output
from paddle_lite.serving.towers import Towers, Unknown, Vectors

_ITEMS_AT_ONCE = 1 << 16


def write_vectors(saved: SavedModel, side: str, data: Sequence[str], path: Path) -> None:
    """Of the users or the items. An item's bias follows its vector, and a user's vector then ends with 1."""
    towers = Towers(saved, default_threads())
    if side == "users" and not data:
        raise ConfigError("a model keeps no ids of users; pass --data, a file that lists them")
    check_output(path, data)
    width, unknown = towers.width + bool(towers.matching.item_biases), Unknown()
    schema = pa.schema([(towers.column_of(side), pa.string()), ("vector", pa.list_(pa.float32(), width))])
    with replacing(path) as file, parquet.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for part, last in _users(towers, data) if side == "users" else _items(towers, data):
            unknown.count(part)
            known = np.flatnonzero(are_known(part.values))
            values = np.column_stack([part.values, last])[known, :width]
            names = arrow_texts([part.names[row] for row in known.tolist()])
            vectors = pa.FixedSizeListArray.from_arrays(arrow_column(values.ravel()), width)
            writer.write_batch(pa.RecordBatch.from_arrays([names, vectors], schema=schema))
    unknown.warn(side, "are left out")


def _users(towers: Towers, data: Sequence[str]) -> Iterator[tuple[Vectors, Floats]]:
    return ((part, np.ones(len(part.keys), np.float32)) for part in towers.user_vectors(data))


def _items(towers: Towers, data: Sequence[str]) -> Iterator[tuple[Vectors, Floats]]:
    items = towers.items(data)
    for first in range(0, len(items), _ITEMS_AT_ONCE):
        part = items.taking(np.arange(first, min(first + _ITEMS_AT_ONCE, len(items))))
        vectors, biases = towers.item_vectors(part)
        yield Vectors(part.names, part.keys, vectors), biases
