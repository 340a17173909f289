"""Integrated gradients (Sundararajan, Taly and Yan, 2017), from a sample with no features to the real one.

Every input reaches the network through a lookup, which is linear. So the path scales the lookups' results
from 0 to 1, and a feature's effect is its part of those results times their mean gradient on the way.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.checkpoint.files import row_ranges
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Layer
from paddle_lite.nn.layer import type_of
from paddle_lite.nn.network import Network, Run
from paddle_lite.nn.slots import bag_offsets, dense, owners, sample_starts
from paddle_lite.serving.explaining.rewriting import rewritten, with_rows_numbered
from paddle_lite.serving.saved import FrozenStore
from paddle_lite.serving.scorer import Scorer
from paddle_lite.tables.bags import Bags, Lookup, pool

log = logging.getLogger(__name__)

_POINTS = 16  # on the path, where one is not exact
_ROUNDING, _ROUGH = 3e-5, 0.2  # the shares of a score's size by which its effects may miss it


class Effects(NamedTuple):
    """Those of a batch's features."""

    classes: Indices  # the one that is explained in each sample; 0 if there is no choice
    by_layer: dict[str, Array]  # one for each id or dense value of the data layer


def samples_of_entries(slot: Slot) -> Indices:
    """The sample that each id, or each dense value, belongs to."""
    starts = sample_starts(slot)
    if slot.ids is None:
        return owners(starts * dense(slot).shape[1])
    return owners(starts if slot.offsets is None else slot.offsets[starts])


class IntegratedGradients:
    """Explains a classifier's logit, or any other single output."""

    def __init__(self, scorer: Scorer) -> None:
        output, saved, threads = _explained_output(scorer.job), scorer.saved, scorer.threads
        self._output, self._is_softmax, self._threads = output.name, output.activation == "softmax", threads
        self._columns = min(output.size, len(saved.setup.classes or ()) or output.size)
        self._store = FrozenStore(saved, [each.name for each in scorer.job.parameters], threads)
        job, slots, self._reads = rewritten(scorer.job, scorer.slots)
        self._network = Network(job, slots, threads=threads, seed=saved.setup.seed)
        self._weights = dict(self._store.weights(False))
        self._weights |= {name: self._weights[x.parameter] for name, x in self._reads.items() if x.parameter}
        self._rough = self._explained = 0

    @np.errstate(all="ignore")
    def effects(self, batch: Batch) -> Effects:
        fed = with_rows_numbered(batch, ids_too=False)
        lookups = self._network.lookups(fed)
        pooled = [self._pool(batch, *each) for each in lookups]
        forward = partial(self._forward, fed, dict(self._weights), pooled)
        end, start = self._outputs(forward(1)), self._outputs(forward(0))  # The real row comes first.
        classes, direction = self._aim(end)
        change = ((end - start) * direction).sum(axis=1)
        size = ((np.abs(end) + np.abs(start)) * np.abs(direction)).sum(axis=1)
        for points in (1, _POINTS):  # The midpoint is exact for sums of features and of their pairs.
            effects = self._spread(batch, lookups, self._mean_gradients(forward, pooled, direction, points))
            sums, sizes = _sums_by_sample(batch, effects)
            if ((gaps := np.abs(sums - change)) <= _ROUNDING * (size + sizes)).all():
                break
        is_close = np.isfinite(gaps) & (gaps <= _ROUGH * (np.abs(change) + sizes) + _ROUNDING * size)
        self._rough += int((~is_close).sum())
        self._explained += batch.size
        return Effects(classes, effects)

    def finish(self) -> None:
        """Warns if the method does not suit the model."""
        rough, explained, self._rough, self._explained = self._rough, self._explained, 0, 0
        if rough > explained // 20:
            log.warning(
                f"In {rough:,} of {explained:,} rows, the effects are far from adding up to the score, so do "
                "not rely on them. The model changes too abruptly between no features and the row's own"
            )

    def _pool(self, batch: Batch, table: str, bags: Bags) -> Floats:
        layer, parameter = self._reads[table]
        if parameter is None:
            return pool(dense(batch.slots[layer]), bags, self._threads)
        return self._store.lookup([Lookup(parameter, bags)], False)[0]

    def _forward(self, fed: Batch, weights: dict[str, Floats], pooled: Sequence[Floats], share: float) -> Run:
        scaled = [each * np.float32(share) for each in pooled]
        return self._network.forward(fed, weights, scaled, training=False, step=0)

    def _outputs(self, run: Run) -> Floats:
        if (slot := run.slots[self._output]).starts is not None or slot.ids is not None:
            raise ConfigError(f"layer {self._output!r} gives a sequence or ids, which cannot be explained")
        return dense(slot)

    def _aim(self, outputs: Floats) -> tuple[Indices, Floats]:
        """The class to explain, and each output's weight in its logit. A softmax sees only differences."""
        direction = np.zeros_like(outputs)
        if self._is_softmax and outputs.shape[1] == 2:
            return np.zeros(len(outputs), np.int64), direction + np.array([-1, 1], np.float32)
        classes = outputs[:, : self._columns].argmax(axis=1)
        direction[:, : self._columns] = -1 / self._columns if self._is_softmax else 0
        direction[np.arange(len(classes)), classes] += 1
        return classes, direction

    def _mean_gradients(
        self, forward: Callable[[float], Run], pooled: Sequence[Floats], direction: Floats, points: int
    ) -> list[Floats]:
        """By Gauss-Legendre quadrature."""
        means = [np.zeros_like(each) for each in pooled]
        for place, weight in zip(*np.polynomial.legendre.leggauss(points), strict=True):
            run = forward((1 + place) / 2)
            gradients, _ = run.backward({self._output: direction * np.float32(weight / 2)})
            if all(each is None for each in gradients):
                raise ConfigError(f"layer {self._output!r} has no gradient, so it cannot be explained")
            for mean, gradient in zip(means, gradients, strict=True):
                if gradient is not None:
                    mean += gradient
        return means

    def _spread(
        self, batch: Batch, lookups: Sequence[Lookup], gradients: Sequence[Floats]
    ) -> dict[str, Array]:
        """Gives each id or value its share of the bags that it is in."""
        effects = {
            name: np.zeros(dense(slot).shape if slot.ids is None else (len(slot.ids), 1), np.float32)
            for name, slot in batch.slots.items()
        }
        numbered = self._network.lookups(with_rows_numbered(batch, ids_too=True))
        for (table, bags), (_, origins), gradient in zip(lookups, numbered, gradients, strict=True):
            (layer, parameter), bag_of = self._reads[table], owners(bag_offsets(bags))
            for start, stop in row_ranges(len(bags.ids), 4 * gradient.shape[1]):
                some = slice(start, stop)
                weights = None if bags.weights is None else bags.weights[some]
                rows = self._pool(batch, table, Bags(bags.ids[some], None, weights))
                slopes = gradient.take(bag_of[some], axis=0)
                shares = np.einsum("ij,ij->i", rows, slopes)[:, None] if parameter else rows * slopes
                effects[layer][origins.ids[some]] += shares
        return {name: each.ravel() for name, each in effects.items()}


def _sums_by_sample(batch: Batch, effects: Mapping[str, Array]) -> Array:
    """Of the effects, and of their sizes."""
    sums = np.zeros((2, batch.size))
    for name, each in effects.items():
        samples = samples_of_entries(batch.slots[name])
        sums += [np.bincount(samples, x, batch.size) for x in (each, np.abs(each))]
    return sums


def _explained_output(job: Job) -> Layer:
    for layer in job.layers:
        if type_of(layer).scores_depend_on_batch(layer):
            raise ConfigError(f"layer {layer.name!r} mixes the rows of a batch, so they cannot be explained")
    output = next(layer for layer in job.layers if layer.name == job.outputs[0])
    if len(job.outputs) > 1 or (output.size > 1 and output.activation not in ("softmax", "sigmoid")):
        names = ", ".join(map(repr, job.outputs))
        raise ConfigError(
            f"only a classifier or one number can be explained, unlike {names}; choose a --layer of size 1"
        )
    return output
