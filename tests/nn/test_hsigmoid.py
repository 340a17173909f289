"""The hierarchical sigmoid against a walk down its tree."""

from pathlib import Path

import numpy as np
import pytest
from support.networks import Model

import paddle_lite as pl
from paddle_lite.job import LayerInput
from paddle_lite.nn.layer import type_of


def probability(w, row, label, classes):
    """The binary digits of `classes + label`, after the first, are the turns from the root."""
    node, result = 1, 1.0
    for digit in f"{classes + label:b}"[1:]:
        score = sum(w[x][row] @ w[f"w {x}"][node - 1] for x in "ab") + (
            w["bias"][node - 1, 0] if "bias" in w else 0
        )
        right = 1 / (1 + np.exp(-score))
        node, result = 2 * node + int(digit), result * (right if digit == "1" else 1 - right)
    return result


def tree(classes, bias):
    model, widths = Model(), {"w a": 3, "w b": 1} | ({"bias": 1} if bias else {})
    model.free("a", model.random.normal(size=(classes, 3)))
    model.free("b", model.random.normal(size=(classes, 1)))
    model.ids("y", range(classes), classes)
    options = {"classes": classes, "fields": int(np.ceil(np.log2(classes)))}
    paths = [
        LayerInput("y", model.weight(name, classes - 1, width), "path", options)
        for name, width in widths.items()
    ]
    model.layer("cost", "hsigmoid", 1, "a", "b", "y", *paths, options={"classes": classes, "features": 2})
    return model


@pytest.mark.parametrize(("classes", "bias"), [(2, True), (4, False), (5, True), (11, True)])
@pytest.mark.usefixtures("each_device")
def test_cost_and_gradients(classes, bias):
    model = tree(classes, bias)
    model.check(lambda w: -np.log([[probability(w, y, y, classes)] for y in range(classes)]))
    assert model.network.tables == model.weights.keys()


@pytest.mark.parametrize(("classes", "bias"), [(4, False), (11, True)])
@pytest.mark.usefixtures("each_device")
def test_scoring_gives_each_probability(classes, bias):
    model = tree(classes, bias)
    model.layers[-1] = type_of(model.layers[-1]).scored_as(model.layers[-1])
    expected = [
        [probability(model.weights, row, y, classes) for y in range(classes)] for row in range(classes)
    ]
    np.testing.assert_allclose(model.run().values("cost"), expected, rtol=1e-4)


def test_a_trained_model_predicts_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("word,next\n" + "".join(f"w{i % 7},{(i + 1) % 7}\n" for i in range(700)))
    Path("model.py").write_text(
        "from paddle_lite.config import *\n"
        "settings(batch_size=10, learning_rate=0.05, learning_method=AdamOptimizer())\n"
        "TrainData(CsvData())\n"
        "outputs(hsigmoid(embedding_layer(key_columns(['word']), 8), label_column('next', 7)))\n"
    )
    pl.train("model.py", train_data="data.csv", save_dir="out", num_passes=2)
    scores = pl.load("out").predict("data.csv")[:7]
    assert scores.argmax(axis=1).tolist() == [1, 2, 3, 4, 5, 6, 0]
    assert scores.max(axis=1).min() > 0.9
