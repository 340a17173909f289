from itertools import pairwise

import numpy as np
import pytest
from support.networks import Model, starts_of

from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import LayerInput

pytestmark = pytest.mark.usefixtures("each_device")

PLAIN = {"starts": starts_of([0, 3, 1, 0, 4, 0])}
NESTED = {
    "starts": starts_of([3, 0, 5]),
    "sub_starts": starts_of([1, 2, 4, 1]),
    "sub_offsets": starts_of([2, 0, 2]),
}
POOLINGS = [
    ("max", {}, lambda x: x.max(axis=0)),
    ("average", {}, lambda x: x.mean(axis=0)),
    ("average", {"strategy": "sum"}, lambda x: x.sum(axis=0)),
    ("average", {"strategy": "squarerootn"}, lambda x: x.sum(axis=0) / len(x) ** 0.5),
    ("seqfirstins", {}, lambda x: x[0]),
    ("seqlastins", {}, lambda x: x[-1]),
]


def pool(x, starts, reduce):
    return np.array([reduce(x[a:b]) if b > a else np.zeros(x.shape[1]) for a, b in pairwise(starts)])


def sparse_matrix(model, rows, width):
    return model.random.integers(0, 3, (rows, width)) * (model.random.random((rows, width)) < 0.5) * 0.5


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize("size", [1, 4])
def test_fc_with_every_kind_of_input(rows, size):
    model = Model()
    x = model.dense("x", model.random.normal(size=(rows, 3)))
    ids = [2, -1, 0, 2, 4, -1][:rows]
    model.ids("ids", ids, 5)
    weighted = sparse_matrix(model, rows, 7)
    model.sparse("weighted", weighted)
    model.sparse("binary", weighted > 0)
    dims = {"ids": 5, "x": 3, "weighted": 7, "binary": 7}
    sources = [LayerInput(name, model.weight(name, dim, size)) for name, dim in dims.items()]
    model.layer("fc", "fc", size, *sources, bias=model.weight("b", 1, size), activation="tanh")
    inputs = {"ids": np.eye(6)[ids, :5], "x": x, "weighted": weighted, "binary": weighted > 0}
    model.check(lambda w: np.tanh(sum(value @ w[name] for name, value in inputs.items()) + w["b"]))
    assert model.network.tables == {"ids", "weighted", "binary"}


@pytest.mark.parametrize("kind", ["mixed", "concat2"])
def test_projections(kind):
    model = Model()
    model.free("x", model.random.normal(size=(4, 3)), activation="tanh")
    model.free("wide", model.random.normal(size=(4, 6)))
    model.ids("ids", [1, 1, 0, 4], 5)
    size = 3 if kind == "mixed" else 24
    sources = [
        LayerInput("x", None, "identity"),
        LayerInput("wide", model.weight("fc", 6, 3), "fc"),
        LayerInput("wide", model.weight("trans", 3, 6), "trans_fc"),
        LayerInput("ids", model.weight("table", 5, 3), "table"),
        LayerInput("wide", None, "identity_offset", {"offset": 2, "size": 3}),
        LayerInput("x", model.weight("dot", 1, 3), "dot_mul"),
        LayerInput("x", model.weight("scale", 1, 1), "scaling"),
        LayerInput("x", None, "identity"),
    ]
    model.layer("out", kind, size, *sources, bias=model.weight("b", 1, size), activation="sigmoid")

    def reference(w):
        x, wide = np.tanh(w["x"]), w["wide"]
        parts = [x, wide @ w["fc"], wide @ w["trans"].T, w["table"][[1, 1, 0, 4]], wide[:, 2:5]]
        parts += [x * w["dot"], x * w["scale"], x]
        return 1 / (1 + np.exp(-w["b"] - (sum(parts) if kind == "mixed" else np.hstack(parts))))

    model.check(reference)


@pytest.mark.parametrize("width", [1, 3])
def test_layers_that_share_inputs_do_not_overwrite_them(width):
    model = Model()
    model.free("a", model.random.normal(size=(4, width)), activation="tanh")
    model.free("b", model.random.normal(size=(4, width)), activation="square")
    model.layer("alone", "addto", width, "a", activation="exponential")
    model.layer("sum", "addto", width, "a", "b", "a", activation="tanh")
    model.layer("out", "concat", 3 * width, "alone", "sum", "a", activation="tanh")

    def reference(w):
        a = np.tanh(w["a"])
        return np.tanh(np.hstack([np.exp(a), np.tanh(2 * a + w["b"] ** 2), a]))

    model.check(reference)


@pytest.mark.parametrize("size", [1, 3])
def test_cosine(size):
    model = Model()
    model.free("a", model.random.normal(size=(5, 4)))
    model.free("b", model.random.normal(size=(5, 4 * size)))
    model.layer("cos", "cos", size, "a", "b", options={"scale": 5})

    def reference(w):
        rows = zip(w["a"], w["b"].reshape(5, size, 4), strict=True)
        return np.array([5 * (b @ a) / np.linalg.norm(a) / np.linalg.norm(b, axis=1) for a, b in rows])

    model.check(reference)


def test_cosine_with_a_zero_vector_is_zero():
    model = Model()
    model.free("a", [[0, 0]])
    model.free("b", [[1, 2]])
    model.layer("cos", "cos", 1, "a", "b")
    model.layer("cost", "sum_cost", 1, "cos")
    run = model.run()
    assert run.cost == 0
    assert not np.any(list(model.gradients(run).values()))


@pytest.mark.parametrize(("kind", "options", "reduce"), POOLINGS)
@pytest.mark.parametrize(("sequences", "level"), [(PLAIN, "non-seq"), (NESTED, "non-seq"), (NESTED, "seq")])
@pytest.mark.parametrize("source", ["dense", "ids", "sparse"])
def test_pooling(kind, options, reduce, sequences, level, source):
    model = Model()
    ids = [3, -1, 3, 0, 1, 4, 2, 0]
    x = np.eye(6)[ids, :5] if source == "ids" else sparse_matrix(model, 8, 5)
    if source == "ids":
        model.ids("x", ids, 5, **sequences)
    else:
        getattr(model, source)("x", x, **sequences)
    model.layer("embedding", "mixed", 3, LayerInput("x", model.weight("w", 5, 3), "fc"))
    bias = model.weight("b", 1, 3)
    model.layer("pool", kind, 3, "embedding", bias=bias, options={**options, "level": level})
    starts = sequences["sub_starts" if level == "seq" else "starts"]
    run = model.check(lambda w: pool(x @ w["w"], starts, reduce) + w["b"])
    if level == "seq":
        assert run.slots["pool"].starts.tolist() == [0, 2, 2, 4]
    if source != "dense":
        assert len(model.reads[0][1]) == (len(starts) - 1 if kind == "average" else 8)


def test_two_levels_of_pooling_and_an_embedding_with_two_readers():
    model = Model()
    model.free("x", model.random.normal(size=(8, 2)), sequences=NESTED)
    model.free("y", model.random.normal(size=(8, 2)), sequences=NESTED)
    model.layer("inner", "average", 2, "x", options={"level": "seq"})
    model.layer("outer", "average", 2, "inner")
    model.layer("mean", "average", 2, "y")
    model.layer("last", "seqlastins", 2, "y")
    model.layer("out", "addto", 2, "outer", "mean", "last")
    mean = POOLINGS[1][2]
    model.check(
        lambda w: (
            pool(pool(w["x"], NESTED["sub_starts"], mean), [0, 2, 2, 4], mean)
            + pool(w["y"], NESTED["starts"], lambda y: y.mean(axis=0) + y[-1])
        )
    )


@pytest.mark.parametrize(("kind", "options", "reduce"), POOLINGS)
def test_a_batch_of_empty_sequences(kind, options, reduce):
    model = Model()
    model.ids("x", [], 5, starts=starts_of([0, 0]))
    source = LayerInput("x", model.weight("w", 5, 3))
    model.layer("a", "fc", 3, source, bias=model.weight("b", 1, 3), activation="tanh", drop_rate=0.5)
    model.layer("b", "fc", 2, LayerInput("a", model.weight("v", 3, 2)), activation="softmax")
    model.layer("pool", kind, 2, "b", options=options)
    model.check(lambda w: np.zeros((2, 2)))


def test_the_first_maximum_takes_the_gradient():
    model = Model()
    model.free("x", [[1], [2], [2]], sequences={"starts": starts_of([3])})
    model.layer("max", "max", 1, "x")
    model.layer("cost", "sum_cost", 1, "max")
    assert model.gradients(model.run())["x"].tolist() == [[0], [1], [0]]


def test_a_weight_with_a_dense_use_or_computed_ids_is_not_a_table():
    model = Model()
    model.ids("ids", [1, 1, -1, 3], 4)
    model.layer("embedding", "mixed", 3, LayerInput("ids", model.weight("tied", 4, 3), "table"))
    model.layer("scores", "mixed", 4, LayerInput("embedding", "tied", "trans_fc"))
    x = model.dense("x", model.random.normal(size=(4, 5)))
    model.layer("best", "maxid", 1, "x")
    model.layer("again", "mixed", 4, LayerInput("best", model.weight("other", 5, 4), "table"))
    model.layer("out", "addto", 4, "scores", "again")
    run = model.check(
        lambda w: np.eye(5)[[1, 1, -1, 3], :4] @ w["tied"] @ w["tied"].T + w["other"][x.argmax(1)]
    )
    assert run.values("best").tolist() == x.argmax(1).tolist()
    assert not model.network.tables


def test_shared_and_static_parameters():
    model = Model()
    model.ids("a", [0, 1], 3)
    model.ids("b", [1, 2], 3)
    shared, frozen = model.weight("shared", 3, 2), model.weight("frozen", 3, 2, static=True)
    sources = LayerInput("a", shared), LayerInput("b", shared), LayerInput("a", frozen)
    model.layer("one", "fc", 2, *sources, bias=model.weight("bias", 1, 2))
    model.layer("two", "fc", 2, LayerInput("one", model.weight("w", 2, 2)), bias="bias")
    model.layer("three", "fc", 2, LayerInput("two", "w"), bias=model.weight("fixed", 1, 2, static=True))

    def reference(w):
        one = w["shared"][:2] + w["shared"][1:] + w["frozen"][:2] + w["bias"]
        return (one @ w["w"] + w["bias"]) @ w["w"] + w["fixed"]

    run = model.check(reference)
    assert [gradient is None for gradient in run.backward()[0]] == [False, False, True]


@pytest.mark.parametrize(
    ("kind", "source", "message"),
    [
        ("addto", "ids", "'out' needs dense values, but 'ids' holds ids"),
        ("concat", "sparse", "'out' needs dense values, but 'sparse' holds sparse vectors"),
        ("mixed", LayerInput("sparse", "w", "trans_fc"), "'sparse' holds sparse vectors"),
        ("mixed", LayerInput("dense", "w", "table"), "table projection needs ids"),
        ("mixed", LayerInput("dense", "w", "other"), "unknown projection 'other'"),
        ("fc", LayerInput("ids", "w"), "3 different ids, but the weight 'w' has 2 rows"),
        ("max", "dense", "'out' pools sequences, but 'dense' holds none"),
        ("adto", "dense", "did you mean 'addto'"),
        ("addto", "unfed", "'out' needs 'unfed'"),
    ],
)
def test_misfits_are_refused_by_name(kind, source, message):
    model = Model()
    model.ids("ids", [0], 3)
    model.sparse("sparse", np.ones((1, 2)))
    model.dense("dense", [[1, 2]])
    model.layer("unfed", "data", 2)
    model.weight("w", 2, 2)
    model.layer("out", kind, 2, source)
    with pytest.raises(ConfigError, match=message):
        model.run()


def test_sequences_of_different_lengths_are_refused():
    model = Model()
    model.dense("a", np.ones((3, 1)), starts=starts_of([1, 2]))
    model.dense("b", np.ones((3, 1)), starts=starts_of([2, 1]))
    model.layer("out", "addto", 1, "a", "b")
    with pytest.raises(DataError, match=r"'out': a sample has 1 step\(s\) in 'a' but 2 in 'b'"):
        model.run()
