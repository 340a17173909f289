"""The evaluators of ranked lists: those of all the items for a user, and those of labelled candidates."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.data.items import single_ids
from paddle_lite.data.seen_items import SeenItems
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Evaluator
from paddle_lite.nn.candidates import Candidates
from paddle_lite.nn.group_auc import MAX_ENTRIES, changes, scrambled
from paddle_lite.nn.metrics import Metric
from paddle_lite.nn.slots import label_matrix

DEFAULT_TOP = 10


def in_sample(groups: Indices, halvings: int) -> Array:
    """Chooses one in 2^halvings of all users or groups, by a hash. Each sample lies within the one before."""
    chosen: Array = scrambled(groups) <= (2**64 - 1) >> halvings
    return chosen


def _gains_above(count: int) -> Array:
    """Entry n is the sum of the discounts 1/log2(rank + 1) of the first n ranks, for n up to `count`."""
    return np.append(0, 1 / np.log2(np.arange(count) + 2)).cumsum()


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else math.nan


class Catalogue(NamedTuple):
    """What a test needs to rank all the items."""

    candidates: Candidates
    seen: SeenItems
    halvings: int  # of the users whose `seen` items are known, and who are therefore scored


class Retrieval(Metric, name="retrieval"):
    """Recall, hit rate and NDCG of each user's list, as means over the users.

    It keeps each test row's user, item and rank. Only an evaluation with a `catalogue` has the figures.
    """

    references, direction, options, in_configs = 2, 1, ("top_k",), False

    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self.catalogue: Catalogue | None = None
        self.is_left_out = False
        self._top: int = evaluator.options["top_k"]
        self._rows = [np.empty((3, 0), np.int64)]

    def check(self, types: Mapping[str, SlotType]) -> None:
        """Its inputs are those of the match layer, which checks them."""

    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        assert self.catalogue
        candidates, seen, halvings = self.catalogue
        users, items = map(single_ids, self.evaluator.inputs[1:], references)
        places = candidates.items.places.find(items)
        counts = in_sample(users, halvings) & ~seen.has(users, places)
        users, items, places = users[counts], items[counts], places[counts, None]
        best, _ = candidates.best(output[counts], seen.of(users), self._top)
        hits = (best == places) & (places >= 0)
        self._rows.append(
            np.stack([users, items, np.where(hits.any(axis=1), hits.argmax(axis=1), self._top)])
        )

    def results(self) -> dict[str, float]:
        if self.is_left_out:
            return {}
        rows = np.hstack(self._rows)
        rows = rows[:, np.lexsort(rows[::-1])]
        users, _, ranks = rows[:, changes(rows[0], rows[1])]  # A repeated pair counts once, at its best.
        owners, found = changes(users).cumsum() - 1, ranks < self._top
        wanted, hits = np.bincount(owners), np.bincount(owners, found)
        ideal = _gains_above(wanted.max(initial=0))[np.minimum(wanted, self._top)]
        # With inputs that vary from row to row, several of a user's items can take the same rank.
        ndcg = np.minimum(np.bincount(owners, found / np.log2(ranks + 2)) / ideal, 1)
        figures = {"recall": hits / wanted, "hit_rate": hits > 0, "ndcg": ndcg}
        return {f"{name}@{self._top}": _mean(values) for name, values in figures.items()}

    def merge(self, other: Self) -> None:
        self._rows = [np.hstack(self._rows + other._rows)]
        self.is_left_out |= other.is_left_out

    def state(self) -> dict[str, Array]:
        return {"rows": np.hstack(self._rows), "left_out": np.array(int(self.is_left_out))}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._rows, self.is_left_out = [state["rows"]], bool(state["left_out"])


class _Ties(NamedTuple):
    """The rows of groups, with those of one group and one score as a single entry."""

    groups: Indices
    scores: Array
    counts: Array  # of rows
    gains: Array  # summed over them

    def taking(self, entries: Array) -> "_Ties":
        return _Ties(*(column[entries] for column in self))

    def ranks(self) -> Array:
        """The number of rows above each entry in its group, once the entries are in order."""
        above, begins = self.counts.cumsum() - self.counts, changes(self.groups)
        ranks: Array = above - above[begins][begins.cumsum() - 1]
        return ranks

    def reduced(self, top: int) -> "_Ties":
        """In the order of groups and then falling scores, without the entries that lie wholly below `top`."""
        ordered = self.taking(np.lexsort((-self.scores, self.groups)))
        begins = changes(ordered.groups, ordered.scores)
        counts, gains = (np.add.reduceat(each, np.flatnonzero(begins)) for each in ordered[2:])
        merged = _Ties(ordered.groups[begins], ordered.scores[begins], counts, gains)
        return merged.taking(merged.ranks() < top)

    def discounted_gains(self, top: int) -> Array:
        """For each group of reduced entries. Rows that tie share the discounts of their ranks equally."""
        ranks = self.ranks()
        ends = np.minimum(ranks + self.counts, top)
        above = _gains_above(ends.max(initial=0))
        gains = self.gains / self.counts * (above[ends] - above[ranks])
        return np.bincount(changes(self.groups).cumsum() - 1, gains)


class GroupNdcg(Metric, name="ndcg"):
    """The mean NDCG of the groups that have a label above 0.

    Only each group's top is kept. If that makes too many entries, a hash drops half of the groups at a time.
    """

    references, direction, options, takes_grades = 2, 1, ("top_k",), True

    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._top: int = evaluator.options.get("top_k", DEFAULT_TOP)
        nothing = _Ties(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64), np.empty(0))
        self._parts = [(nothing, nothing)]  # by score, and in the ideal order
        self._halvings = self._waiting = 0

    def check(self, types: Mapping[str, SlotType]) -> None:
        if len(self.evaluator.inputs) > 3:
            raise ConfigError(f"{self.place} takes no weight")
        super().check(types)

    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        label, groups = references[0], single_ids(self.evaluator.inputs[2], references[1])
        gains = label_matrix(np, self.place, label, 1)[:, -1].astype(np.float64)
        if (gains < 0).any():
            raise DataError(f"{self.place}: a label is a gain, which cannot be below 0 as {gains.min():g} is")
        rows = _Ties(groups.copy(), output[:, -1].astype(np.float64), np.ones_like(groups), gains)
        self._parts.append((rows, rows._replace(scores=gains)))
        self._waiting += len(groups)
        if self._waiting > MAX_ENTRIES:
            self._settled()

    def _settled(self) -> tuple[_Ties, _Ties]:
        scored, ideal = (
            _Ties(*map(np.concatenate, zip(*parts, strict=True))).reduced(self._top)
            for parts in zip(*self._parts, strict=True)
        )
        while np.count_nonzero(in_sample(scored.groups, self._halvings)) > MAX_ENTRIES:
            self._halvings += 1
        scored, ideal = (each.taking(in_sample(each.groups, self._halvings)) for each in (scored, ideal))
        self._parts, self._waiting = [(scored, ideal)], 0
        return scored, ideal

    def results(self) -> dict[str, float]:
        gains, ideal = (each.discounted_gains(self._top) for each in self._settled())
        return {self.evaluator.name: _mean(gains[ideal > 0] / ideal[ideal > 0])}

    def merge(self, other: Self) -> None:
        self._halvings = max(self._halvings, other._halvings)
        self._parts += other._parts
        self._settled()

    def state(self) -> dict[str, Array]:
        both = enumerate(self._settled())
        arrays = {f"{number}.{name}": x for number, ties in both for name, x in ties._asdict().items()}
        return arrays | {"halvings": np.array(self._halvings)}

    def restore(self, state: Mapping[str, Array]) -> None:
        scored, ideal = (_Ties(*(state[f"{number}.{name}"] for name in _Ties._fields)) for number in (0, 1))
        self._parts, self._halvings = [(scored, ideal)], int(state["halvings"])
