"""A later run must not give a saved model's classes, keys or data another meaning."""

import shutil
from pathlib import Path

import pytest

import paddle_lite as pl

LIBFFM = """from paddle_lite.config import *
settings(batch_size=4, num_passes=1)
TrainData(LibffmData(shared_indices=get_config_arg("shared", bool, False)))
prediction = fc_layer(data_layer("features", keyed=True), 2, act=SoftmaxActivation())
outputs(classification_cost(prediction, data_layer("label", 2)))
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(labels, word="good", **flags):
    Path("day.tsv").write_text(f"{labels[0]}\tbad\n{labels[1]}\t{word}\n" * 20)
    return pl.train("text_classifier", train_data="day.tsv", save_dir="model", num_passes=1, **flags)


@pytest.mark.parametrize("labels", [("no_click", "click"), (2, 1)])
def test_a_model_of_0_and_1_takes_no_other_labels(labels):
    train((0, 1))
    with pytest.raises(pl.PaddleLiteError, match="unknown to the model, whose labels are 0 and 1"):
        train(labels, init_model_path="model")
    assert train((-1, 1), init_model_path="model").train.evaluators["auc"] == 1


@pytest.mark.parametrize("change", [{"seed": 5}, {"config_args": "batch_size=7"}])
def test_other_data_of_the_same_length_is_noticed_under_another_order(change):
    checkpoint = train((0, 1)).checkpoint
    assert train((0, 1), resume=True, **change).checkpoint == checkpoint
    with pytest.raises(pl.PaddleLiteError, match="nothing left to train"):
        train((0, 1), "fine", resume=True, **change)


def test_a_later_replaced_run_has_a_higher_number():
    for run in range(4):
        if run == 3:
            shutil.rmtree("model/replaced-001")
        train((0, 1))
    assert sorted(path.name for path in Path("model").glob("replaced-*")) == ["replaced-002", "replaced-003"]


def test_libffm_keys_must_be_made_as_they_were():
    Path("model.py").write_text(LIBFFM)
    Path("data").write_text("1 0:1:1\n0 1:2:1\n")
    pl.train("model.py", config_args="shared=1", train_data="data", save_dir="model")
    with pytest.raises(pl.PaddleLiteError, match="shared_indices=True"):
        pl.train("model.py", job="test", test_data="data", save_dir="model")
