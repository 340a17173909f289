"""Embedding against nn.Embedding, and what both modules share: from_pretrained and the state_dict."""

import numpy as np
import pytest
from torch_module.twins import ADAM, ROWS, VALUES, WIDTH, Net, adam, assert_same, batch, rows_of, torch

import paddle_lite as pl
from paddle_lite.torch import Embedding, EmbeddingBag

PADDING = int(batch(0)[1, 1])


@pytest.mark.parametrize("padding_idx", [None, PADDING - ROWS])
@pytest.mark.parametrize("shape", [(12,), (2, 3, 2), (), (0, 3)])
def test_training_gives_the_dense_result(padding_idx, shape):
    values = torch.tensor(VALUES)
    ours = Net(Embedding.from_pretrained(values, ADAM, padding_idx=padding_idx), adam)
    dense = Net(torch.nn.Embedding.from_pretrained(values, freeze=False, padding_idx=padding_idx), adam)
    for step in range(20):
        ids = batch(step % 7).ravel()[: int(np.prod(shape))].reshape(shape)
        torch.testing.assert_close(ours.bag(ids), dense.bag(ids), atol=2e-5, rtol=0)
        ours.step(ids), dense.step(ids)
    assert_same(ours, dense)


@pytest.mark.parametrize("rows", [ROWS, pl.Keyed()])
@pytest.mark.parametrize("rule", [ADAM, pl.Ftrl(learning_rate=0.1)])
def test_padding_starts_at_zero_and_stays_there(rows, rule):
    net = Net(Embedding(rows, WIDTH, rule, padding_idx=PADDING), adam)
    for _ in range(3):
        net.step(batch(0))
    assert net.bag(batch(0)).any(dim=2).tolist() == (batch(0) != PADDING).tolist()


@pytest.mark.parametrize("kind", [Embedding, EmbeddingBag])
def test_pretrained_rows_without_an_optimizer_are_frozen(kind):
    net = Net(kind.from_pretrained(torch.nn.Parameter(torch.tensor(VALUES))), adam)
    net.step(batch(0))
    np.testing.assert_array_equal(rows_of(net.bag), VALUES)
    assert not kind.from_pretrained(VALUES, ADAM, freeze=True).weight.requires_grad
    for mistake in (
        lambda: net.requires_grad_()(batch(0)),
        lambda: kind.from_pretrained(VALUES, freeze=False),
    ):
        with pytest.raises(pl.PaddleLiteError, match="optimizer"):
            mistake()
    with pytest.raises(pl.PaddleLiteError, match=r"\[rows, width\], not \[5\]"):
        kind.from_pretrained(VALUES[0])


def test_an_id_beyond_the_table_is_refused():
    with pytest.raises(pl.PaddleLiteError, match=f"is {ROWS}, outside"):
        Embedding(ROWS, WIDTH, ADAM)(torch.tensor([ROWS]))


@pytest.mark.parametrize("kind", [Embedding, EmbeddingBag])
@pytest.mark.parametrize("rows", [ROWS, pl.Keyed(min_count=2)])
@pytest.mark.parametrize("older", [False, True])
def test_a_state_dict_of_tensors_resumes_exactly(kind, rows, older):
    trained, fresh = (kind(rows, WIDTH, ADAM, seed=seed) for seed in (1, 2))

    def train(module, steps):
        for step in steps:
            module(batch(step)).sum().backward()
            module.step()

    train(trained, range(5))
    state = {name: tensor.detach().cpu().clone() for name, tensor in trained.state_dict().items()}
    if older:
        parts = trained.table.state().items()
        state = {"_extra_state": {k: torch.tensor(x) if isinstance(x, np.ndarray) else x for k, x in parts}}
    fresh.load_state_dict(state)
    train(trained, range(5, 9)), train(fresh, range(5, 9))
    np.testing.assert_array_equal(rows_of(fresh), rows_of(trained))
