"""The same small network over our module and over nn.EmbeddingBag with dense gradients."""

import numpy as np
import pytest

import paddle_lite as pl

torch = pytest.importorskip("torch")
from paddle_lite.torch import EmbeddingBag  # noqa: E402

ROWS, WIDTH, BAGS, RATE = 60, 5, 4, 0.02
VALUES = np.random.default_rng(0).normal(0, 0.3, (ROWS, WIDTH)).astype(np.float32)
# The two Adams add epsilon at different points, so it is made too small to matter.
ADAM = pl.Adam(learning_rate=RATE, epsilon=1e-14)
# Unlike Adam, this rule shows a gradient of the wrong size.
MOMENTUM = pl.Momentum(learning_rate=RATE, momentum=0.9)
PLAIN = pl.Momentum(learning_rate=RATE)


def adam(parameters, **options):
    return torch.optim.Adam(parameters, **{"lr": RATE, "eps": 1e-14} | options)


def momentum(parameters, **options):
    return torch.optim.SGD(parameters, **{"lr": RATE, "momentum": 0.9} | options)


def plain(parameters, **options):
    return momentum(parameters, momentum=0, **options)


class Net(torch.nn.Module):
    def __init__(self, bag, torch_rule):
        super().__init__()
        torch.manual_seed(1)
        self.bag, self.head = bag, torch.nn.Linear(WIDTH, 1)
        self.optimizer = torch_rule(self.parameters())

    def forward(self, *inputs):
        return (self.head(torch.tanh(self.bag(*inputs))).float() - 1).square().sum()

    def step(self, *inputs):
        self.optimizer.zero_grad()
        self(*inputs).backward()
        self.optimizer.step()


def pair(rule=MOMENTUM, torch_rule=momentum, *, keyed=False, **options):
    """A keyed table starts from its own values, and has no dense form on which an operation could run."""
    if keyed:
        ours = EmbeddingBag(pl.Keyed(), WIDTH, rule, **options)
    else:
        ours = EmbeddingBag(ROWS, WIDTH, rule, values=VALUES, **options)
    dense = torch.nn.EmbeddingBag(ROWS, WIDTH, _weight=torch.tensor(rows_of(ours)), **options)
    return Net(ours, torch_rule), Net(dense, torch_rule)


def rows_of(bag):
    return bag.table.lookup(np.arange(ROWS))


def assert_same(ours, dense):
    assert np.isfinite(rows_of(ours.bag)).all()
    np.testing.assert_allclose(rows_of(ours.bag), dense.bag.weight.detach(), atol=2e-5)
    np.testing.assert_allclose(ours.head.weight.detach(), dense.head.weight.detach(), atol=2e-5)


def assert_trains_alike(nets, train, steps=8):
    """`train(net, step)` takes a whole step, and what it returns must agree too."""
    before = rows_of(nets[0].bag)
    for step in range(steps):
        torch.testing.assert_close(*(train(net, step) for net in nets), atol=2e-5, rtol=1e-4)
    assert_same(*nets)
    assert abs(rows_of(nets[0].bag) - before).max() > 2e-4


def with_step(habit):
    def train(net, step):
        net.optimizer.zero_grad()
        seen = habit(net, step)
        net.optimizer.step()
        return seen

    return train


def batch(seed):
    return torch.from_numpy(np.random.default_rng(seed).integers(0, ROWS, (BAGS, 3)))
