import numpy as np
import pytest
from scipy.special import expit, softmax
from support.networks import Model, starts_of

from paddle_lite.nn.activations import ACTIVATIONS

pytestmark = pytest.mark.usefixtures("each_device")

REFERENCES = {
    "linear": lambda x: x,
    "tanh": np.tanh,
    "stanh": lambda x: 1.7159 * np.tanh(2 * x / 3),
    "sigmoid": lambda x: expit(x.clip(-40, 13)),
    "relu": lambda x: x.clip(0),
    "brelu": lambda x: x.clip(0, 24),
    "softrelu": lambda x: np.logaddexp(0, x.clip(-40, 40)),
    "softmax": lambda x: softmax(x, axis=1),
    "abs": np.abs,
    "square": np.square,
    "exponential": np.exp,
    "log": np.log,
}


@pytest.mark.parametrize("name", sorted(ACTIVATIONS.keys() - {"sequence_softmax"}))
def test_value_and_gradient(name):
    model = Model()
    x = model.random.normal(size=(5, 11)) * (20 if name == "brelu" else 1)
    model.free("x", abs(x) + 3 if name == "log" else x, bias=model.weight("b", 1, 11), activation=name)
    model.check(lambda w: REFERENCES[name](w["x"] + w["b"]))


@pytest.mark.parametrize("name", ["tanh", "stanh", "sigmoid", "softrelu", "relu", "brelu"])
def test_accuracy_over_the_whole_range(name):
    model = Model()
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 20000), np.linspace(0, 45, 20000), [np.inf, np.nan]])
    x = model.dense("x", np.stack([sizes, -sizes], axis=1))
    model.layer("y", "addto", 2, "x", activation=name)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(model.run(threads=3).values("y"), REFERENCES[name](x), rtol=5e-7)


def test_sequence_softmax():
    model = Model()
    sequences = {"starts": starts_of([3, 0, 1, 2])}
    model.free("x", model.random.normal(size=(6, 1)), sequences=sequences, activation="sequence_softmax")
    model.layer("out", "addto", 1, "x", activation="square")
    model.check(lambda w: np.vstack([softmax(part) for part in np.split(w["x"], [3, 4])]) ** 2)


def dropped(lengths, name="y", **run):
    model = Model()
    model.dense("x", np.ones((sum(lengths), 500)), starts=starts_of(lengths))
    model.layer(name, "addto", 500, "x", drop_rate=0.3)
    return model.run(**run).values(name)


def test_dropout_is_not_inverted():
    kept = dropped([1] * 200)
    assert set(np.unique(kept)) == {0, 1}
    assert kept.mean() == pytest.approx(0.7, abs=0.005)
    np.testing.assert_allclose(dropped([2], training=False), 0.7)


def test_dropout_depends_on_the_position_in_the_joint_batch():
    lengths = [30, 0, 50, 1, 40]
    whole = dropped(lengths, threads=3)
    np.testing.assert_array_equal(
        whole, np.vstack([dropped(lengths[:2]), dropped(lengths[2:], first_sample=2)])
    )
    for change in ({"seed": 2}, {"step": 2}, {"name": "z"}, {"first_sample": 5}):
        assert (whole * dropped(lengths, **change)).mean() == pytest.approx(0.49, abs=0.01)


def test_dropout_gradient():
    model = Model()
    model.free("x", model.random.normal(size=(6, 5)), activation="sigmoid", drop_rate=0.5)
    kept = model.run().values("x") != 0
    assert 0 < kept.mean() < 1
    model.check(lambda w: expit(w["x"]) * kept)


def test_error_clipping_comes_before_the_activation():
    model = Model()
    model.free("x", [[0.5, 0.5, 0.5]], activation="tanh", error_clip=1.0)
    y = model.dense("y", [[-9, 0.4, 9]])
    model.layer("cost", "square_error", 1, "x", "y")
    expected = np.clip(2 * (np.tanh(0.5) - y), -1, 1) / np.cosh(0.5) ** 2
    np.testing.assert_allclose(model.gradients(model.run())["x"], expected, rtol=1e-5)
