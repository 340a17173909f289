import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.devices import TableOn
from support.workloads import random_batch

import paddle_lite as pl

torch = pytest.importorskip("torch")


def train_both(device, optimizer, make_torch_optimizer, sparse):
    random = np.random.default_rng(0)
    values = random.standard_normal((50, 16)).astype(np.float32)
    table = TableOn(device, 50, 16, optimizer, values=values)
    bag = torch.nn.EmbeddingBag.from_pretrained(
        torch.tensor(values), freeze=False, mode="sum", sparse=sparse, include_last_offset=True
    )
    torch_optimizer = make_torch_optimizer(bag.parameters())
    for _ in range(300):
        ids, offsets, d_pooled = random_batch(random, 50, 16, bags=8)
        output = bag(torch.tensor(ids), torch.tensor(offsets))
        torch_optimizer.zero_grad()
        output.backward(torch.tensor(d_pooled))
        torch_optimizer.step()
        table.update(ids, d_pooled, offsets)
    return table.to_numpy(), bag.weight.detach().numpy()


def test_lazy_adam_is_sparse_adam(device):
    lazy = pl.Adam(learning_rate=0.01, lazy_mode=True)
    assert_allclose(
        *train_both(device, lazy, lambda p: torch.optim.SparseAdam(p, lr=0.01), sparse=True), atol=1e-5
    )


def test_adam_is_dense_adam_and_not_sparse_adam(device):
    adam = pl.Adam(learning_rate=0.01, epsilon=1e-15)  # the two place ε differently
    assert_allclose(
        *train_both(device, adam, lambda p: torch.optim.Adam(p, lr=0.01, eps=1e-15), sparse=False), atol=2e-5
    )
    ours, lazy = train_both(device, adam, lambda p: torch.optim.SparseAdam(p, lr=0.01), sparse=True)
    assert np.abs(ours - lazy).max() > 0.1


@pytest.mark.parametrize("nesterov", [False, True])
def test_momentum_with_l2_is_dense_sgd(device, nesterov):
    ours = pl.Momentum(learning_rate=0.01, momentum=0.9, l2=0.01, nesterov=nesterov)

    def theirs(parameters):
        return torch.optim.SGD(parameters, lr=0.01, momentum=0.9, weight_decay=0.01, nesterov=nesterov)

    assert_allclose(*train_both(device, ours, theirs, sparse=False), atol=2e-5)
