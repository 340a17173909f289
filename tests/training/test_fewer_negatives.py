"""keep_negatives trains on fewer rows, and still gives the true probabilities."""

from pathlib import Path

import numpy as np
import pytest

import paddle_lite as pl

RATES = np.array([0.01, 0.05, 0.3])
CONFIG = """
from paddle_lite.config import *
settings(batch_size=500, learning_method="adagrad", learning_rate=0.3, num_passes=8)
TrainData(CsvData())
keep_negatives(0.1)
label, keys = label_column("click"), key_columns("site")
outputs({})
"""
LOGISTIC = "logistic_cost(fc_layer(keys, 1, SigmoidActivation()), label)"


def train(cost, **flags):
    random = np.random.default_rng(0)
    sites = random.integers(3, size=60_000)
    rows = np.column_stack([random.random(len(sites)) < RATES[sites], sites])
    np.savetxt("data.csv", rows, "%d", ",", header="click,site", comments="")
    Path("model.py").write_text(CONFIG.format(cost))
    return pl.train("model.py", train_data="data.csv", save_dir="out", **flags), rows[:, 0].sum()


@pytest.mark.parametrize(
    "cost", [LOGISTIC, "classification_cost(fc_layer(keys, 2, SoftmaxActivation()), label)"]
)
def test_scores_are_calibrated(cost):
    result, clicks = train(cost)
    assert result.train.samples == pytest.approx(clicks + 0.1 * (60_000 - clicks), rel=0.02)
    np.testing.assert_allclose(pl.load("out").predict({"site": [0, 1, 2]}), RATES, rtol=0.15)


def test_held_out_and_test_rows_are_all_scored():
    result, _ = train(LOGISTIC, validation_share=0.1, test_data="data.csv", num_passes=1)
    assert (result.test.samples, result.validation.samples) == (60_000, pytest.approx(6000, abs=5))


def test_a_cost_that_it_cannot_correct_is_refused():
    with pytest.raises(pl.PaddleLiteError, match=r"model.py:5: keep_negatives: it cannot correct 'cost'"):
        train("huber_cost(fc_layer(keys, 1), label, name='cost')")
