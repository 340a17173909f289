"""What the table benchmarks share: a shape of work, our side of it, and the timing."""

from dataclasses import dataclass, replace

import numpy as np
from harness import IdStream, median_call_seconds

import paddle_lite as pl


@dataclass(frozen=True)
class Shape:
    rows: int
    width: int
    skew: float  # the Zipf exponent; 0 is uniform
    bags: int
    bag_sizes: tuple[int, ...]  # repeated over the bags
    frequent: float = 0  # the share of ids that are one and the same
    tables: int = 1  # they share the rows and the bags equally; a peer has them fused into one
    keyed: bool = False
    dtype: str = "float32"


class Workload:
    def __init__(self, shape):
        self.shape, self.ids = shape, IdStream(shape.rows // shape.tables, shape.skew)
        self.offsets = np.cumsum([0, *np.resize(shape.bag_sizes, shape.bags)])
        self.first_rows = np.arange(shape.tables).repeat(self.offsets[-1] // shape.tables) * self.ids.rows
        self.values = self.ids.random.random((shape.rows, shape.width), np.float32)
        self.values -= 0.5
        self.values *= 0.035  # a standard deviation of 0.01, the default
        self.gradients = self.ids.random.standard_normal((17, shape.bags, shape.width), np.float32)

    def _draw(self):
        ids = self.ids.draw(self.offsets[-1])
        ids[self.ids.random.choice(len(ids), int(self.shape.frequent * len(ids)), replace=False)] = 0
        return ids + self.first_rows

    def steps(self, count):
        choices = self.ids.random.integers(len(self.gradients), size=count)
        return [(self._draw(), self.offsets, self.gradients[choice]) for choice in choices]


class OneTable:
    def __init__(self, shape, values, threads, optimizer):
        rows, values = (pl.Keyed(), None) if shape.keyed else (len(values), values)
        self.table = pl.SparseTable(
            rows, shape.width, optimizer, threads=threads, dtype=shape.dtype, values=values
        )
        self.rows = shape.rows // shape.tables

    def step(self, ids, offsets, d_pooled):
        self.table.lookup(ids, offsets)
        self.table.update(ids, d_pooled, offsets)

    def weights(self):
        return self.table.lookup(np.arange(self.rows))


class ManyTables:
    def __init__(self, shape, values, threads, optimizer):
        self.tables = [OneTable(shape, part, threads, optimizer) for part in np.split(values, shape.tables)]

    def step(self, ids, offsets, d_pooled):
        count = len(self.tables)
        ids = ids.reshape(count, -1) - self.tables[0].rows * np.arange(count)[:, None]
        d_pooled = d_pooled.reshape(count, -1, d_pooled.shape[1])
        offsets = offsets[: d_pooled.shape[1] + 1]
        for table, its_ids, its_gradient in zip(self.tables, ids, d_pooled, strict=True):
            table.step(its_ids, offsets, its_gradient)

    def weights(self):
        return np.concatenate([table.weights() for table in self.tables])


def make_ours(workload, threads, optimizer):
    kind = OneTable if workload.shape.tables == 1 else ManyTables
    return kind(workload.shape, workload.values, threads, optimizer)


def check_agreement(shape, optimizer, peers, threads):
    """On a small copy of the shape, our `optimizer` and each peer reach the same weights."""
    tables = min(shape.tables, 4)
    workload = Workload(replace(shape, rows=1000, bags=min(shape.bags, 64), tables=tables))
    # Libraries put ε in different places, which shows in a gradient near zero.
    workload.gradients += np.copysign(0.1, workload.gradients)
    steps = workload.steps(11)
    # A first step of nothing, because only our RMSProp treats the first one specially.
    steps[0] = (*steps[0][:2], np.zeros_like(steps[0][2]))
    # A float16 weight below 1/8 is rounded by up to 2⁻¹⁴ in each of ten steps, on each side.
    tolerance = 1e-5 if shape.dtype == "float32" else 20 * 2**-14
    for name, make_peer in peers.items():
        ours = make_ours(workload, threads, optimizer)
        peer = make_peer(ours.weights(), threads)
        for step in steps:
            ours.step(*step)
            peer.step(*step)
        np.testing.assert_allclose(ours.weights(), peer.weights(), atol=tolerance, err_msg=name)


def step_seconds(workload, optimizers, peers, threads, warm_up, repeats, turn=8):
    """By name, for each of our optimizers and each peer. They take turns of `turn` steps."""
    ours = {name: make_ours(workload, threads, optimizer) for name, optimizer in optimizers.items()}
    for step in warm_up:  # gives the rows their momentum and their gaps
        for contestant in ours.values():
            contestant.step(*step)
    contestants = ours | {name: make_peer(workload.values, threads) for name, make_peer in peers.items()}
    steps = {name: contestant.step for name, contestant in contestants.items()}
    median_call_seconds(steps, lambda: workload.steps(max(2, turn // 2)), 1)
    return median_call_seconds(steps, lambda: workload.steps(turn), repeats)
