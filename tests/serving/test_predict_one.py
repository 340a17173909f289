"""Model.predict_one gives the very numbers that Model.predict does."""

import datetime
import decimal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_lite as pl
from paddle_lite.serving.scorer import Scorer

COLUMNS = """
from paddle_lite.config import *
settings(batch_size=8, learning_rate=0.1, learning_method="adagrad")
TrainData(CsvData())
fields = embedding_layer(key_columns(["user", bucketed("price")], fields=True, name="fields"), 4)
words = key_columns([ngrams("text", 2), multi_valued("tags", "|")], combine="sqrt")
hidden = fc_layer([fields, words, numeric_columns(["price"])], 8, layer_attr=ExtraAttr(drop_rate=0.2))
prediction = fc_layer(hidden, CLASSES, act=SoftmaxActivation())
outputs(classification_cost(prediction, label_column("label", CLASSES)))
"""
USERS = ["ann", "7", "0.5", "0.00001", "1e+20", "true", "9.9", "2020-01-02", "é", ""]
VALUES = [
    *(
        "ann",
        " ann ",
        "unseen",
        "NA",
        "e\u0301",
        "a\nb",
        None,
        float("nan"),
        7,
        7.0,
        -0.0,
        0.5,
        1e-5,
        1e20,
        2**70,
    ),
    *(True, np.int8(7), np.float32(0.5), decimal.Decimal("9.90"), datetime.date(2020, 1, 2)),
]
RECORD = {"user": "ann", "price": 3, "text": "Good CAFÉ", "tags": "a|b"}


def column_model(folder, classes):
    lines = [f"{n % classes},{user},{n},good café w{n},a|t{n}" for n, user in enumerate(USERS * 3)]
    (folder / "data.csv").write_text("\n".join(["label,user,price,text,tags", *lines]), "utf-8")
    (folder / "net.py").write_text(COLUMNS.replace("CLASSES", str(classes)))
    return pl.load(
        pl.train(folder / "net.py", train_data=folder / "data.csv", save_dir=folder / "m").checkpoint
    )


def as_table(record):
    return {name: [value] for name, value in record.items()}


@pytest.mark.parametrize("classes", [2, 3])
def test_every_kind_of_value(tmp_path, classes, monkeypatch):
    model = column_model(tmp_path, classes)
    records = [RECORD | {"user": value} for value in VALUES]
    records += [RECORD | {"price": value} for value in (None, 0.25, "12", 1e-7, -3)]
    records += [RECORD | {"tags": ["a", "t3"]}, RECORD | {"text": ""}, RECORD | {"more": 1}]
    records.append({name.upper(): value for name, value in RECORD.items()})
    expected = [model.predict(as_table(record))[0] for record in records]
    assert len(np.unique(expected)) > 10
    monkeypatch.delattr(Scorer, "scores")  # so that each is replayed
    np.testing.assert_array_equal([model.predict_one(record) for record in records], expected)
    assert type(model.predict_one(RECORD)) is (float if classes == 2 else np.ndarray)


def test_a_bad_record_is_refused(tmp_path):
    model = column_model(tmp_path, 2)
    for message, record in {
        "column 'price': 'cheap' is not a finite number": RECORD | {"price": "cheap"},
        "no column 'tags'": defaultdict(str, user="ann", price=1, text=""),
        "must be a dict, not a list": [RECORD],
        "surrogates": RECORD | {"user": "\ud800"},
    }.items():
        with pytest.raises(pl.PaddleLiteError, match=message):
            model.predict_one(record)


def test_threads_score_at_once(tmp_path):
    model, records = column_model(tmp_path, 2), [RECORD | {"price": price} for price in range(2000)]
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(model.predict_one, records))
    table = {name: [record[name] for record in records] for name in RECORD}
    np.testing.assert_array_equal(scores, model.predict(table))


def test_a_sparse_layer_takes_a_dict_of_indices(tmp_path):
    (tmp_path / "data").write_text("1 1:2 3:1\n0 2:1\n" * 20)
    model = pl.load(
        pl.train("sparse_mlp", config_args="features=3", train_data="data", save_dir="m").checkpoint
    )
    scores = [model.predict_one({"features": given}) for given in ({1: 2, 3: 0.5}, {})]
    np.testing.assert_array_equal(scores, model.predict([[0, 2, 0, 0.5], [0, 0, 0, 0]]))
    for message, given in {
        "dict from index": [1, 3],
        "outside 0 to 3": {4: 1},
        "finite": {1: np.inf},
    }.items():
        with pytest.raises(pl.PaddleLiteError, match=message):
            model.predict_one({"features": given})
