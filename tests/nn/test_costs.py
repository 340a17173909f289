import numpy as np
import pytest
from scipy.special import expit, softmax
from support.networks import Model

from paddle_lite.errors import ConfigError, DataError

pytestmark = pytest.mark.usefixtures("each_device")

CROSS_ENTROPY = "multi-class-cross-entropy"
ACTIVATIONS = {"linear": lambda x: x, "sigmoid": expit, "softmax": lambda x: softmax(x, axis=1)}


def binary(p, y):
    return -y * np.log(p) - (1 - y) * np.log(1 - p)


def huber(p, y):
    z = (2 * y - 1) * p
    return np.select([z < -1, z < 1], [-4 * z, (1 - z) ** 2], 0)


def add_label(model, kind, rows, width):
    if kind == "dense":
        return model.dense("y", model.random.random((rows, width)))
    if kind == "sparse":
        y = model.random.integers(0, 2, (rows, width))
        model.sparse("y", y)
        return y
    ids = model.random.integers(0, max(width, 2), rows)
    model.ids("y", ids, max(width, 2))
    return ids[:, None] if width == 1 else np.eye(width)[ids]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("label", ["ids", "sparse", "dense"])
@pytest.mark.parametrize(
    ("kind", "activation", "width", "formula"),
    [
        (CROSS_ENTROPY, "softmax", 4, lambda p, y: -y * np.log(p)),
        (CROSS_ENTROPY, "sigmoid", 4, lambda p, y: -y * np.log(p)),
        ("square_error", "linear", 1, lambda p, y: (p - y) ** 2),
        ("square_error", "softmax", 3, lambda p, y: (p - y) ** 2),
        ("multi_binary_label_cross_entropy", "sigmoid", 3, binary),
        ("soft_binary_class_cross_entropy", "sigmoid", 1, binary),
        ("huber", "linear", 1, huber),
    ],
)
def test_value_and_gradient(kind, activation, width, formula, label, weighted):
    model = Model()
    model.free("p", model.random.normal(0, 1.5, (12, width)), activation=activation)
    y = add_label(model, label, 12, width)
    weight = model.dense("weight", model.random.random((12, 1))) if weighted else 1
    model.layer("cost", kind, 1, "p", "y", *["weight"] * weighted, options={"coeff": 0.5})
    run = model.check(
        lambda w: weight * formula(ACTIVATIONS[activation](w["p"]), y).sum(axis=1, keepdims=True)
    )
    assert run.cost == pytest.approx(run.values("cost").sum())


@pytest.mark.parametrize("label", ["ids", "dense"])
def test_rank_cost(label):
    model = Model()
    model.free("left", model.random.normal(size=(6, 1)))
    model.free("right", model.random.normal(size=(6, 1)))
    y = add_label(model, label, 6, 1)
    model.layer("cost", "rank-cost", 1, "left", "right", "y")
    model.check(lambda w: binary(expit(w["left"] - w["right"]), y))


def test_a_softmax_that_feeds_two_costs():
    model = Model()
    model.free("p", [[1, 2, 0]], activation="softmax")
    model.ids("y", [2], 3)
    model.layer("squares", "square_error", 1, "p", "y")
    model.layer("entropy", CROSS_ENTROPY, 1, "p", "y")
    model.layer("cost", "addto", 1, "squares", "entropy")

    def reference(w):
        p = softmax(w["p"], axis=1)
        return ((p - [0, 0, 1]) ** 2).sum(keepdims=True) - np.log(p[0, 2])

    model.check(reference)


@pytest.mark.parametrize(
    ("kind", "activation", "cost"),
    [(CROSS_ENTROPY, "softmax", 64), ("multi_binary_label_cross_entropy", "sigmoid", 53)],
)
def test_a_confident_mistake_keeps_its_gradient(kind, activation, cost):
    model = Model()
    model.free("p", [[500, -500]], activation=activation)
    model.ids("y", [1], 2)
    model.layer("cost", kind, 1, "p", "y")
    run = model.run()
    assert run.cost == pytest.approx(cost, rel=1e-3)
    np.testing.assert_allclose(model.gradients(run)["p"], [[1, -1]], rtol=1e-5)


def test_an_id_is_a_number_for_a_prediction_of_width_one():
    model = Model()
    model.dense("p", [[1.5]])
    model.ids("y", [4], 6)
    model.layer("cost", "square_error", 1, "p", "y")
    assert model.run().cost == 6.25


@pytest.mark.parametrize("label", [-1, 2])
@pytest.mark.parametrize(
    ("kind", "width"),
    [(CROSS_ENTROPY, 2), ("square_error", 2), ("multi_binary_label_cross_entropy", 1), ("huber", 1)],
)
def test_a_label_outside_the_prediction_is_an_error(kind, width, label):
    model = Model()
    model.dense("p", np.full((2, width), 0.5))
    model.ids("y", [0, label], 9)
    model.layer("cost", kind, 1, "p", "y")
    with pytest.raises(DataError, match=f"layer 'cost': the label {label} is outside"):
        model.run()


def test_a_label_of_the_wrong_width_is_refused():
    model = Model()
    model.dense("p", [[1, 2, 3]])
    model.dense("y", [[1]])
    model.layer("cost", "square_error", 1, "p", "y")
    with pytest.raises(ConfigError, match="'y' holds vectors of 1 values"):
        model.run()
