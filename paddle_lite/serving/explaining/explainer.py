"""The features that moved each score most, and those that are strongest over all the rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.batch import Batch
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.samples import between
from paddle_lite.errors import DataError
from paddle_lite.serving.explaining.effects import IntegratedGradients
from paddle_lite.serving.explaining.features import Features, Groups, Occurrences
from paddle_lite.serving.scorer import Scorer

_ROWS_AT_ONCE = 512  # The many passes through them then stay in the cache.


class Reasons(NamedTuple):
    """Those of some consecutive rows. Row r has entries starts[r] to starts[r + 1], the strongest first."""

    starts: Indices
    features: Array  # places among the names
    effects: Floats
    names: list[str]

    def of_rows(self, start: int, stop: int) -> "Reasons":
        some = slice(self.starts[start], self.starts[stop])
        used, features = np.unique(self.features[some], return_inverse=True)
        names = [self.names[each] for each in used.tolist()]
        return Reasons(self.starts[start : stop + 1] - some.start, features, self.effects[some], names)

    def as_dicts(self) -> list[dict[str, float]]:
        names, effects = [self.names[each] for each in self.features.tolist()], self.effects.tolist()
        rows: list[dict[str, float]] = []
        for start, stop in zip(self.starts[:-1].tolist(), self.starts[1:].tolist(), strict=True):
            rows.append({})
            for name, effect in zip(names[start:stop], effects[start:stop], strict=True):
                rows[-1][name] = rows[-1].get(name, 0) + effect  # A column may have two key spaces.
        return rows


class StrongFeature(NamedTuple):
    """One line of `inspect --top`."""

    feature: str
    weight: float
    rows: int  # whose scores it moved
    label: str | None  # the class that it speaks for or against, if there are more than two


class _Totals(NamedTuple):
    """For each feature and class, the sums that fit effect = weight·value by least squares."""

    features: Indices
    classes: Indices
    products: Array
    squares: Array
    rows: Array

    @classmethod
    def merged(cls, parts: list["_Totals"]) -> "_Totals":
        features, classes, *sums = map(np.concatenate, zip(*parts, strict=True))
        groups = Groups.of(features, classes)
        return cls(features[groups.firsts], classes[groups.firsts], *map(groups.sums, sums))


class Explainer:
    """Explains what the scorer computes."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._features = scorer, Features(scorer)
        self._method = IntegratedGradients(scorer)
        self.finish = self._method.finish

    def reasons(self, rows: Rows, top: int | None) -> Reasons:
        """The `top` features of each row, or all. One that did not move the score is left out."""
        _, found = self._effects(rows)
        effects = found.effects.astype(np.float32)
        # The bits of a positive float rise with it, so one sort orders by row and then by falling size.
        order = ((found.rows << 32) - np.abs(effects).view(np.int32)).argsort(kind="stable")
        counts = np.bincount(found.rows, minlength=rows.batch.size)
        if top is not None:
            order = order[np.arange(len(order)) - (counts.cumsum() - counts).repeat(counts) < top]
            counts = np.minimum(counts, top)
        groups = Groups.of(found.features[order])
        names = self._features.names(rows, found[order[groups.firsts]])
        return Reasons(np.append(0, counts.cumsum()), groups.numbers, effects[order], names)

    def strongest(self, read: Callable[[], Iterable[Rows]], top: int) -> list[StrongFeature]:
        """Reads the data twice, so that only the winners ever get names."""
        totals = self._totals(read())
        self.finish()
        weights = totals.products / totals.squares
        best = np.argsort(-np.abs(weights), kind="stable")[:top]
        names, labels = self._names(read(), totals.features[best]), self._labels()
        return [
            StrongFeature(name, float(weights[at]), int(totals.rows[at]), labels[totals.classes[at]])
            for name, at in zip(names, best, strict=True)
        ]

    def _labels(self) -> list[str] | list[None]:
        scorer = self._scorer
        if len(scorer.titles) == 1:
            return [None]
        if not scorer.class_count:
            return scorer.titles
        return scorer.saved.class_labels or list(map(str, range(scorer.class_count)))

    def _effects(self, rows: Rows) -> tuple[Indices, Occurrences]:
        """Each row's explained class, and one occurrence for each feature that has an effect in the row."""
        batch = Batch({name: rows.batch.slots[name] for name in self._scorer.slots}, rows.batch.size)
        step = min(_ROWS_AT_ONCE, self._scorer.job.batch_size)
        parts = [
            self._method.effects(between(batch, start, min(start + step, batch.size)))
            for start in range(0, max(batch.size, 1), step)
        ]
        by_layer = []
        for layer in batch.slots:
            found = self._features.occurrences(
                rows, layer, np.concatenate([x.by_layer[layer] for x in parts])
            )
            by_layer.append(_merged(found[np.flatnonzero(found.effects)], adds_values=True))
        found = _merged(Occurrences.joined(by_layer), adds_values=False) if len(by_layer) > 1 else by_layer[0]
        return np.concatenate([part.classes for part in parts]), found

    def _totals(self, pieces: Iterable[Rows]) -> _Totals:
        parts: list[_Totals] = []
        for rows in pieces:
            classes, found = self._effects(rows)
            found = found[np.flatnonzero(found.values)]
            values = found.values.astype(np.float64)
            sums = found.effects * values, values * values, np.ones(len(values))
            parts.append(_Totals.merged([_Totals(found.features, classes[found.rows], *sums)]))
            if sum(len(each.features) for each in parts) > 2 * len(parts[0].features):
                parts = [_Totals.merged(parts)]
        if not parts:
            raise DataError("the data has no rows")
        return _Totals.merged(parts)

    def _names(self, pieces: Iterable[Rows], features: Indices) -> list[str]:
        names: dict[int, str] = {}
        for rows in pieces:
            if not (unnamed := [each for each in features.tolist() if each not in names]):
                break
            for layer in self._scorer.slots:
                found = self._features.occurrences(rows, layer)
                found = found[np.isin(found.features, unnamed)]
                found = found[Groups.of(found.features).firsts]
                names |= zip(found.features.tolist(), self._features.names(rows, found), strict=True)
        if len(names) < len(np.unique(features)):
            raise DataError("the data changed between its two readings")
        return [names[each] for each in features.tolist()]


def _merged(found: Occurrences, *, adds_values: bool) -> Occurrences:
    """A feature's effects in a row add up. Its values do within a data layer, but not across them."""
    groups = Groups.of(found.features, found.rows)
    if len(groups.firsts) == len(found.features):
        return found
    firsts = replace(found[groups.firsts], effects=groups.sums(found.effects))
    return replace(firsts, values=groups.sums(found.values)) if adds_values else firsts
