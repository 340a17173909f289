import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from support.visits import clicks, weights

import paddle_lite as pl
from paddle_lite import config as c
from paddle_lite.errors import DataError

FORMS = {
    "pandas": lambda frame: frame,
    "another index": lambda frame: frame.set_index(frame.index[::-1] * 3),
    "objects": lambda frame: frame.astype(object).assign(unread=[{}, 1, "a"] * 1000),
    "polars": lambda frame: pytest.importorskip("polars").from_pandas(frame),
    "arrow": pa.table,
    "stream": lambda frame: pa.table(frame).to_reader(700),
    "dict": lambda frame: frame.to_dict("list"),
    "structured": lambda frame: frame.to_records(index=False),
    "pair": lambda frame: (frame.drop(columns="click"), frame["click"].to_numpy()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_trains_as_its_file_does(visits, form):
    visits.to_csv("visits.csv", index=False)
    flags = {"validation_share": 0.1, "num_passes": 3}
    from_file = pl.train(clicks, train_data="visits.csv", test_data="visits.csv", save_dir="out", **flags)
    held = pl.train(clicks, train_data=FORMS[form](visits), test_data=FORMS[form](visits), **flags)
    assert weights(held) == weights(from_file)
    assert held.test == from_file.test and held.test.cost < 0.55


def test_one_column_of_a_frame_will_do_for_x(visits):
    pair = pl.train("click_model", train_data=(visits.site, visits.click), config_args={"label": "click"})
    whole = pl.train(
        "click_model", train_data=visits, config_args={"label": "click", "ignore": ["user", "price"]}
    )
    assert weights(pair) == weights(whole)


@pytest.fixture
def matrix():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 40), density=0.1, rng=rng, format="csr", dtype=np.float32)
    return X, np.digitize(X @ rng.normal(size=40), [-0.3, 0.3]) * 2 + 1


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, lambda X: X.toarray()])
def test_a_matrix_trains_as_its_libsvm_file_does(matrix, form):
    X, y = matrix
    pytest.importorskip("sklearn.datasets").dump_svmlight_file(X.astype(float), y, "data", zero_based=True)
    flags = {"config_args": {"features": 39, "classes": 3, "hidden": 8}, "num_passes": 2}
    held = pl.train("sparse_mlp", train_data=(form(X), y), **flags)
    assert weights(held) == weights(pl.train("sparse_mlp", train_data="data", **flags))
    assert list(held.model.classes) == [1, 3, 5]
    np.testing.assert_array_equal(held.model.predict("data"), held.model.predict(X))


def line():
    c.settings(batch_size=20, learning_method=c.AdamOptimizer(), learning_rate=0.02, num_passes=10)
    shift = c.embedding_layer(c.data_layer("shop", 4), 1)
    slope = c.fc_layer(c.data_layer("x", 2), 1, act=c.LinearActivation())
    c.outputs(c.regression_cost(c.addto_layer([slope, shift]), c.data_layer("y", 1)))


def test_a_config_needs_no_source_for_arrays():
    rng = np.random.default_rng(0)
    inputs = {"x": rng.normal(size=(1000, 2)), "shop": rng.integers(4, size=1000)}
    y = inputs["x"] @ [1, -2] + inputs["shop"]
    model = pl.train(line, train_data=(inputs, y)).model
    np.testing.assert_allclose(model.predict(inputs), y, atol=0.05)
    with pytest.raises(DataError, match="train_data must have an array for each of 'x', 'y', 'shop'"):
        pl.train(line, train_data=(inputs["x"], y))


def test_labels_may_be_names(matrix):
    X, y = matrix
    names = np.where(y > 1, "yes", "no")
    model = pl.train("sparse_mlp", train_data=(X, names), config_args="hidden=0").model
    assert list(model.classes) == ["no", "yes"]
    assert model.predict(X)[y > 1].mean() > model.predict(X)[y == 1].mean() + 0.1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.rename(columns={"site": "sites"}), "train_data: there is no column 'site' .* 'sites'"),
        (lambda f: f.assign(price="12x"), "train_data, row 1: column 'price': '12x' is not a finite number"),
        (
            lambda f: f.assign(click=f.click.where(f.index != 6)),
            "row 7: column 'click': the label is missing",
        ),
        (lambda f: f.assign(site=[{"a": 1}] * len(f)), "cannot read column 'site'"),
        (lambda f: f.assign(site=[object()] * len(f)), "cannot read column 'site'"),
        (lambda f: f[:0], "the training data is empty"),
        (lambda f: (f, f.click), "X has the label's column 'click'"),
        (lambda f: (f.drop(columns="click"), [0, 1]), "X has 3,000 rows, but y has 2"),
        (lambda f: np.ones((3, 3)), "train_data: expected an Arrow table, a data frame"),
    ],
)
def test_a_bad_table_is_explained(visits, spoil, message):
    with pytest.raises(DataError, match=message):
        pl.train(clicks, train_data=spoil(visits))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0, 1], [np.nan, 1]], [0, 1], "'features' holds nan, .* in row 1 and column 0"),
        (sparse.csr_array([[0, 0], [0, 1e60]]), [0, 1], "in row 1 and column 1"),
        (np.eye(2), [0, np.nan], r"'label'\[1\]: the label is nan"),
        (np.eye(2), ["a", None], r"'label'\[1\]: the label is None"),
        (np.eye(2), [0, 1, 1], "differ in their number of samples"),
        (np.eye(3), [0, 1, 1], "must have 2 columns"),
        (np.ones((3, 2)), [0, 1, 2], "has 3 different labels"),
        ([["a", "b"]] * 2, [0, 1], "must hold numbers"),
    ],
)
def test_bad_arrays_are_explained(X, y, message):
    with pytest.raises(DataError, match=message):
        pl.train("sparse_mlp", train_data=(X, y), config_args="features=1,classes=2")
