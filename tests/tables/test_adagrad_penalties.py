"""Adagrad's penalties, whose flow has one formula for slight decay and another for the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import paddle_lite as pl


@pytest.mark.parametrize("width", [1, 16, 50])
def test_the_decay_is_exact_on_both_sides_of_the_boundary(width):
    gradient = np.geomspace(0.003, 300, 800).astype(np.float32).reshape(-1, width)
    rule = pl.Adagrad(learning_rate=0.01, l2=0.1)
    table = pl.SparseTable(len(gradient), width, rule, values=np.ones_like(gradient))
    table.update(np.arange(len(gradient)), gradient)
    before = table.to_numpy()
    for _ in range(9):
        table.update(np.empty(0, np.int64), np.empty((0, width), np.float32))
    decay = 9 * 0.01 * 0.1 / np.sqrt(gradient.astype(np.float64) ** 2 + rule.epsilon)
    assert decay.min() < 1e-4 and decay.max() > 2
    assert_allclose(table.to_numpy(), before * np.exp(-decay), rtol=0, atol=3e-7)


def test_a_weight_does_not_depend_on_its_neighbours():
    gradient = np.random.default_rng(0).permutation(np.geomspace(0.01, 100, 640)).astype(np.float32)
    results = []
    for width in (1, 32):
        rows = len(gradient) // width
        rule = pl.Adagrad(learning_rate=0.1, l1=0.01, l2=0.1)
        table = pl.SparseTable(rows, width, rule, values=np.ones((rows, width)))
        table.update(np.arange(rows), gradient.reshape(rows, width))
        results.append(table.to_numpy().ravel())
    assert_equal(*results)
