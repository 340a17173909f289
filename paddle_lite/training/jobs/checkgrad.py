"""--job=checkgrad: compares each parameter's gradient with the change of the cost along one direction."""

from collections.abc import Mapping, Sequence

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Batch
from paddle_lite.job import Job
from paddle_lite.log import Log
from paddle_lite.nn.cpu import Cpu
from paddle_lite.nn.layer import LAYER_TYPES
from paddle_lite.nn.network import Network, Run
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.gradients import Gradient, gradient_of

_SUSPECT = 0.01


def check_gradients(
    job: Job, network: Network, store: ParameterStore, batch: Batch, epsilon: float, seed: int, log: Log
) -> None:
    lookups, weights = network.lookups(batch), store.weights(True)
    pooled, random, device = store.lookup(lookups, True), np.random.default_rng(seed), Cpu(1)

    def forward(weights: Mapping[str, Floats], pooled: Sequence[Floats]) -> Run:
        network.carried.clear()  # and the same step gives the same dropout masks
        return network.forward(batch, weights, [rows.copy() for rows in pooled], training=True, step=1)

    def cost_after(name: str, gradient: Gradient, change: Floats) -> float:
        """A table is left alone: a lookup is linear in it, so the change is added to what was looked up."""
        if not gradient.uses:
            return _trained_cost(job, forward({**weights, name: weights[name] + change}, pooled))
        moved = {
            index: pooled[index] + device.sum_bags(change, bags) for index, bags in gradient.uses.items()
        }
        return _trained_cost(
            job, forward(weights, [moved.get(index, rows) for index, rows in enumerate(pooled)])
        )

    run = forward(weights, pooled)
    cost, (d_pooled, d_weights) = _trained_cost(job, run), run.backward()
    for name in (
        each.name for each in job.parameters if each.optimizer and each.name not in network.statistics
    ):
        gradient = gradient_of(name, lookups, d_pooled, d_weights)
        if gradient is None or not gradient.values.any() or not cost:
            log.info(f"{name:<20} has no gradient in this batch")
            continue
        g = gradient.values.astype(np.float64)
        noise = random.standard_normal(g.shape)
        direction = g + noise * (np.linalg.norm(g) / np.linalg.norm(noise) / 2)
        analytic = epsilon * cost
        step = analytic / np.vdot(g, direction)
        change = (step * direction).astype(np.float32)
        above, below = cost_after(name, gradient, change), cost_after(name, gradient, -change)
        true = (above - below) / 2
        difference = true / analytic - 1
        mark = "" if abs(difference) <= _SUSPECT else " ***"
        log.info(
            f"{name:<20} step={step:<15g}cost1={above:<15.9g}cost2={below:<15.9g}true_delta={true:<15g}"
            f"analytic_delta={analytic:<15g}diff={difference:g}{mark}"
        )


def _trained_cost(job: Job, run: Run) -> float:
    """What the gradients belong to: every cost layer times its `coeff`, whether or not it is logged."""
    costs = [
        layer
        for layer in job.layers
        if layer.type != "data" and layer.name in run.slots and LAYER_TYPES[layer.type].is_cost
    ]
    return float(
        sum(each.options.get("coeff", 1) * run.values(each.name).sum(dtype=np.float64) for each in costs)
    )
