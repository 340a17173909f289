"""--job=checkgrad: compares each parameter's gradient with the change of the cost along one direction."""

from collections.abc import Mapping

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Batch
from paddle_lite.job import Job
from paddle_lite.log import Log
from paddle_lite.nn.cpu import Cpu
from paddle_lite.nn.layer import type_of
from paddle_lite.nn.network import Run
from paddle_lite.training.diagnostics import ParameterGradient, gradient_of
from paddle_lite.training.step import Gradients, StepObserver, TrainingStep

_SUSPECT = 0.01


class _RowShifter(StepObserver):
    """Moves a table without writing to it: a lookup is linear, so a change is added to what it returns."""

    def __init__(self) -> None:
        self.shifts: dict[int, Floats] = {}  # by the lookup's position

    def after_lookup(self, pooled: list[Floats]) -> None:
        for index, shift in self.shifts.items():
            pooled[index] += shift


def check_gradients(step: TrainingStep, batch: Batch, epsilon: float, log: Log) -> None:
    """Logs a line for each trained parameter, and marks those whose gradient looks wrong."""
    job, lookups, weights = step.job, step.lookups(batch), step.store.weights(True)
    random, device, shifter = np.random.default_rng(step.seed), Cpu(1), _RowShifter()
    step.observe(shifter)

    def forward(weights: Mapping[str, Floats]) -> Run:
        step.recurrent_state.clear()
        prepared = step.store.prepare(lookups, batch.size)
        return step.forward(batch, prepared, 1, weights=weights)  # one step number gives one dropout mask

    def cost_after(name: str, gradient: ParameterGradient, change: Floats) -> float:
        shifter.shifts = {index: device.sum_bags(change, bags) for index, bags in gradient.uses.items()}
        return _trained_cost(
            job, forward(weights if gradient.uses else {**weights, name: weights[name] + change})
        )

    run = forward(weights)
    cost, gradients = _trained_cost(job, run), Gradients(lookups, *run.backward())
    for name in (each.name for each in job.parameters if each.optimizer and each.name not in step.statistics):
        gradient = gradient_of(name, gradients)
        if gradient is None or not gradient.values.any() or not cost:
            log.info(f"{name:<20} has no gradient in this batch")
            continue
        g = gradient.values.astype(np.float64)
        noise = random.standard_normal(g.shape)
        direction = g + noise * (np.linalg.norm(g) / np.linalg.norm(noise) / 2)
        analytic = epsilon * cost
        length = analytic / np.vdot(g, direction)
        change = (length * direction).astype(np.float32)
        above, below = cost_after(name, gradient, change), cost_after(name, gradient, -change)
        true = (above - below) / 2
        difference = true / analytic - 1
        mark = "" if abs(difference) <= _SUSPECT else " ***"
        log.info(
            f"{name:<20} step={length:<15g}cost1={above:<15.9g}cost2={below:<15.9g}true_delta={true:<15g}"
            f"analytic_delta={analytic:<15g}diff={difference:g}{mark}"
        )


def _trained_cost(job: Job, run: Run) -> float:
    """The cost that is differentiated: every cost layer times its `coeff`, whether or not it is logged."""
    costs = [layer for layer in job.layers if layer.name in run.slots and type_of(layer).is_cost]
    return float(
        sum(each.options.get("coeff", 1) * run.values(each.name).sum(dtype=np.float64) for each in costs)
    )
