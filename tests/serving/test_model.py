"""pl.load(...).predict on data in memory."""

import multiprocessing
import os
import threading

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import paddle_lite as pl
from paddle_lite.nn.blas_threads import single_threaded_blas

FEATURES = 30


@pytest.fixture(scope="module")
def mlp(tmp_path_factory):
    """A model of three classes, its data as a matrix, and what NumPy makes of its files."""
    folder = tmp_path_factory.mktemp("mlp")
    random = np.random.default_rng(0)
    matrix = random.integers(1, 4, (50, FEATURES + 1)) * (random.random((50, FEATURES + 1)) < 0.2)
    pairs = [" ".join(f"{i}:{row[i]}" for i in np.flatnonzero(row)) for row in matrix]
    (folder / "data").write_text("".join(f"{5 * (n % 3)} {line}\n" for n, line in enumerate(pairs)))
    arguments = {"features": FEATURES, "classes": 3, "hidden": 4, "learning_rate": 0.1}
    path = pl.train(
        "sparse_mlp", config_args=arguments, train_data=folder / "data", save_dir=folder
    ).checkpoint

    def layer(name, inputs):
        weights, bias = (np.fromfile(path / f"_{name}.{part}", "f4", offset=16) for part in ("w0", "wbias"))
        return inputs @ weights.reshape(-1, len(bias)) + bias

    odds = np.exp(layer("prediction", np.tanh(layer("hidden", matrix))))
    return pl.load(folder), matrix, odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        lambda matrix: {"features": matrix},
        lambda matrix: pa.table({str(i): column for i, column in enumerate(matrix.T)}),
    ],
)
def test_every_form_of_a_matrix(mlp, form):
    model, matrix, expected = mlp
    np.testing.assert_allclose(model.predict(form(matrix)), expected, rtol=1e-4)


def test_files_classes_and_sizes(mlp):
    model, matrix, expected = mlp
    assert model.classes == [0, 5, 10]
    np.testing.assert_allclose(model.predict(model.checkpoint.parent / "data"), expected, rtol=1e-4)
    np.testing.assert_allclose(model.predict(np.tile(matrix, (200, 1)))[-50:], expected, rtol=1e-4)
    assert model.predict(matrix[:0]).shape == (0, 3)
    assert model.predict(matrix, layers=["hidden", "prediction"]).shape == (50, 7)


def test_wrong_arrays_are_refused(mlp):
    model, matrix, _ = mlp
    beyond = sparse.csr_array(matrix)
    beyond.indices[0] = 10**6
    for message, data in {
        "31 columns": matrix[:, 1:],
        "shape": matrix[0],
        "nan, which is not": matrix * np.nan,
        "not a finite": sparse.csr_array(matrix * 1e60),
        "numbers": matrix.astype(str),
        "outside 0 to 30": beyond,
        "each of 'features'": {"feature": matrix},
    }.items():
        with pytest.raises(pl.PaddleLiteError, match=message):
            model.predict(data)


def test_columns_in_memory_score_as_their_file_does(shop):
    model, table = (
        pl.load(shop.model().checkpoint),
        pa.Table.from_pylist(shop.test_rows).drop_columns("click"),
    )
    expected = model.predict(shop.test)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    for data in (table, table.to_batches()[0], table.to_pydict(), columns, records):
        np.testing.assert_array_equal(model.predict(data), expected)
    assert model.predict(table[:0]).shape == (0,)
    with pytest.raises(pl.PaddleLiteError, match="no column 'site'"):
        model.predict(table.drop_columns("site"))
    with pytest.raises(pl.PaddleLiteError, match="dict of columns"):
        model.predict(np.ones((2, 3)))


def test_a_table_with_no_keys_scores_as_zeros(shop):
    vectors = pl.load(shop.model(min_count=10**6).checkpoint).predict(shop.test, layers="bag")
    assert (vectors == vectors[0]).all()


def test_a_layer_needs_only_its_own_columns(tmp_path):
    (tmp_path / "ratings").write_text("ann,7,5,0\nbo,7,2,0\nann,8,4,0\n")
    model = pl.load(pl.train("two_tower", train_data="ratings", save_dir="model").checkpoint)
    vectors = model.predict({"user": ["ann", "unseen"]}, layers="user_tower")
    np.testing.assert_array_equal(vectors[0], model.predict("ratings", layers="user_tower")[0])
    assert vectors[0].all()
    assert not vectors[1].any()
    assert model.classes is None


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_predicts(mlp):
    """As in a server that loads its model, and then forks while other threads score."""
    model, matrix = pl.load(mlp[0].checkpoint, threads=2), np.tile(mlp[1], (200, 1))
    expected = model.predict(matrix)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(not np.allclose(model.predict(matrix), expected)), daemon=True
    )
    single_threaded_blas._lock.acquire()
    threading.Timer(0.2, single_threaded_blas._lock.release).start()
    child.start()
    child.join(60)
    assert child.exitcode == 0


BATCH_NORM = """
from paddle_lite.config import *
settings(batch_size=10, learning_rate=0.01)
TrainData(LibsvmData())
hidden = batch_norm_layer(fc_layer(data_layer("features", 31), 4), num_channels=4, use_global_stats=False)
outputs(classification_cost(fc_layer(hidden, 3, act=SoftmaxActivation()), data_layer("label", 3)))
"""


def test_batch_statistics_are_those_of_the_configs_batch(mlp, tmp_path):
    (tmp_path / "config.py").write_text(BATCH_NORM)
    data, matrix = mlp[0].checkpoint.parent / "data", mlp[1]
    model = pl.load(pl.train("config.py", train_data=data, save_dir="model", num_passes=1).checkpoint)
    np.testing.assert_array_equal(model.predict(matrix)[:10], model.predict(matrix[:10]))
