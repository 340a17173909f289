"""The features that occur in some rows, and their names."""

from dataclasses import fields
from typing import NamedTuple, Self

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.tabular.encoding import TableRows
from paddle_lite.data.tabular.key_names import KeyNames
from paddle_lite.job.columns import Columns, Feature, columns_of
from paddle_lite.nn.slots import dense
from paddle_lite.records import record
from paddle_lite.serving.explaining.effects import samples_of_entries
from paddle_lite.serving.scorer import Scorer
from paddle_lite.tables.bags import Bags

# Large odd numbers, which keep small ids apart when they are added to them in 64 bits.
_PER_SOURCE, _PER_OWNER = -0x61C8864680B583EB, -0x3D4D51C2D82B14B1


@record
class Occurrences:
    """Parallel arrays, with an entry for each time that a feature occurs."""

    rows: Indices
    sources: Indices  # places in the list of `Features`
    keys: Indices
    features: Indices  # a number that is equal only where the feature is
    values: Array
    effects: Array

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))


class Groups(NamedTuple):
    """Of equal features, in the order of their first occurrences."""

    firsts: Indices
    numbers: Array  # each occurrence's group

    @classmethod
    def of(cls, features: Indices, within: Indices | int = 0) -> "Groups":
        """Features that differ in `within` stay apart."""
        ids, numbers = Bags(features + within * _PER_OWNER).find_distinct()
        firsts = np.full(len(ids), len(numbers))
        np.minimum.at(firsts, numbers, np.arange(len(numbers)))
        return cls(firsts, numbers)

    def sums(self, values: Array) -> Array:
        return np.bincount(self.numbers, values, len(self.firsts))


class _Source(NamedTuple):
    """What gives features: a column's keys, a column of numbers, or the indices of a data layer."""

    title: str
    feature: Feature | None = None
    has_indices: bool = False

    @property
    def meaning(self) -> object:
        """Sources that agree in this mean the same by a key, as the words of two lengths of n-gram do."""
        is_words = self.feature and self.feature.kind == "ngrams"
        return (self.title, "words") if is_words else self


def _sources_of(layer: str, columns: Columns | None) -> list[_Source]:
    if columns is None:
        return [_Source(layer, has_indices=True)]
    if columns.role == "group":
        return [_Source(columns.names[0], Feature("categorical", columns.names[0]))]
    return [*map(_Source, columns.names), *(_Source(each.title, each) for each in columns.features)]


class Features:
    """Those of a model's data layers."""

    def __init__(self, scorer: Scorer) -> None:
        self._declared = columns_of(scorer.job)
        self._sources: list[_Source] = []
        self._firsts: dict[str, int] = {}
        for layer in scorer.slots:
            self._firsts[layer] = len(self._sources)
            self._sources += _sources_of(layer, self._declared.get(layer))
        numbers = {source.meaning: number for number, source in enumerate(self._sources)}
        self._offsets = np.array([numbers[source.meaning] for source in self._sources]) * _PER_SOURCE

    def occurrences(self, rows: Rows, layer: str, effects: Array | None = None) -> Occurrences:
        """One for each id or dense value of the data layer."""
        slot, columns = rows.batch.slots[layer], self._declared.get(layer)
        samples = samples_of_entries(slot)
        places = np.zeros_like(samples)
        keys = np.arange(len(samples)) % dense(slot).shape[1] if slot.ids is None else slot.ids
        if columns and slot.ids is None:
            places, keys = keys, places
        elif columns and columns.features:
            assert isinstance(rows, TableRows)
            places = KeyNames(rows).places_of_features(layer)
        sources = places + self._firsts[layer]
        values = np.ones(len(keys), np.float32) if slot.values is None else slot.values.ravel()
        features = keys + self._offsets[sources]
        return Occurrences(samples, sources, keys, features, values, values if effects is None else effects)

    def names(self, rows: Rows, occurrences: Occurrences) -> list[str]:
        """A name for each."""
        names = np.empty(len(occurrences.keys), object)
        of_keys = KeyNames(rows) if isinstance(rows, TableRows) else None
        for number in np.unique(occurrences.sources).tolist():
            (title, feature, has_indices), own = self._sources[number], occurrences.sources == number
            keys = occurrences.keys[own]
            if feature and of_keys:
                names[own] = of_keys.names(feature, occurrences.rows[own], keys)
            else:
                names[own] = [f"{title}[{key}]" for key in keys.tolist()] if has_indices else title
        return list(names)
