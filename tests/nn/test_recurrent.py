"""Recurrent layers and the context projection against plain float64 loops, and their finite differences."""

from itertools import pairwise

import numpy as np
import pytest
from support.networks import Model, starts_of

from paddle_lite.data.batch import Batch
from paddle_lite.errors import ConfigError
from paddle_lite.job import LayerInput
from paddle_lite.nn.network import Network

LENGTHS = [3, 0, 1, 5, 2, 0]
FUNCTIONS = {
    "linear": lambda x: x,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
USUAL = {"activation": "tanh", "gate_activation": "sigmoid", "state_activation": "tanh"}


def lstm_step(x, h, c, weight, bias, act, gate, state_act):
    z, i, f, o = np.split(x + h @ weight + bias[: len(x)], 4)
    p_i, p_f, p_o = np.split(bias[len(x) :], 3)
    c = act(z) * gate(i + c * p_i) + c * gate(f + c * p_f)
    return gate(o + c * p_o) * state_act(c), c


def gru_step(x, h, c, weight, bias, act, gate, state_act):
    n, x = len(h), x + bias
    gate_weight, candidate_weight = np.split(weight.ravel(), [2 * n * n])
    u, r = np.split(gate(x[: 2 * n] + h @ gate_weight.reshape(n, 2 * n)), 2)
    return (1 - u) * h + u * act(x[2 * n :] + (r * h) @ candidate_weight.reshape(n, n)), c


def plain_step(x, h, c, weight, bias, act, gate, state_act):
    return act(x + h @ weight + bias), c


KINDS = {"lstmemory": (lstm_step, 4, 7), "gated_recurrent": (gru_step, 3, 3), "recurrent": (plain_step, 1, 1)}


def recurrent_model(kind, lengths, size, reverse=False, bias=True, activations=USUAL):
    model, starts, (step, parts, bias_parts) = Model(), starts_of(lengths), KINDS[kind]
    model.free("x", model.random.normal(size=(starts[-1], parts * size)), sequences={"starts": starts})
    values = model.random.normal(0, size**-0.5, (size, parts * size))
    source = LayerInput("x", model.weight("w", size, parts * size, values=values))
    parameters = {"bias": model.weight("b", 1, bias_parts * size)} if bias else {}
    model.layer("out", kind, size, source, options={"reverse": reverse, **activations}, parameters=parameters)

    def reference(w, starts=starts):
        out = np.zeros((len(w["x"]), size))
        b = w["b"][0] if bias else np.zeros(bias_parts * size)
        for start, stop in pairwise(starts):
            h = c = np.zeros(size)
            for row in range(start, stop)[:: -1 if reverse else 1]:
                h, c = step(w["x"][row], h, c, w["w"], b, *map(FUNCTIONS.get, activations.values()))
                out[row] = h
        return out

    return model, reference


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"reverse": True},
        {"bias": False},
        {"activations": USUAL | {"activation": "relu", "state_activation": "sigmoid"}},
        {"activations": {"activation": "sigmoid", "gate_activation": "tanh", "state_activation": "linear"}},
    ],
    ids=str,
)
@pytest.mark.usefixtures("each_device")
def test_outputs_and_gradients(kind, settings):
    model, reference = recurrent_model(kind, LENGTHS, 3, **settings)
    model.check(reference)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_wide_layers_on_several_threads(kind, reverse, threads):
    model, reference = recurrent_model(kind, np.random.default_rng(1).integers(0, 12, 41), 37, reverse)
    model.layer("cost", "sum_cost", 1, "out")
    weights = {name: value.astype(np.float64) for name, value in model.weights.items()}
    run = model.run(threads=threads)
    np.testing.assert_allclose(run.values("out"), reference(weights), atol=3e-6)
    for name, gradient in model.gradients(run).items():
        nudge = 1e-6 * model.random.normal(size=gradient.shape)
        above, below = (reference(weights | {name: weights[name] + sign * nudge}).sum() for sign in (1, -1))
        assert np.vdot(gradient, nudge) == pytest.approx((above - below) / 2, rel=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("each_device")
def test_a_batch_of_empty_sequences(kind):
    model, _ = recurrent_model(kind, [1], 3)
    del model.layers[0]
    model.ids("x rows", [], 1, starts=starts_of([0, 0]))
    model.layers.insert(0, model.layers.pop())
    model.layer("cost", "sum_cost", 1, "out")
    run = model.run(threads=2)
    assert run.values("out").shape == (0, 3)
    assert not any(gradient.any() for gradient in model.gradients(run).values())


@pytest.mark.parametrize("kind", KINDS)
def test_carried_state_joins_the_batches(kind):
    model, reference = recurrent_model(kind, [2, 0, 3], 4)
    network = Network(model.job(), model.types, threads=1, seed=1, carry_state=True)
    x = model.weights["x"]

    def outputs(training):
        run = network.forward(Batch(model.slots, 3), model.weights, [x.copy()], training=training, step=1)
        return run.values("out")

    twice = reference(model.weights | {"x": x[[0, 1, 0, 1, 2, 3, 4, 2, 3, 4]]}, starts_of([4, 0, 6]))
    for training, rows in [(True, [0, 1, 4, 5, 6]), (False, [0, 1, 4, 5, 6]), (True, [2, 3, 7, 8, 9])]:
        np.testing.assert_allclose(outputs(training), twice[rows], atol=2e-6)


def test_state_cannot_be_carried_in_reverse():
    model, _ = recurrent_model("lstmemory", [2], 2, reverse=True)
    with pytest.raises(ConfigError, match="'out' forward, as it runs in reverse"):
        Network(model.job(), model.types, threads=1, seed=1, carry_state=True)


@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize(("start", "length"), [(-1, 3), (-3, 2), (2, 2), (-4, 8)])
@pytest.mark.usefixtures("each_device")
def test_context_projection(start, length, trainable):
    model, starts, before = Model(), starts_of(LENGTHS), max(0, -start)
    model.free("x", model.random.normal(size=(starts[-1], 2)), sequences={"starts": starts})
    padding_rows = before + max(0, start + length - 1)
    padding = model.weight("padding", padding_rows, 2) if trainable else None
    model.layer(
        "out", "mixed", 2 * length, LayerInput("x", padding, "context", {"start": start, "length": length})
    )

    def reference(w):
        padding, rows = w.get("padding", np.zeros((padding_rows, 2))), []
        for first, stop in pairwise(starts):
            padded = np.vstack([padding[:before], w["x"][first:stop], padding[before:]])
            rows += [padded[before + t + start :][:length].ravel() for t in range(stop - first)]
        return np.array(rows)

    model.check(reference)


def test_sequence_layers_refuse_plain_rows():
    for kind, size, source in [
        ("lstmemory", 1, LayerInput("x", "w")),
        ("mixed", 4, LayerInput("x", None, "context", {"start": 0, "length": 1})),
    ]:
        model = Model()
        model.dense("x", np.ones((2, 4)))
        model.layer("out", kind, size, source, options={"reverse": False, **USUAL})
        with pytest.raises(ConfigError, match="needs sequences, but 'x' holds none"):
            model.run()
