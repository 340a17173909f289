"""Starting from another model's weights, and what is checked before the first step."""

import json
from pathlib import Path

import pytest
import xxhash

import paddle_lite as pl
from paddle_lite.errors import CheckpointError, DataError

CONFIG = """
from paddle_lite.config import *
settings(batch_size=4, learning_method="adam", learning_rate=0.1, num_passes=20)
TrainData(CsvData(header=True))
price = bucketed("price", per_doubling=2)
keys = key_columns(["site", price, crossed("site", price)])
outputs(classification_cost(fc_layer(keys, 4, act=SoftmaxActivation()), label_column("label", 4)))
"""


def train_on(labels, **flags):
    Path("model.py").write_text(CONFIG)
    Path("data.csv").write_text("site,price,label\n" + "".join(f"at{each},3,{each}\n" for each in labels * 4))
    return pl.train("model.py", train_data="data.csv", **flags).checkpoint


@pytest.mark.parametrize(
    ("old", "new", "classes"),
    [
        (["m", "n"], ["z", "a", "N"], ["m", "n", "a", "z"]),
        (["5", "7"], ["7", "10", "2"], [5, 7, 2, 10]),
        (["5", "7"], ["7", "other"], ["5", "7", "other"]),
        (["m", "n"], ["3"], ["m", "n", "3"]),
    ],
)
def test_new_labels_follow_the_saved_ones(old, new, classes):
    model = pl.load(train_on(new, save_dir="second", init_model_path=train_on(old, save_dir="first")))
    assert model.classes == classes
    likeliest = model.predict({"site": [f"at{new[-1]}"], "price": [3]}).argmax()
    assert str(classes[likeliest]) == new[-1].lower()


def test_new_labels_need_room_and_a_fresh_run():
    first = train_on(["m", "n"], save_dir="first")
    with pytest.raises(DataError, match=r"5 different labels .* the model has 4 classes"):
        train_on(["a", "b", "c"], save_dir="second", init_model_path=first)
    with pytest.raises(DataError, match="label 'a' is unknown"):
        train_on(["m", "a"], save_dir="first", resume=True, num_passes=21)


def test_test_data_in_a_wrong_format_fails_before_training(small, capfd):
    Path("train").write_text("1 3:1\n0 4:1\n")
    Path("test").write_text("label,a\n1,2\n")
    with pytest.raises(DataError, match="test, line 1"):
        small(train_data="train", test_data="test")
    assert "Pass=" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "part", [lambda body: body["job"], lambda body: body["position"], lambda body: body["slots"]["label"]]
)
def test_a_newer_versions_checkpoint_is_neither_damaged_nor_passed_over(small, part):
    path = small(num_passes=2).checkpoint / "manifest.json"
    body = json.loads(path.read_text())
    del body["xxh3"]
    part(body)["novelty"] = "new"
    body["xxh3"] = xxhash.xxh3_64_hexdigest(json.dumps(body).encode())
    path.write_text(json.dumps(body, indent=1) + "\n")
    for read in (lambda: pl.load("out"), lambda: small(resume=True)):
        with pytest.raises(CheckpointError, match=r"a newer version of paddle-lite wrote .*'novelty'"):
            read()
