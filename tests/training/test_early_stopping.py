import json
import shutil

import numpy as np
import pytest

import paddle_lite as pl


@pytest.fixture
def train(tmp_path):
    """A model that learns a weak signal, then memorises noise."""
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        ids = np.column_stack([random.integers(0, 2, 600), random.integers(2, 400, (600, 6))])
        labels = ids[:, 0] ^ (random.random(600) < 0.25)
        np.savetxt(tmp_path / name, np.column_stack([labels, ids]), fmt="%d" + " %d:1" * 7)
    arguments = {"features": 400, "hidden": 0, "learning_rate": 0.01, "batch_size": 50}

    def run(save_dir="model", **flags):
        data = {"train_data": [tmp_path / "train"], "test_data": [tmp_path / "test"], "num_passes": 30}
        return pl.train("sparse_mlp", config_args=arguments, save_dir=tmp_path / save_dir, **data | flags)

    return run


def saved_tests(save_dir):
    records = map(json.loads, (save_dir / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == "test"]


@pytest.mark.parametrize("saving", [{}, {"save_only_one": True}, {"saving_period": 50}], ids=str)
@pytest.mark.parametrize("metric", ["cost", "auc"])
def test_keeps_the_best_pass(train, tmp_path, metric, saving):
    result = train(early_stopping=3, early_stopping_metric=metric, **saving)
    tests = saved_tests(tmp_path / "model")
    best = int(
        np.argmin([test["cost"] if metric == "cost" else -test["evaluators"]["auc"] for test in tests])
    )
    assert 0 < best == len(tests) - 4
    kept = sorted((tmp_path / "model").glob("pass-*"))
    assert result.checkpoint == kept[-1] == tmp_path / "model" / f"pass-{best:05}"
    assert result.test.cost == tests[best]["cost"]
    assert len(kept) == 1 or "save_only_one" not in saving


def test_resumed_run_remembers_its_best_pass(train, tmp_path, monkeypatch):
    whole = train("whole", early_stopping=3)
    best = len(saved_tests(tmp_path / "whole")) - 4
    with monkeypatch.context() as patch:  # as if it were killed one pass after its best
        patch.setattr("paddle_lite.training.loop.drop_later_checkpoints", lambda *_: None)
        train(early_stopping=3, num_passes=best + 2)
    assert (tmp_path / "model" / f"pass-{best + 1:05}").exists()
    resumed = train(early_stopping=3, resume=True)
    assert resumed.checkpoint.name == whole.checkpoint.name
    assert len(saved_tests(tmp_path / "model")) == best + 4


def test_best_pass_that_was_removed_does_not_cost_the_later_ones(train, tmp_path, monkeypatch):
    best = train("whole", early_stopping=3).checkpoint.name
    with monkeypatch.context() as patch:
        patch.setattr("paddle_lite.training.loop.drop_later_checkpoints", lambda *_: None)
        train(early_stopping=3)
    shutil.rmtree(tmp_path / "model" / best)
    assert train(early_stopping=3, resume=True).checkpoint.exists()


def test_passes_trained_without_it_are_never_dropped(train, tmp_path):
    train(early_stopping=3)
    train(resume=True, num_passes=25)
    train(early_stopping=3, resume=True)
    assert (tmp_path / "model" / "pass-00024").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"early_stopping": 1, "test_data": []}, "needs held-out data"),
        ({"early_stopping": 1, "early_stopping_metric": "aucc"}, "did you mean 'auc'"),
        ({"early_stopping_metric": "auc"}, "needs --early_stopping"),
    ],
)
def test_refusals(train, flags, message):
    with pytest.raises(pl.PaddleLiteError, match=message):
        train(**flags)
