import json
from pathlib import Path

import numpy as np
import pytest
from support.command import as_flags, run_command

from paddle_lite.optim import OPTIMIZERS
from paddle_lite.run import train

CONFIGS = Path(__file__).parent / "configs"


@pytest.mark.parametrize("rule", OPTIMIZERS)
def test_a_model_with_a_table_equals_the_same_model_fed_dense_vectors(rule):
    sparse, dense = (
        train(
            CONFIGS / "either_input.py",
            config_args={"optimizer": rule, "sparse": form},
            num_passes=3,
            save_dir=form,
        )
        for form in "10"
    )
    tables = [json.loads((run.checkpoint / "manifest.json").read_text())["tables"] for run in (sparse, dense)]
    assert tables == [["first"], []]
    weights = [np.fromfile(run.checkpoint / "first", "<f4", offset=16) for run in (sparse, dense)]
    np.testing.assert_allclose(*weights, atol=1e-4)
    assert sparse.test.cost == pytest.approx(dense.test.cost, rel=1e-4)


def test_a_model_remembers_its_classes():
    Path("train").write_text("3 1:1\n5 2:1\n9 3:1\n" * 20)
    Path("test").write_text("9 3:1\n5 2:1\n")
    flags = {
        "config_args": "features=3,classes=3,hidden=0,learning_rate=1",
        "test_data": "test",
        "save_dir": "out",
    }
    trained = train("sparse_mlp", train_data="train", num_passes=10, **flags)
    assert trained.test.evaluators == {"classification_error_evaluator": 0}
    assert train("sparse_mlp", job="test", **flags).test == trained.test


@pytest.mark.parametrize("method", ["adam", "adamax", "adagrad", "adadelta", "rmsprop"])
def test_a_v1_config_learns_criteo_clicks_through_a_provider(shared_data, method):
    Path("train.list").write_text(f"{shared_data}/criteo/head-10k.tsv.gz\n")
    Path("test.list").write_text(f"{shared_data}/criteo/sample-a-5k.tsv.gz\n")
    # AdaDelta sizes its own steps, and the rate only scales them down.
    arguments = {"method": method, "learning_rate": 1 if method == "adadelta" else 0.01}
    run_command(
        "train", *as_flags(config=CONFIGS / "criteo.py", config_args=arguments, num_passes=2, save_dir="out")
    )
    first, first_test, second, second_test = map(
        json.loads, Path("out/metrics.jsonl").read_text().splitlines()
    )
    assert (first["samples"], first_test["samples"]) == (10_000, 5_000)
    assert second["cost"] < first["cost"]
    assert second_test["evaluators"]["auc"] > 0.62  # chance is 0.5, give or take 0.01
