"""Contrastive divergence, against sums over all the states of a tiny RBM."""

from itertools import product

import numpy as np
import pytest
from support.networks import Model

from paddle_lite.job import LayerInput
from paddle_lite.nn.layers.rbm import rbm_layer

SAMPLES = 100_000
DATA = np.array([[1.0, 0, 1], [1, 1, 0]])
W, A, B = np.array([[3.0, -2], [-3, 2.5], [2, -3]]), np.array([-0.5, 0.5, 0]), np.array([-1.0, 0.5])
VISIBLE, HIDDEN = (np.array(list(product([0.0, 1], repeat=count))) for count in (3, 2))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def model_of(k=1, *, rows=SAMPLES, gaussian=False, sample_visible=True, transposed=False, chains=None):
    model = Model()
    model.dense("v", np.tile(DATA, (rows // 2, 1)))
    values = W.T if transposed else W
    weight = LayerInput(
        "v", model.weight("w", *values.shape, values=values), "trans_fc" if transposed else None
    )
    bias = model.weight("b", 1, 2, values=B)
    model.layer("h", "fc", 2, weight, bias=bias, activation="linear" if gaussian else "sigmoid")
    cost = rbm_layer("cost", model.layers[-1], model.weight("a", 1, 3, values=A), k, sample_visible)
    if chains is not None:
        cost.parameters["chains"] = model.weight("chains", rows, 2, values=chains)
    model.layers.append(cost)
    return model


def mean_gradient(gradients):
    return np.concatenate([gradients[name].ravel() for name in "wab"]) / SAMPLES


def statistics(visible, chances, hidden=lambda v: sigmoid(v @ W + B)):
    weighted = visible * chances[:, None]
    return np.concatenate(
        [(weighted.T @ hidden(visible)).ravel(), weighted.sum(axis=0), chances @ hidden(visible)]
    )


def exact_gradient():
    """Of the mean negative log-likelihood."""
    odds = np.exp(VISIBLE @ A) * (1 + np.exp(VISIBLE @ W + B)).prod(axis=1)
    return statistics(VISIBLE, odds / odds.sum()) - statistics(DATA, np.full(2, 0.5))


def test_the_gradient_approaches_the_exact_one_as_k_grows():
    errors = []
    for k in (1, 5, 100):
        model = model_of(k)
        errors.append(abs(mean_gradient(model.gradients(model.run())) - exact_gradient()).max())
    assert errors[0] > errors[1] > 0.02 > 0.006 > errors[2]


def test_persistent_chains_reach_the_exact_gradient_with_k_of_1():
    chains = np.zeros((SAMPLES, 2))
    model = model_of(chains=chains)
    for step in range(1, 61):
        gradients = model.gradients(model.run(step=step))
        model.weights["chains"] = model.weights["chains"] - gradients["chains"]
    np.testing.assert_allclose(mean_gradient(gradients), exact_gradient(), atol=0.008)


@pytest.mark.parametrize("transposed", [False, True])
def test_singas_step_leaves_the_visible_units_unsampled(transposed):
    p = sigmoid(DATA @ W + B)[:, None]
    chances = (HIDDEN * p + (1 - HIDDEN) * (1 - p)).prod(axis=2) / 2  # of each row with each hidden state
    means = sigmoid(HIDDEN @ W.T + A)
    model = model_of(sample_visible=False, transposed=transposed)
    gradients = model.gradients(run := model.run())
    gradients["w"] = gradients["w"].T if transposed else gradients["w"]
    expected = statistics(means, chances.sum(axis=0)) - statistics(DATA, np.full(2, 0.5))
    np.testing.assert_allclose(mean_gradient(gradients), expected, atol=0.004)
    assert run.cost / SAMPLES == pytest.approx(
        (chances * ((DATA[:, None] - means) ** 2).sum(axis=2)).sum(), rel=0.02
    )


def test_gaussian_hidden_units():
    def means_of(visible):
        return visible @ W + B

    rows, even = np.tile(DATA, (SAMPLES, 1)), np.full(2 * SAMPLES, 0.5 / SAMPLES)
    visible = sigmoid(np.random.default_rng(0).normal(means_of(rows)) @ W.T + A)
    model = model_of(gaussian=True, sample_visible=False)
    expected = statistics(visible, even, means_of) - statistics(rows, even, means_of)
    np.testing.assert_allclose(mean_gradient(model.gradients(model.run())), expected, atol=0.02)


def test_samples_depend_on_the_seed_step_and_place_in_the_joint_batch():
    def costs(rows=64, **settings):
        return model_of(rows=rows, gaussian=True).run(**settings).values("cost")

    np.testing.assert_allclose(costs(32, first_sample=32), costs()[32:], rtol=1e-5)
    assert not np.allclose(costs(step=2), costs())
    assert not np.allclose(costs(seed=2), costs())
