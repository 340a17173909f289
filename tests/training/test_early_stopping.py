import json
import shutil

import numpy as np
import pytest
from support.saved_runs import checkpoints, files

import paddle_lite as pl


@pytest.fixture
def train(tmp_path):
    """A model that learns a weak signal, then memorises noise."""
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        ids = np.column_stack([random.integers(0, 2, 600), random.integers(2, 400, (600, 6))])
        labels = ids[:, 0] ^ (random.random(600) < 0.25)
        np.savetxt(tmp_path / name, np.column_stack([labels, ids]), fmt="%d" + " %d:1" * 7)
    arguments = {"features": 400, "hidden": 0, "learning_rate": 0.01}

    def run(save_dir="model", batch_size=50, **flags):
        data = {"train_data": [tmp_path / "train"], "test_data": [tmp_path / "test"], "num_passes": 30}
        data |= {"config_args": arguments | {"batch_size": batch_size}}
        return pl.train("sparse_mlp", save_dir=tmp_path / save_dir, **data | flags)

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
    assert result.checkpoint == tmp_path / "model" / f"pass-{best:05}"
    assert result.test.cost == tests[best]["cost"]
    assert pl.load(tmp_path / "model").checkpoint == train(job="test").checkpoint == result.checkpoint
    # Each pass up to the best was the best so far.
    early = {"save_only_one": [best], "saving_period": range(best + 1)}.get(
        next(iter(saving), ""), range(best + 3)
    )
    assert checkpoints(tmp_path / "model") == [f"pass-{each:05}" for each in (*early, best + 3)]


def test_tomorrows_run_starts_from_the_best(train, tmp_path):
    best = train(early_stopping=3).checkpoint
    runs = [
        train(name, init_model_path=path, num_passes=1) for name, path in (("a", best), ("b", best.parent))
    ]
    assert files(runs[0].checkpoint) == files(runs[1].checkpoint)


@pytest.mark.parametrize("batch_size", [50, 7])
def test_resumed_run_remembers_its_best_pass(train, tmp_path, batch_size, capsys):
    whole = train("whole", early_stopping=3)
    best = len(saved_tests(tmp_path / "whole")) - 4
    train(early_stopping=3, num_passes=best + 2)
    resumed = train(early_stopping=3, resume=True, batch_size=batch_size)
    assert resumed.checkpoint.name == whole.checkpoint.name
    assert len(saved_tests(tmp_path / "model")) == best + 4
    assert "starts again" not in capsys.readouterr().err


def test_scores_from_other_test_data_are_not_compared(train, tmp_path):
    train(early_stopping=3)
    before = saved_tests(tmp_path / "model")
    lines = (tmp_path / "test").read_text().splitlines(keepends=True)
    (tmp_path / "test").write_text("".join(f"{1 - int(line[0])}{line[1:]}" for line in lines))
    result = train(early_stopping=3, resume=True)
    saved = [tmp_path / "model" / name for name in checkpoints(tmp_path / "model")]
    assert len(saved) == len(saved_tests(tmp_path / "model")) > len(before)
    costs = {path: train(job="test", init_model_path=path).test.cost for path in saved[len(before) - 1 :]}
    assert min(costs.values()) > max(test["cost"] for test in before)
    assert pl.load(tmp_path / "model").checkpoint == result.checkpoint == min(costs, key=costs.get)
    assert result.test.cost == pytest.approx(min(costs.values()))


def test_a_run_that_has_run_out_takes_no_other_training_data(train, tmp_path):
    best = train(early_stopping=3).checkpoint
    assert train(early_stopping=3, resume=True).checkpoint == best
    with pytest.raises(pl.PaddleLiteError, match="nothing left to train"):
        train(early_stopping=3, resume=True, train_data=tmp_path / "test")


def test_best_pass_that_was_removed_does_not_cost_the_later_ones(train, tmp_path):
    shutil.rmtree(train(early_stopping=3).checkpoint)
    assert pl.load(tmp_path / "model").checkpoint.name == checkpoints(tmp_path / "model")[-1]
    assert train(early_stopping=3, resume=True).checkpoint.exists()


def test_an_undefined_score_chooses_nothing(train, tmp_path, undefined_auc):
    served = train(num_passes=2).checkpoint
    flags = {"early_stopping": 2, "early_stopping_metric": "auc"}
    with pytest.raises(pl.PaddleLiteError, match="auc is undefined on the test data"):
        train(**flags)
    assert pl.load(tmp_path / "model").checkpoint == served
    assert train(early_stopping=2, resume=True).checkpoint == pl.load(tmp_path / "model").checkpoint != served


def test_passes_trained_without_it_are_never_dropped(train, tmp_path):
    train(early_stopping=3)
    train(resume=True, num_passes=25)
    train(early_stopping=3, resume=True)
    assert (tmp_path / "model" / "pass-00024").exists()
    assert pl.load(tmp_path / "model").checkpoint.name > "pass-00024"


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
