"""Gives a test what it needs to rank all the items: their vectors now, and what each user has seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from paddle_lite.arrays import Floats, Indices
from paddle_lite.data.items import Items, Numbering, in_large_batches, single_ids
from paddle_lite.data.reader import Reader
from paddle_lite.data.samples import between
from paddle_lite.data.seen_items import SeenItems
from paddle_lite.job import Job
from paddle_lite.job.matching import matching_of
from paddle_lite.nn.candidates import Candidates, item_outputs
from paddle_lite.nn.evaluators import ranks_all_items
from paddle_lite.nn.ranking import Catalogue, in_sample
from paddle_lite.training.step import TrainingStep
from paddle_lite.training.team import Runtime

MOST_USERS = 1 << 17
_ITEMS_AT_ONCE = 8192


class _SampledPairs:
    """The pairs of at most MOST_USERS users. Which users those are depends on the set of all alone."""

    def __init__(self, halvings: int = 0) -> None:
        self.halvings, self._users = halvings, Numbering()
        self._parts = [np.empty((2, 0), np.int64)]

    @property
    def pairs(self) -> Indices:
        """A row of users' keys, and a row of items' places."""
        return np.hstack(self._parts)

    def add(self, pairs: Indices) -> None:
        self._parts.append(pairs[:, in_sample(pairs[0], self.halvings)] if self.halvings else pairs)
        self._users.add(np.ascontiguousarray(self._parts[-1][0]))
        if len(self._users) > MOST_USERS:
            pairs, self._parts = self.pairs, []
            self.halvings, self._users = self.halvings + 1, Numbering()
            self.add(pairs)


class Catalogues:
    """For one set of test data. `seen_in` has the pairs to leave out. All trainers call it together."""

    def __init__(self, job: Job, items: Items, seen_in: Sequence[Reader], runtime: Runtime) -> None:
        matching = matching_of(job)
        assert matching
        self._matching, self._items, self._seen_in, self._runtime = matching, items, seen_in, runtime
        layers, inputs = tuple(matching.item_layers(job)), tuple(matching.item_data(job))
        self._job = replace(
            job, layers=layers, inputs=inputs, outputs=tuple(matching.item_outputs), evaluators=()
        )

    def now(self, step: TrainingStep) -> Catalogue:
        """With the parameters that the step has."""
        width = next(layer.size for layer in self._job.layers if layer.name == self._matching.item_vectors)
        vectors, biases = item_outputs(self._outputs(step), len(self._items), width)
        return Catalogue(Candidates(self._items, vectors, biases, self._runtime.threads), *self._seen)

    def _outputs(self, step: TrainingStep) -> Iterator[Floats]:
        features, slots = self._items.features, {x: self._seen_in[0].slots[x] for x in self._job.inputs}
        starts = range(0, features.size, _ITEMS_AT_ONCE)
        batches = (between(features, start, min(start + _ITEMS_AT_ONCE, features.size)) for start in starts)
        for run in step.for_job(self._job, slots).score(batches):
            yield np.hstack([run.values(name) for name in self._job.outputs])

    @cached_property
    def _seen(self) -> tuple[SeenItems, int]:
        _, _, log, team = self._runtime
        sample, names = _SampledPairs(), (self._matching.users, self._matching.items)
        for reader in self._seen_in:
            with team.read_ahead(in_large_batches(reader)) as batches:
                for batch in batches:
                    users, items = (single_ids(name, batch.slots[name]) for name in names)
                    sample.add(np.stack([users, self._items.places.find(items)]))
        if not team.shares_training_data:
            everyones = team.gather_arrays({"pairs": sample.pairs})
            sample = _SampledPairs(max(team.gather(sample.halvings)))
            for arrays in everyones:
                sample.add(arrays["pairs"])
        if sample.halvings:
            log.info(f"All items are ranked for one user in {1 << sample.halvings}, chosen by a hash")
        return SeenItems(*sample.pairs), sample.halvings


def catalogues_for(
    job: Job, items: Items | None, seen_in: Sequence[Reader], runtime: Runtime
) -> Catalogues | None:
    """None if no evaluator needs them."""
    return (
        Catalogues(job, items, seen_in, runtime)
        if items and any(map(ranks_all_items, job.evaluators))
        else None
    )
