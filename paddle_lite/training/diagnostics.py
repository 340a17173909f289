"""The optional log lines about gradients, weights and the averaged model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.checkpoint.files import row_ranges
from paddle_lite.checkpoint.position import Position
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Layer, Parameter
from paddle_lite.nn.cpu import Cpu
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.devices import bags_on_host, on_host
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.loop import Hook, Trainer
from paddle_lite.training.results import Scores
from paddle_lite.training.step import Gradients, Share, StepObserver, TrainingStep
from paddle_lite.training.team import Runtime


class ParameterGradient(NamedTuple):
    """One parameter's gradient, summed over all its uses in a batch."""

    values: Floats  # for a table, of the rows that the batch touched
    uses: dict[int, Bags]  # a table's lookups, by their position, with ids that index `values`


def gradient_of(name: str, gradients: Gradients) -> ParameterGradient | None:
    """Gathers one parameter's gradient on the host. It is None if no cost depends on the parameter."""
    lookups, d_pooled, d_weights = gradients
    if name in d_weights:
        return ParameterGradient(on_host(d_weights[name]), {})
    found = {
        index: (bags_on_host(lookup.bags), on_host(d))
        for index, (lookup, d) in enumerate(zip(lookups, d_pooled, strict=True))
        if lookup.parameter == name and d is not None
    }
    if not found:
        return None
    rows, device = np.unique(np.concatenate([bags.ids for bags, _ in found.values()])), Cpu(1)
    uses = {
        index: Bags(rows.searchsorted(bags.ids), bags.offsets, bags.weights)
        for index, (bags, _) in found.items()
    }
    parts = [device.sum_bags_backward(d, uses[index], len(rows)) for index, (_, d) in found.items()]
    return ParameterGradient(sum(parts[1:], parts[0]), uses)


def check_diagnostics(job: Job, flags: TrainFlags) -> None:
    """Refuses an --average_test_period that does not fit --log_period, or has no average to test."""
    if not (period := flags.average_test_period):
        return
    if not flags.log_period or period % flags.log_period:
        raise ConfigError(
            f"--average_test_period={period} must be a multiple of --log_period={flags.log_period}"
        )
    if not any(parameter.optimizer and parameter.optimizer.average for parameter in job.parameters):
        raise ConfigError("--average_test_period needs an averaged model; set model_average in the config")


class AverageTest(Hook):
    """Scores the averaged model on the --log_period batches that end each --average_test_period."""

    def __init__(self, job: Job, flags: TrainFlags) -> None:
        self._period, self._window, self._average = (
            flags.average_test_period,
            flags.log_period,
            Evaluation(job),
        )

    def before_step(self, trainer: Trainer, share: Share) -> None:
        if (to_go := -(trainer.position.batches + 1) % self._period) >= self._window:
            return
        if to_go == self._window - 1:
            self._average = Evaluation(trainer.step.job)
        self._average.add(*trainer.step.score([share.batch], continues_training=True))
        if not to_go:
            trainer.log.info(f" Averaged parameter: {Scores.of(self._average).summary('cost')}")


class GradientLog(StepObserver):
    """Writes the lines of --show_parameter_stats_period, --log_clipping and --log_error_clipping."""

    def __init__(self, step: TrainingStep, runtime: Runtime) -> None:
        self._parameters, self._store = step.job.parameters, step.store
        self._flags, self._log = runtime.flags, runtime.log
        self._stats_period = self._flags.show_parameter_stats_period if runtime.team.leads else 0
        self._clips = {
            parameter.name: parameter.optimizer.clip
            for parameter in self._parameters
            if self._flags.log_clipping and parameter.optimizer and parameter.optimizer.clip
        }

    def before_error_clip(self, layer: Layer, error: Floats) -> None:
        if self._flags.log_error_clipping:
            self._report_clipping("layer", layer.name, "error", error, layer.error_clip)

    def before_update(self, gradients: Gradients, position: Position) -> None:
        if self._stats_period and position.batches % self._stats_period == 0:
            for parameter in self._parameters:
                self._report_stats(parameter, gradient_of(parameter.name, gradients))
        for name, threshold in self._clips.items():
            if gradient := gradient_of(name, gradients):
                self._report_clipping("parameter", name, "grad", gradient.values, threshold)

    def _report_stats(self, parameter: Parameter, gradient: ParameterGradient | None) -> None:
        stored = self._store.parameter(parameter.name)
        ranges, count = row_ranges(len(stored), 4 * parameter.width), max(len(stored) * parameter.width, 1)
        mean, largest = _magnitudes((stored.read(*rows, scoring=True) for rows in ranges), count)
        mean_gradient, largest_gradient = _magnitudes([gradient.values] if gradient else [], count)
        self._log.info(
            f"{parameter.name:<20} avg_abs_val={mean:<11g} max_val={largest:<11g} "
            f"avg_abs_grad={mean_gradient:<11g} max_grad={largest_gradient:<11g}"
        )

    def _report_clipping(self, kind: str, name: str, what: str, values: Floats, threshold: float) -> None:
        sizes = np.abs(on_host(values))
        if (largest := sizes.max(initial=0)) > threshold:
            self._log.info(
                f"{kind}={name} need clipping, max {what}={largest:g}, avg {what}={sizes.mean():g}"
            )


def _magnitudes(chunks: Iterable[Floats], count: int) -> tuple[float, float]:
    total = largest = 0.0
    for chunk in map(np.abs, chunks):
        total, largest = total + float(chunk.sum(dtype=np.float64)), max(largest, float(chunk.max(initial=0)))
    return total / count, largest
