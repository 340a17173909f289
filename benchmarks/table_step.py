"""One table step (pooled lookup, backward pass, update) through SparseTable, beside the fastest peer."""

from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import click
import numpy as np
from harness import IdStream, interleaved_medians, print_header, print_row
from table_peers import EPSILON, RATE, Fbgemm, TensorFlowRMSProp, Torch

import paddle_lite as pl
from paddle_lite.machine import default_threads

ADAM = pl.Adam(learning_rate=RATE)
RMSPROP = pl.RMSProp(learning_rate=RATE, epsilon=EPSILON)
SPARSE_ADAM = {"SparseAdam": partial(Torch, optimizer="SparseAdam")}

# Our optimizers, their peers, and the setting of ours that computes what those peers do.
GROUPS = {
    "adagrad": (
        {"Adagrad": pl.Adagrad(learning_rate=RATE, epsilon=EPSILON**2)},
        {"FBGEMM": partial(Fbgemm, optimizer="EXACT_ADAGRAD"), "torch": partial(Torch, optimizer="Adagrad")},
        None,
    ),
    "adam": (
        {
            "Adam": ADAM,
            "Adam, `lazy_mode`": replace(ADAM, lazy_mode=True),
            "Adamax": pl.Adamax(learning_rate=RATE),
        },
        SPARSE_ADAM,
        replace(ADAM, lazy_mode=True),
    ),
    "penalties": (
        {"Adam, L2": replace(ADAM, l2=1e-3), "Adam, L1": replace(ADAM, l1=1e-3), "RMSProp": RMSPROP},
        SPARSE_ADAM,
        replace(ADAM, lazy_mode=True),
    ),
    "rmsprop": ({"RMSProp": RMSPROP}, {"TensorFlow": TensorFlowRMSProp}, replace(RMSPROP, lazy_mode=True)),
    "rowwise": (
        {"Row-wise Adagrad": pl.RowWiseAdagrad(learning_rate=RATE, epsilon=EPSILON)},
        {"FBGEMM": partial(Fbgemm, optimizer="EXACT_ROWWISE_ADAGRAD")},
        None,
    ),
    "sgd": (
        {"SGD": pl.Momentum(learning_rate=RATE)},
        {"FBGEMM": partial(Fbgemm, optimizer="EXACT_SGD")},
        None,
    ),
}


class Ours:
    def __init__(self, values, threads, optimizer):
        self.table = pl.SparseTable(*values.shape, optimizer, threads=threads, values=values)

    def step(self, ids, offsets, d_pooled):
        self.table.lookup(ids, offsets)
        self.table.update(ids, d_pooled, offsets)


class Workload:
    def __init__(self, rows, width, skew, bags, bag_size):
        self.ids = IdStream(rows, skew)
        self.offsets = np.arange(bags + 1) * bag_size
        self.values = self.ids.random.random((rows, width), np.float32)
        self.values -= 0.5
        self.values *= 0.035  # a standard deviation of 0.01, the default
        self.gradients = self.ids.random.standard_normal((17, bags, width), np.float32)

    def steps(self, count):
        choices = self.ids.random.integers(len(self.gradients), size=count)
        return [(self.ids.draw(self.offsets[-1]), self.offsets, self.gradients[choice]) for choice in choices]


def check_agreement(optimizer, peers, threads):
    workload = Workload(1000, 16, 1.05, 64, 8)
    # A first step of nothing, because only our RMSProp treats the first one specially.
    steps = [(*workload.steps(1)[0][:2], np.zeros((64, 16), np.float32)), *workload.steps(10)]
    for name, make_peer in peers.items():
        ours, peer = Ours(workload.values, threads, optimizer), make_peer(workload.values, threads)
        for step in steps:
            ours.step(*step)
            peer.step(*step)
        np.testing.assert_allclose(ours.table.to_numpy(), peer.weights(), atol=1e-5, err_msg=name)


def peers_at(width, peers):
    """FBGEMM takes only multiples of 4, so at other widths it drops out, unless it is the only peer."""
    return {name: peer for name, peer in peers.items() if name != "FBGEMM" or width % 4 == 0} or peers


def measure(workload, optimizers, peers, threads, warm_up, repeats):
    peers = peers_at(workload.values.shape[1], peers)
    ours = {name: Ours(workload.values, threads, optimizer) for name, optimizer in optimizers.items()}
    for step in workload.steps(warm_up):  # gives the rows their momentum and their gaps
        for contestant in ours.values():
            contestant.step(*step)
    contestants = ours | {name: make_peer(workload.values, threads) for name, make_peer in peers.items()}
    steps = {name: contestant.step for name, contestant in contestants.items()}
    interleaved_medians(steps, lambda: workload.steps(4), 1)
    return interleaved_medians(steps, lambda: workload.steps(8), repeats)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--group", "groups", multiple=True, type=click.Choice(list(GROUPS)), default=list(GROUPS))
@click.option("--width", "widths", multiple=True, type=int, default=[16, 64, 128])
@click.option(
    "--skew", "skews", multiple=True, type=float, default=[1.05, 0], help="Zipf exponent; 0 is uniform."
)
@click.option("--rows", default=2_000_000)
@click.option("--bags", default=2048)
@click.option("--bag-size", default=26)
@click.option("--threads", default=default_threads())
@click.option("--warm-up", default=300, help="Steps before timing.")
@click.option("--repeats", default=5)
def main(groups, widths, skews, rows, bags, bag_size, threads, warm_up, repeats):
    print(f"ms, ours / the fastest peer's: {rows:,} rows, {bags:,} bags of {bag_size}, {threads} threads")
    cases = [(skew, width) for skew in skews for width in widths]
    columns = [f"{f'Zipf {skew}' if skew else 'Uniform'}, {width}" for skew, width in cases]
    print_header("Rule", "Peer", *columns, "Geometric mean", "Least")
    for optimizers, peers, equivalent in (GROUPS[group] for group in groups):
        check_agreement(equivalent or next(iter(optimizers.values())), peers, threads)
        results = [
            measure(Workload(rows, width, skew, bags, bag_size), optimizers, peers, threads, warm_up, repeats)
            for skew, width in cases
        ]
        for name in optimizers:
            pairs = [(times[name], min(times[peer] for peer in peers if peer in times)) for times in results]
            ratios = [theirs / ours for ours, theirs in pairs]
            cells = [f"{ours * 1e3:.3g} / {theirs * 1e3:.3g}" for ours, theirs in pairs]
            print_row(
                name, ", ".join(peers), *cells, f"**{geometric_mean(ratios):.1f}×**", f"{min(ratios):.1f}×"
            )


if __name__ == "__main__":
    main()
