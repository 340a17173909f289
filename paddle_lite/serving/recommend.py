"""Each user's best items, or the items most like a given one, from a model with a `match` layer."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.items import id_texts, joined, single_ids
from paddle_lite.data.seen_items import Excluded, SeenItems
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.nn.candidates import Candidates, Search, are_known, search_on
from paddle_lite.serving.predict import Predictions
from paddle_lite.serving.towers import Towers, Unknown, Vectors

log = logging.getLogger(__name__)

_LINES_AT_ONCE = 1 << 20
_SCORES_AT_ONCE = 1 << 30  # They take under a second, so Ctrl-C is answered soon.
_FEWEST_USERS_AT_ONCE = 256  # Fewer would wait for the items to come from memory.


class Lists:
    """Lines of two ids and a score, in the form that `prediction_files` writes."""

    chooses_class, reason_count = False, 0

    def __init__(self, id_columns: Sequence[str], parts: Iterator[Predictions]) -> None:
        self.id_columns, self.titles, self.parts = id_columns, [*id_columns, "score"], parts
        self.labels: list[str] = []


class Recommender:
    """Ranks the model's own items, or those that `items` lists."""

    def __init__(self, towers: Towers, items: Sequence[str] = ()) -> None:
        self.towers, self._items, self._is_listed = towers, towers.items(items), bool(items)

    @cached_property
    def _candidates(self) -> Candidates:
        towers = self.towers
        candidates = Candidates(self._items, *towers.item_vectors(self._items), towers.threads, towers.device)
        self._warn_of_unknown_items(candidates.known)
        return candidates

    @cached_property
    def _by_direction(self) -> Search:
        vectors, _ = self.towers.item_vectors(self._items)
        self._warn_of_unknown_items(known := are_known(vectors))
        biases = np.where(known, 0, -np.inf).astype(np.float32)
        return search_on(self.towers.device, _to_unit_length(vectors), biases, self.towers.threads)

    def _warn_of_unknown_items(self, known: Array) -> None:
        if not known.all():
            log.warning(
                f"{np.count_nonzero(~known):,} of the {len(known):,} items, such as "
                f"{self._items.names[known.argmin()]!r}, are left out: the model has learned nothing of them"
            )

    def lists(self, data: Sequence[str], top: int, exclude: Sequence[str], *, similar: bool) -> Lists:
        """A list for each row of the data, without the pairs in `exclude`.

        With `similar` the rows are items, and the scores are the cosines of their vectors.
        """
        user, item = self.towers.user_column, self.towers.item_column
        top = min(checks.whole("top", top), len(self._items))
        if not similar:
            return Lists([user, item], self._best_for_users(data, top, exclude))
        if exclude:
            raise ConfigError("exclude lists what users have seen, so it cannot go with similar")
        return Lists([item, "similar"], self._nearest(data, top))

    def _seen(self, exclude: Sequence[str]) -> SeenItems:
        layers = self.towers.matching.users, self.towers.matching.items
        pairs = [np.empty((2, 0), np.int64)]
        for rows in self.towers.rows(exclude, layers) if exclude else ():
            users, items = (single_ids(layer, rows.batch.slots[layer]) for layer in layers)
            pairs.append(np.stack([users, self._items.places.find(items)]))
        return SeenItems(*np.hstack(pairs))

    def _best_for_users(self, data: Sequence[str], top: int, exclude: Sequence[str]) -> Iterator[Predictions]:
        seen, unknown = self._seen(exclude), Unknown()
        for users in self._in_blocks(self.towers.user_vectors(data), top):
            unknown.count(users)
            yield self._lines(users.names, *self._candidates.best(users.values, seen.of(users.keys), top))
        unknown.warn("users", "get the most popular items")

    def _nearest(self, data: Sequence[str], top: int) -> Iterator[Predictions]:
        search, unknown = self._by_direction, Unknown()
        for items in self._in_blocks(self._asked_items(data), top):
            unknown.count(items)
            own = Excluded.single(self._items.places.find(items.keys))
            places, scores = search.best(_to_unit_length(items.values), own, top)
            places[~are_known(items.values)] = -1
            yield self._lines(items.names, places, scores)
        unknown.warn("items", "get no lines")

    def _asked_items(self, data: Sequence[str]) -> Iterator[Vectors]:
        """An item is taken from the candidates, or else from the model's own, so its id is enough."""
        towers, layer = self.towers, self.towers.matching.items
        items = joined([self._items, towers.items(())]) if self._is_listed else self._items
        for rows in towers.rows(data, [layer]):
            places = items.places.find(keys := single_ids(layer, rows.batch.slots[layer]))
            vectors, _ = towers.item_vectors(items.taking(np.maximum(places, 0)))
            vectors[places < 0] = 0
            yield Vectors(id_texts(rows, layer), keys, vectors)

    def _lines(self, names: list[str], places: Indices, scores: Floats) -> Predictions:
        filled, item_names = places >= 0, self._items.names
        owners = np.array(names, object).repeat(filled.sum(axis=1)).tolist()
        items = [item_names[place] for place in places[filled].tolist()]
        return Predictions([owners, items], None, scores[filled][:, None])

    def _in_blocks(self, parts: Iterator[Vectors], top: int) -> Iterator[Vectors]:
        size = max(
            1, min(_LINES_AT_ONCE // top, max(_SCORES_AT_ONCE // len(self._items), _FEWEST_USERS_AT_ONCE))
        )
        for names, keys, values in parts:
            for first in range(0, len(names), size):
                rows = slice(first, first + size)
                yield Vectors(names[rows], keys[rows], values[rows])


def _to_unit_length(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("rw,rw->r", vectors, vectors))[:, None]
    np.divide(vectors, lengths, out=vectors, where=lengths > 0)
    return vectors
