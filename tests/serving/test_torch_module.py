"""paddle_lite.torch.EmbeddingBag against nn.EmbeddingBag with dense gradients."""

import copy
import io
from functools import partial

import numpy as np
import pytest

import paddle_lite as pl

torch = pytest.importorskip("torch")
from paddle_lite.torch import EmbeddingBag  # noqa: E402

ROWS, WIDTH, BAGS = 60, 5, 4


class Net(torch.nn.Module):
    def __init__(self, bag, torch_rule):
        super().__init__()
        torch.manual_seed(1)
        self.bag, self.head = bag, torch.nn.Linear(WIDTH, 1)
        self.optimizer = torch_rule(self.parameters(), lr=0.02)

    def loss(self, *inputs):
        return (self.head(torch.tanh(self.bag(*inputs))) - 1).square().sum()

    def step(self, *inputs):
        self.optimizer.zero_grad()
        self.loss(*inputs).backward()
        self.optimizer.step()


def pair(**options):
    """The two Adams add epsilon at different points, so it is made too small to matter."""
    torch_rule = partial(torch.optim.Adam, eps=1e-14)
    values = np.random.default_rng(0).normal(0, 0.3, (ROWS, WIDTH)).astype(np.float32)
    ours = EmbeddingBag(ROWS, WIDTH, pl.Adam(learning_rate=0.02, epsilon=1e-14), values=values, **options)
    dense = torch.nn.EmbeddingBag(ROWS, WIDTH, _weight=torch.tensor(values), **options)
    return Net(ours, torch_rule), Net(dense, torch_rule)


def assert_same(ours, dense):
    np.testing.assert_allclose(ours.bag.table.to_numpy(), dense.bag.weight.detach(), atol=2e-5)
    np.testing.assert_allclose(ours.head.weight.detach(), dense.head.weight.detach(), atol=2e-5)


def batch(seed):
    return torch.from_numpy(np.random.default_rng(seed).integers(0, ROWS, (BAGS, 3)))


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("padding_idx", [None, -2])
@pytest.mark.parametrize("offsets", [None, [0, 5, 5, 6], [0, 0, 7, 12, 12]])
def test_training_gives_the_dense_result(mode, padding_idx, offsets):
    nets = pair(mode=mode, padding_idx=padding_idx, include_last_offset=len(offsets or ()) > BAGS)
    for step in range(30):
        ids = batch(step)
        for net in nets:
            net.step(*((ids.ravel().int(), torch.tensor(offsets).int()) if offsets else (ids,)))
    assert_same(*nets)


def test_per_sample_weights_get_their_gradient():
    nets = pair(mode="sum", padding_idx=int(batch(0)[1, 1]))
    for step in range(5):
        weights = [torch.linspace(-1, 2, 12).reshape(BAGS, 3).requires_grad_() for _ in nets]
        for net, own in zip(nets, weights, strict=True):
            net.step(batch(step), None, own)
        np.testing.assert_allclose(weights[0].grad, weights[1].grad, atol=2e-5)
    assert_same(*nets)


def two_calls(net, step):
    (net.loss(batch(step)) + net.loss(batch(step + 100))).backward()


def accumulation(net, step):
    for part in range(3):
        net.loss(batch(step + part)).backward()


def discarded_gradient(net, step):
    net.loss(batch(step + 100)).backward()
    net.zero_grad(set_to_none=step % 2 == 0)
    net.loss(batch(step)).backward()


def validation_in_between(net, step):
    net.loss(batch(step)).backward()
    net.loss(batch(step + 200))
    with torch.no_grad():
        net.eval().loss(batch(step + 100))
    net.train()


def frozen_at_times(net, step):
    net.bag.requires_grad_(step % 3 > 0)
    net.loss(batch(step)).backward()


def rescaled(net, step):
    (net.loss(batch(step)) * (step + 1)).backward()
    for parameter in net.parameters():
        parameter.grad /= step + 1


def another_optimizer_steps(net, step):
    net.loss(batch(step)).backward()
    torch.optim.SGD([torch.nn.Parameter(torch.ones(1))]).step()
    net.loss(batch(step + 1)).backward()


@pytest.mark.parametrize(
    "habit",
    [
        two_calls,
        accumulation,
        discarded_gradient,
        validation_in_between,
        frozen_at_times,
        rescaled,
        another_optimizer_steps,
    ],
)
def test_one_optimizer_step_is_one_table_step(habit):
    nets = pair()
    for net in nets:
        for step in range(12):
            net.optimizer.zero_grad()
            habit(net, step)
            net.optimizer.step()
    assert_same(*nets)


def test_step_without_a_torch_optimizer_applies_once():
    bag = EmbeddingBag(3, 1, pl.Momentum(learning_rate=0.5), mode="sum", values=np.zeros((3, 1)))
    bag(torch.tensor([[0, 2, 2]])).sum().backward()
    bag.step()
    bag.step()
    assert bag.table.to_numpy().ravel().tolist() == [-0.5, 0, -1]


@pytest.mark.parametrize("rows", [ROWS, pl.Keyed(min_count=2)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_saved_and_copied_modules_continue_exactly(rows, dtype):
    def fresh(seed):
        rule = pl.Adam(l2=0.01, average=pl.ModelAverage(0.5))
        return Net(EmbeddingBag(rows, WIDTH, rule, dtype=dtype, seed=seed), torch.optim.SGD)

    original, resumed, file = fresh(1), fresh(2), io.BytesIO()
    for step in range(6):
        original.step(batch(step))
    torch.save(original.state_dict(), file)
    copied = copy.deepcopy(original)
    file.seek(0)
    resumed.load_state_dict(torch.load(file, weights_only=True))
    for net in (original, resumed, copied):
        for step in range(6, 12):
            net.step(batch(step))
    for net in (resumed, copied):
        for scoring in (False, True):
            np.testing.assert_array_equal(*(n.bag.table.to_numpy(scoring=scoring) for n in (net, original)))


@pytest.mark.parametrize("other", [(11, 2, pl.Adam()), (10, 1, pl.Adam()), (10, 2, pl.Adagrad())])
def test_a_state_that_does_not_fit_changes_nothing(other):
    bag = EmbeddingBag(10, 2, pl.Adam())
    before = bag.table.to_numpy()
    with pytest.raises(pl.PaddleLiteError, match="does not fit"):
        bag.load_state_dict(EmbeddingBag(*other).state_dict())
    np.testing.assert_array_equal(bag.table.to_numpy(), before)


def test_unseen_keys_are_zeros_in_eval():
    bag, keys = EmbeddingBag(pl.Keyed(), 2, pl.Adam()), torch.tensor([[-(2**62), 7]])
    assert bag(keys).any()
    assert not bag.eval()(keys).any()


def test_mistakes_are_named():
    bag, ids = EmbeddingBag(10, 2, pl.Adam()), torch.tensor([1, 2, 3])
    for message, call in {
        "1-D offsets": lambda: bag(ids),
        "outside 0 to 9": lambda: bag(ids[None] + 7),
        "integers": lambda: bag(ids[None].float()),
        "start with 0": lambda: bag(ids, torch.tensor([1])),
        "mode='sum'": lambda: bag(ids[None], None, torch.ones(1, 3)),
        "'sum' or 'mean'": lambda: EmbeddingBag(10, 2, pl.Adam(), mode="max"),
        "float32": lambda: bag.half()(ids[None]),
    }.items():
        with pytest.raises(pl.PaddleLiteError, match=message):
            call()
