import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from support.command import run_command

import paddle_lite as pl
from paddle_lite import config


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def test_it_scores_as_the_checkpoint_does(shop):
    checkpoint = shop.model(target="size", classes=3).checkpoint
    run_command("export", f"--model={checkpoint}", "--output=small", "--compact")
    whole, small = (
        run_command("predict", f"--model={x}", f"--data={shop.test}") for x in (checkpoint, "small")
    )
    assert small.stdout == whole.stdout
    assert "so it only scores" in run_command("inspect", "--model=small").stdout
    copy = pickle.loads(pickle.dumps(pl.load("small")))
    np.testing.assert_array_equal(copy.predict(shop.test), pl.load(checkpoint).predict(shop.test))


def test_float16_rounds_the_tables_alone(shop):
    model = shop.model().model
    model.export("whole.npz")
    model.export("small", compact=True, float16=True)
    pl.load("small").export("small.npz")
    with np.load("whole.npz") as whole, np.load("small.npz") as small:
        np.testing.assert_array_equal(small["weights/vectors"], whole["weights/vectors"].astype(np.float16))
        np.testing.assert_array_equal(small["weights/_prediction.w0"], whole["weights/_prediction.w0"])
    assert np.load("small/values/vectors.npy").dtype == np.float16
    np.testing.assert_allclose(pl.load("small").predict(shop.test), model.predict(shop.test), atol=1e-3)


@pytest.mark.parametrize("keyed", [True, False])
def test_rows_of_zeros_take_no_room(keyed, caplog):
    """Of 400,000 features, 2% have a label that moves them."""
    ids = np.arange(400_000)
    labels = np.where(ids % 50, 0, 1 + ids % 7).astype(np.float32)

    def sparse_regression():
        config.settings(batch_size=20_000, learning_method="ftrl", learning_rate=0.5, num_passes=1)
        config.TrainData(config.CsvData() if keyed else config.LibsvmData())
        features = config.key_columns("id") if keyed else config.data_layer("features", len(ids))
        label = config.label_column("y", 0) if keyed else config.data_layer("label", 1)
        prediction = config.fc_layer(features, 1, act=config.LinearActivation(), bias_attr=False)
        config.outputs(config.square_error_cost(prediction, label))

    data = {"id": ids, "y": labels} if keyed else scipy.sparse.eye(len(ids), format="csr")
    model = pl.train(sparse_regression, train_data=data if keyed else (data, labels), save_dir=None).model
    model.export("whole.npz")
    model.export("small", compact=True)
    scores = model.predict(data)
    assert np.count_nonzero(scores) == 8000
    assert Path("whole.npz").stat().st_size >= 20 * size_of("small")
    np.testing.assert_array_equal(pl.load("small").predict(data), scores)
    assert "unseen" not in caplog.text


def test_weights_beyond_float16_are_refused(shop):
    def huge():
        config.settings(batch_size=600, num_passes=1, learning_rate=1e-9)
        config.TrainData(config.CsvData())
        weights = config.ParamAttr(name="huge", initial_mean=7e4, initial_std=1)
        prediction = config.fc_layer(config.key_columns("site"), 1, param_attr=weights)
        config.outputs(config.square_error_cost(prediction, config.label_column("spent", 0)))

    model = pl.train(huge, train_data=shop.train, save_dir=None).model
    with pytest.raises(pl.PaddleLiteError, match=r"table 'huge' .* float16 cannot hold"):
        model.export("small", compact=True, float16=True)
    assert not list(Path().iterdir())


def test_it_is_not_trained_from_or_replaced_and_its_damage_is_named(shop):
    model = shop.model().model
    model.export("small", compact=True)
    with pytest.raises(pl.PaddleLiteError, match="is a compact model"):
        pl.train(shop.config, train_data=shop.train, init_model_path="small", save_dir=None)
    with pytest.raises(pl.PaddleLiteError, match="exists already"):
        model.export("small", compact=True)
    np.save("small/values/vectors.npy", -np.load("small/values/vectors.npy"))
    with pytest.raises(pl.PaddleLiteError, match=r"vectors\.npy is damaged"):
        pl.load("small")


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("small", {}, "must end in .npz"),
        ("model.npz", {"compact": True}, "name a new folder"),
        ("model.onnx", {"float16": True}, "only with --compact"),
        ("model.npz", {"layers": "bag"}, "only with an .onnx file"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(shop, path, options, message):
    with pytest.raises(pl.PaddleLiteError, match=message):
        shop.model().model.export(path, **options)
