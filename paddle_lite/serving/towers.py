"""Reads users and items for a model with a `match` layer, and computes their vectors."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Floats, Indices
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.items import Items, count_items, id_texts, single_ids
from paddle_lite.data.sources import open_for_scoring, open_for_tables
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import checks
from paddle_lite.job.columns import columns_of
from paddle_lite.job.entries import InMemory
from paddle_lite.job.matching import matching_of
from paddle_lite.nn.candidates import are_known, item_outputs
from paddle_lite.records import mutable_record
from paddle_lite.serving.jobs import source_of
from paddle_lite.serving.saved import SavedModel
from paddle_lite.serving.scorer import Scorer

log = logging.getLogger(__name__)


class Vectors(NamedTuple):
    """Those of some consecutive rows of users or of items."""

    names: list[str]
    keys: Indices
    values: Floats


class Towers:
    """Its data is a list of paths, or one InMemory entry that holds a table."""

    def __init__(self, saved: SavedModel, threads: int, device: str = "cpu") -> None:
        if not ((matching := matching_of(saved.job)) and saved.items):
            raise ConfigError(
                f"{saved.path} has no match_layer, and so no items; train one with --config=recommender"
            )
        if not (declared := columns_of(saved.job)):
            raise ConfigError("this model declares no columns, so it cannot tell users from items in a file")
        self.saved, self.matching, self.threads, self.device = saved, matching, threads, device
        self.user_column, self.item_column = (
            declared[x].column_names[0] for x in (matching.users, matching.items)
        )
        self.width = next(layer.size for layer in saved.job.layers if layer.name == matching.item_vectors)
        self._users = Scorer(saved, [matching.user_vectors], threads, device)
        self._items = Scorer(saved, matching.item_outputs, threads, device)

    def column_of(self, side: str) -> str:
        """The column with the ids of the "users" or of the "items"."""
        is_users = checks.one_of("vectors", side, ("users", "items")) == "users"
        return self.user_column if is_users else self.item_column

    def rows(self, data: Sequence[str], layers: Sequence[str]) -> Iterator[Rows]:
        """Only those data layers are read, so the data may lack the model's other columns."""
        job, setup, source = self.saved.job, self.saved.setup, source_of(self.saved.job)
        source = replace(source, options=source.options | {"ids": [], "needed_layers": list(layers)})
        job = replace(job, inputs=tuple(dict.fromkeys(layers)), train_data=source, num_passes=1, holdout=None)
        if isinstance(data[0], InMemory):
            return open_for_tables(job, setup.classes, setup.layout).rows_of_table(data[0].contents)
        return open_for_scoring(job, data, setup.classes, setup.layout).rows()

    def user_vectors(self, data: Sequence[str]) -> Iterator[Vectors]:
        """For every row."""
        layer = self.matching.users
        for rows in self.rows(data, [layer, *self._users.slots]):
            values = np.vstack(list(self._users.scores(rows.batch)))
            yield Vectors(id_texts(rows, layer), single_ids(layer, rows.batch.slots[layer]), values)

    def items(self, data: Sequence[str]) -> Items:
        """The items in the data, or with none the model's. Their counts are those of training."""
        own = self.saved.items
        assert own
        if not data:
            return own
        layers = self.matching.item_data(self.saved.job)
        if not (listed := count_items(self.rows(data, layers), self.matching.items, layers)):
            raise DataError("the list of items is empty")
        places = own.places.find(listed.keys)
        return replace(listed, counts=np.where(places >= 0, own.counts[places], 0))

    def item_vectors(self, items: Items) -> tuple[Floats, Floats]:
        """With their biases."""
        return item_outputs(self._items.scores(items.features), len(items), self.width)


@mutable_record
class Unknown:
    """Counts the rows of which the model knows nothing."""

    rows: int = 0
    unknown: int = 0
    example: str = ""

    def count(self, vectors: Vectors) -> None:
        unknown = np.flatnonzero(~are_known(vectors.values))
        self.rows, self.unknown = self.rows + len(vectors.names), self.unknown + len(unknown)
        self.example = self.example or "".join(vectors.names[row] for row in unknown[:1])

    def warn(self, kind: str, outcome: str) -> None:
        if self.unknown:
            log.warning(
                f"{self.unknown:,} of the {self.rows:,} {kind}, such as {self.example[:60]!r}, are unknown "
                f"to the model, and {outcome}"
            )
