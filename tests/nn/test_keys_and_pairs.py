"""Lookups of keyed bags and fields, and the layers that multiply their rows."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from support.networks import Model, starts_of

from paddle_lite.data.batch import Slot
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import LayerInput

pytestmark = pytest.mark.usefixtures("each_device")


def bags(model, lengths, weighted, **sequences):
    """Returns a function from the table to each bag's weighted rows."""
    offsets = starts_of(lengths)
    ids = model.random.integers(0, 7, offsets[-1])
    values = model.random.normal(size=len(ids)).astype(np.float32) if weighted else None
    model.keys("keys", Slot(values, ids, offsets, **sequences))
    scales = values[:, None] if weighted else 1
    return lambda table: [(table[ids] * scales)[start:stop] for start, stop in pairwise(offsets)]


def pair_sum(vectors):
    return [sum(a @ b for a, b in combinations(vectors, 2))]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["mixed", "concat2"])
@pytest.mark.parametrize("copies", [1, 2])
def test_fields_lie_side_by_side(weighted, kind, copies):
    model = Model()
    rows = bags(model, [3] * 5, weighted)
    source = LayerInput("keys", model.weight("w", 7, 2, keyed=True), "fields", {"fields": 3})
    repeats, scale = (copies, 1) if kind == "concat2" else (1, copies)
    model.layer("embedded", kind, 6 * repeats, *[source] * copies, activation="tanh")
    model.check(lambda w: np.tanh(scale * np.tile(np.reshape(rows(w["w"]), (5, 6)), repeats)))
    assert model.network.tables == {"w"}
    assert len(model.reads) == copies


def test_a_sequence_of_fields_is_pooled_field_by_field():
    model = Model()
    rows = bags(model, [3] * 4, False, starts=starts_of([2, 2]))
    source = LayerInput("keys", model.weight("w", 7, 2, keyed=True), "fields", {"fields": 3})
    model.layer("embedded", "mixed", 6, source)
    model.layer("mean", "average", 6, "embedded")
    model.check(lambda w: np.reshape(rows(w["w"]), (2, 2, 6)).mean(axis=1))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("strategy", "power"), [("sum", 0), ("average", 1), ("squarerootn", 0.5)])
def test_pooled_bags(weighted, strategy, power):
    model = Model()
    rows = bags(model, [2, 0, 5, 1], weighted)
    model.layer(
        "pooled",
        "mixed",
        3,
        LayerInput("keys", model.weight("w", 7, 3, keyed=True), "table", {"strategy": strategy}),
    )
    model.check(lambda w: np.array([bag.sum(axis=0) / max(len(bag), 1) ** power for bag in rows(w["w"])]))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("lengths", [[2, 0, 5, 1], [0, 0]])
def test_factorization_machine_of_bags(weighted, lengths):
    model = Model()
    rows = bags(model, lengths, weighted)
    source = LayerInput("keys", model.weight("w", 7, 3, keyed=True), "each")
    model.layer("pairs", "factorization_machine", 1, source, options={"factor_size": 3})
    model.check(lambda w: np.array([pair_sum(bag) for bag in rows(w["w"])], float))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("lengths", [[2, 0, 9, 1, 100], [1, 0, 1]])
def test_a_repeated_index_is_one_feature_of_a_factorization_machine(weighted, lengths):
    model = Model()
    bags(model, lengths, weighted)
    slot = model.slots["keys"]
    x = np.zeros((len(lengths), 7))
    np.add.at(x, (np.arange(len(lengths)).repeat(lengths), slot.ids), slot.values if weighted else 1)
    source = LayerInput("keys", model.weight("w", 7, 3, keyed=True), "each", {"fold_repeats": True})
    model.layer("pairs", "factorization_machine", 1, source, options={"factor_size": 3})
    model.check(lambda w: np.einsum("ri,ij,rj->r", x, np.triu(w["w"] @ w["w"].T, 1), x)[:, None])


@pytest.mark.parametrize("width", [1, 10, 17])
def test_factorization_machine_of_vectors_side_by_side(width):
    model = Model()
    model.free("x", model.random.normal(0, 0.5, (3, 4 * width)))
    model.layer("pairs", "factorization_machine", 1, "x", options={"factor_size": width})
    model.check(lambda w: np.array([pair_sum(row.reshape(4, width)) for row in w["x"]]))


def test_dot_product():
    model = Model()
    model.free("a", model.random.normal(size=(4, 3)))
    model.free("b", model.random.normal(size=(4, 3)))
    model.layer("dot", "dot_prod", 1, "a", "b")
    model.check(lambda w: (w["a"] * w["b"]).sum(axis=1, keepdims=True))


def test_logistic_cost_learns_from_a_saturated_mistake():
    model = Model()
    model.free("z", [[-500], [500], [500], [0]], activation="sigmoid")
    model.ids("y", [1, 0, 1, 1], 2)
    model.dense("weight", [[1], [2], [3], [4]])
    model.layer("cost", "multi_binary_label_cross_entropy", 1, "z", "y", "weight")
    run = model.run()
    np.testing.assert_allclose(
        run.values("cost")[:, 0], [40, 2 * 13, 0, 4 * np.log(2)], rtol=0.003, atol=1e-4
    )
    np.testing.assert_allclose(model.gradients(run)["z"][:, 0], [-1, 2, 0, -2], atol=1e-5)


def test_a_sample_with_the_wrong_number_of_fields_is_refused():
    model = Model()
    bags(model, [3, 2, 4], False)
    model.layer(
        "e", "mixed", 6, LayerInput("keys", model.weight("w", 7, 2, keyed=True), "fields", {"fields": 3})
    )
    with pytest.raises(DataError, match="'keys' has 3 fields, but a sample gives it 2 keys"):
        model.run()


def test_keys_cannot_index_a_table_of_fixed_rows():
    model = Model()
    bags(model, [1], False)
    model.layer("fc", "fc", 2, LayerInput("keys", model.weight("w", 7, 2)))
    with pytest.raises(ConfigError, match="declare that layer with keyed=True"):
        model.run()
