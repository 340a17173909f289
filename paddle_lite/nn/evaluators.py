"""The running totals that log lines report: samples, cost and each evaluator."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Protocol

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.batch import Slot
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Evaluator, Job
from paddle_lite.nn import chunks as chunks  # It declares its evaluator.
from paddle_lite.nn.metrics import EVALUATOR_TYPES, Metric
from paddle_lite.nn.ranking import Catalogue, Retrieval
from paddle_lite.nn.slots import check_aligned, label_matrix


class Evaluated(Protocol):
    """The layers' outputs for some samples, as a forward pass or a replay gives them."""

    samples: int
    cost: float  # summed over them
    training: bool

    def on_host(self, layer: str) -> Slot: ...


def metric_of(evaluator: Evaluator) -> Metric:
    """Empty totals of the evaluator's type."""
    if evaluator.type not in EVALUATOR_TYPES:
        hint = did_you_mean(evaluator.type, EVALUATOR_TYPES)
        raise ConfigError(f"evaluator {evaluator.name!r} has the unknown type {evaluator.type!r}{hint}")
    return EVALUATOR_TYPES[evaluator.type](evaluator)


def ranks_all_items(evaluator: Evaluator) -> bool:
    """Whether it needs a catalogue, which only tests have."""
    return isinstance(metric_of(evaluator), Retrieval)


@lru_cache(maxsize=1)
def _ones(count: int) -> Array:
    return np.ones(count)


class Evaluation:
    """The samples, cost and evaluators' totals over some batches. Two of them merge exactly."""

    def __init__(self, job: Job, catalogue: Catalogue | None = None) -> None:
        """Without a `catalogue`, the evaluators that rank all items are left out once there are samples."""
        self.job = job
        self.samples = 0
        self.cost = 0.0  # the total
        self._metrics = [metric_of(evaluator) for evaluator in job.evaluators]
        for metric in self._metrics:
            if isinstance(metric, Retrieval):
                metric.catalogue = catalogue

    def add(self, run: Evaluated) -> None:
        self.samples += run.samples
        self.cost += run.cost
        for metric in self._metrics:
            if isinstance(metric, Retrieval) and not metric.catalogue:
                metric.is_left_out = True
                continue
            if run.training:
                metric.expect_frequent_results()
            names = metric.evaluator.inputs
            slots = [run.on_host(name) for name in names]
            check_aligned(metric.place, names, slots)
            output = metric.output_of(slots[0])
            if len(slots) > 1 + metric.references:
                weights = label_matrix(np, metric.place, slots[-1], 1)[:, 0].astype(np.float64)
            else:
                weights = _ones(len(output))
            metric.add(output, slots[1 : 1 + metric.references], weights)

    def merge(self, other: "Evaluation") -> None:
        self.samples += other.samples
        self.cost += other.cost
        for mine, theirs in zip(self._metrics, other._metrics, strict=True):
            mine.merge(theirs)

    def results(self) -> dict[str, float]:
        """By the names that v1 logs. Where two evaluators share one, each puts its own name first.

        A figure that the rows so far leave undefined is NaN.
        """
        found = [
            (metric.evaluator.name, *item) for metric in self._metrics for item in metric.results().items()
        ]
        uses = Counter(key for _, key, _ in found)
        return {
            key if uses[key] == 1 or key == name else f"{name}.{key}": value for name, key, value in found
        }

    def state(self) -> dict[str, Array]:
        state: dict[str, Array] = {"samples": np.array(self.samples), "cost": np.array(self.cost)}
        for index, metric in enumerate(self._metrics):
            state |= {f"{index}.{key}": value for key, value in metric.state().items()}
        return state

    def restore(self, state: Mapping[str, Array]) -> None:
        self.samples, self.cost = int(state["samples"]), float(state["cost"])
        for index, metric in enumerate(self._metrics):
            prefix = f"{index}."
            metric.restore({key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)})
