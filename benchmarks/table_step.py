"""One table step (pooled lookup, backward pass, update) through SparseTable, beside the fastest peer."""

import math
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import click
import numpy as np
from cells import at_least, milliseconds, print_header, print_row, times
from harness import benchmark, return_freed_memory
from table_peers import EPSILON, RATE, Fbgemm, TensorFlowRMSProp, Torch
from table_workload import Shape, Workload, check_agreement, step_seconds

import paddle_lite as pl
from paddle_lite.machine import default_threads


class Peers(NamedTuple):
    makers: dict
    equivalent: object  # the optimizer of ours that computes what they do


class Rule(NamedTuple):
    title: str
    optimizer: object
    peers: Peers
    goal: float  # for the geometric mean
    floor: float = 0  # for each shape


ADAM = pl.Adam(learning_rate=RATE)
LAZY_ADAM = replace(ADAM, lazy_mode=True)
ADAGRAD = pl.Adagrad(learning_rate=RATE, epsilon=EPSILON**2)
RMSPROP = pl.RMSProp(learning_rate=RATE, epsilon=EPSILON)
ROW_WISE = pl.RowWiseAdagrad(learning_rate=RATE, epsilon=EPSILON)
SGD = pl.Momentum(learning_rate=RATE)


def fbgemm(optimizer, **settings):
    return {"FBGEMM": partial(Fbgemm, optimizer=optimizer, **settings)}


ADAGRAD_PEERS = Peers(fbgemm("EXACT_ADAGRAD") | {"torch": partial(Torch, optimizer="Adagrad")}, ADAGRAD)
SPARSE_ADAM = Peers({"SparseAdam": partial(Torch, optimizer="SparseAdam")}, LAZY_ADAM)
TENSORFLOW = Peers({"TensorFlow": TensorFlowRMSProp}, replace(RMSPROP, lazy_mode=True))

RULES = {
    "adagrad": Rule("Adagrad", ADAGRAD, ADAGRAD_PEERS, 8, floor=4),
    "adam": Rule("Adam", ADAM, SPARSE_ADAM, 8),
    "lazy-adam": Rule("Adam, `lazy_mode`", LAZY_ADAM, SPARSE_ADAM, 12),
    "adamax": Rule("Adamax", pl.Adamax(learning_rate=RATE), SPARSE_ADAM, 8),
    "l2": Rule("Adam, L2", replace(ADAM, l2=1e-3), SPARSE_ADAM, 8),
    "l1": Rule("Adam, L1", replace(ADAM, l1=1e-3), SPARSE_ADAM, 4),
    "rmsprop": Rule("RMSProp", RMSPROP, SPARSE_ADAM, 10),
    "rmsprop-tensorflow": Rule("RMSProp", RMSPROP, TENSORFLOW, 10),
    "rowwise": Rule("Row-wise Adagrad", ROW_WISE, Peers(fbgemm("EXACT_ROWWISE_ADAGRAD"), ROW_WISE), 8),
    "sgd": Rule("SGD", SGD, Peers(fbgemm("EXACT_SGD"), SGD), 3),
}
TABLES_AT_ONCE = 3  # of ours; each takes up to 3 GB


def heats(cases):
    """Peers, and the optimizers that take turns with them."""
    for peers, names in groupby(cases, lambda name: RULES[name].peers):
        names = list(names)
        for first in range(0, len(names), TABLES_AT_ONCE):
            yield peers, {name: RULES[name].optimizer for name in names[first : first + TABLES_AT_ONCE]}


def fastest(taken, peers):
    return min((taken[name] for name in peers), default=math.nan)


def print_rule(rule, pairs):
    ratios = np.array([theirs / ours for ours, theirs in pairs])
    mean, least = np.exp(np.log(ratios).mean()), ratios.min()
    goal = at_least(rule.goal, mean, f"none under {rule.floor}×" if rule.floor else "", least >= rule.floor)
    cells = [milliseconds(*pair) for pair in pairs]
    print_row(rule.title, ", ".join(rule.peers.makers), *cells, times(least).strip("*"), times(mean), goal)


@benchmark(__doc__, RULES)
@click.option("--width", "widths", multiple=True, type=int, default=[16, 64, 128])
@click.option("--skew", "skews", multiple=True, type=float, default=[1.05, 0], help="Zipf; 0 is uniform.")
@click.option("--rows", default=2_000_000)
@click.option("--bags", default=2048)
@click.option("--bag-size", default=26)
@click.option("--threads", default=default_threads())
@click.option("--warm-up", default=300, help="Steps before timing.")
def main(cases, repeats, peers, widths, skews, rows, bags, bag_size, threads, warm_up):
    for group, _ in heats(cases) if peers else ():
        check_agreement(Shape(1000, 16, 1.05, 64, (8,)), group.equivalent, group.makers, threads)
    shapes = [Shape(rows, width, skew, bags, (bag_size,)) for skew in skews for width in widths]
    pairs = {name: [] for name in cases}
    for workload in map(Workload, shapes):
        first_steps = workload.steps(warm_up)
        for group, optimizers in heats(cases):
            makers = group.makers if peers else {}
            taken = step_seconds(workload, optimizers, makers, threads, first_steps, repeats)
            return_freed_memory()
            for name in optimizers:
                pairs[name].append((taken[name], fastest(taken, makers)))
    columns = [f"{f'Zipf {shape.skew}' if shape.skew else 'Uniform'}, {shape.width}" for shape in shapes]
    print_header("Rule", "Peer", *columns, "Least", "Ratio", "Goal", name="table_step")
    for name in cases:
        print_rule(RULES[name], pairs[name])


if __name__ == "__main__":
    main()
