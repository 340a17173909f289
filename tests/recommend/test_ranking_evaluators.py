"""The figures of ranked lists, against plain NumPy and scikit-learn."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from support import views
from support.keys import key
from support.networks import Model

import paddle_lite as pl
from paddle_lite import config as dialect
from paddle_lite.data.batch import Slot
from paddle_lite.data.sampling import Part
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Evaluator
from paddle_lite.nn import ranking
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.training import catalogues


def by_user(rows):
    found = defaultdict(set)
    for user, item, *_ in rows:
        found[user].add(item)
    return found


def plain_figures(model, training, seen, tested, top):
    counts, seen, figures = Counter(row[1] for row in training), by_user(seen), []
    for user, wanted in by_user(tested).items():
        if not (wanted := wanted - seen[user]):
            continue
        items = [item for item in counts if item not in seen[user]]
        scores = model.predict({"user": [user] * len(items), "item": items})
        scores = scores if seen[user] else np.array([counts[item] for item in items])
        hits = np.array([items[place] in wanted for place in np.argsort(-scores, kind="stable")[:top]])
        discounts = 1 / np.log2(np.arange(top) + 2)
        ndcg = discounts[: len(hits)][hits].sum() / discounts[: len(wanted)].sum()
        figures.append([hits.sum() / len(wanted), hits.any(), ndcg])
    return dict(
        zip((f"{x}@{top}" for x in ("recall", "hit_rate", "ndcg")), np.mean(figures, axis=0), strict=True)
    )


@pytest.fixture
def tested(rows):
    """It repeats pairs of its own and of training, and has new users and new items."""
    others = [["stranger", f"i{item}", "", 0, "", "", 1] for item in range(8)] + [
        ["u3", "new", "", 0, "", "", 1]
    ]
    views.write("test.csv", views.COLUMNS, tested := views.views(400, seed=1) + others)
    return tested


@pytest.mark.parametrize("top", [1, 5, 200])
def test_retrieval(towers, rows, tested, top):
    flags = {"config_args": f"top={top}", "train_data": "views.csv", "test_data": "test.csv"}
    result = pl.train(towers, save_dir="out", **flags)
    assert result.train.evaluators == {}
    assert result.test.evaluators == pytest.approx(plain_figures(result.model, rows, rows, tested, top))
    assert pl.train(towers, job="test", init_model_path="out", **flags).test == result.test
    with pytest.raises(ConfigError, match="pass --train_data too"):
        pl.train(towers, job="test", init_model_path="out", config_args=f"top={top}", test_data="test.csv")


def test_held_out_rows_are_not_seen_until_the_test(towers, rows, tested):
    flags = {"validation_share": 0.1, "early_stopping_metric": "ndcg@5", "num_passes": 1}
    result = pl.train(towers, train_data="views.csv", test_data="test.csv", save_dir="out", **flags)
    held, others = ([rows[row] for row in Part(0.1, each).positions(len(rows))] for each in (True, False))
    assert result.validation.evaluators == pytest.approx(plain_figures(result.model, rows, others, held, 5))
    assert result.test.evaluators == pytest.approx(plain_figures(result.model, rows, rows, tested, 5))


def test_a_hash_chooses_among_too_many_users(towers, rows, tested, monkeypatch, capsys):
    monkeypatch.setattr(catalogues, "MOST_USERS", 50)
    result = pl.train(towers, train_data="views.csv", test_data="test.csv", save_dir="out")
    assert "ranked for one user in 4" in capsys.readouterr().err
    chosen = [row for row in tested if ranking.in_sample(np.array([key("user", row[0])]), 2)]
    assert result.test.evaluators == pytest.approx(plain_figures(result.model, rows, rows, chosen, 5))


def group_ndcg(scores, labels, groups, top, order):
    """In three parts, by way of merges and of a saved state."""
    total = None
    for rows in np.array_split(order, 3):
        model = Model()
        model.dense("label", labels[rows, None])
        model.keys("group", Slot(ids=groups[rows], offsets=np.arange(len(rows) + 1)))
        model.dense("score", scores[rows, None])
        model.evaluators.append(Evaluator("ndcg", "ndcg", ("score", "label", "group"), {"top_k": top}))
        part, restored = Evaluation(model.job()), Evaluation(model.job())
        part.add(model.run())
        restored.restore(part.state())
        total = total or Evaluation(model.job())
        total.merge(restored)
    return total.results()["ndcg"]


@pytest.fixture
def candidates():
    """Scores that often tie, grades from 0 to 3, and groups of which some have only zeros."""
    random = np.random.default_rng(0)
    groups, labels = (
        random.integers(60, size=900) << 40,
        random.integers(4, size=900) * (random.random(900) < 0.2),
    )
    return (labels + random.normal(0, 2, 900)).round(), labels, groups


def reference_ndcg(scores, labels, groups, top, among):
    ndcg = pytest.importorskip("sklearn.metrics").ndcg_score
    members = [groups == group for group in among if labels[groups == group].any()]
    assert 3 < len(members) < 60
    return np.mean([ndcg([labels[rows]], [scores[rows]], k=top) for rows in members])


@pytest.mark.parametrize("top", [1, 4, 100])
def test_ndcg_by_group(candidates, top):
    expected = reference_ndcg(*candidates, top, set(candidates[2]))
    assert group_ndcg(*candidates, top, np.arange(900)) == pytest.approx(expected)


def test_too_many_groups_are_sampled_alike_in_any_order(candidates, monkeypatch):
    monkeypatch.setattr(ranking, "MAX_ENTRIES", 70)
    groups = np.unique(candidates[2])
    expected = reference_ndcg(*candidates, 4, groups[ranking.in_sample(groups, 2)])
    for order in (np.arange(900), candidates[2].argsort()):
        assert group_ndcg(*candidates, 4, order) == pytest.approx(expected)


def test_ndcg_needs_gains(candidates):
    scores, labels, groups = candidates
    assert np.isnan(group_ndcg(scores, 0 * labels, groups, 4, np.arange(900)))
    with pytest.raises(DataError, match="cannot be below 0 as -1 is"):
        group_ndcg(scores, labels - 1, groups, 4, np.arange(900))


def test_ndcg_from_a_config(candidates):
    _, labels, groups = candidates
    data = {
        "label": labels,
        "query": groups,
        "x": labels + np.random.default_rng(1).normal(0, 2, len(labels)),
    }

    def config():
        dialect.settings(batch_size=64, learning_rate=0.001, num_passes=1)
        dialect.TrainData(dialect.CsvData())
        score = dialect.fc_layer(dialect.numeric_columns("x"), 1, act=dialect.LinearActivation())
        label = dialect.label_column("label", classes=0)
        dialect.outputs(dialect.square_error_cost(score, label))
        dialect.ndcg_evaluator(score, label, dialect.group_column("query"), top_k=3, name="ndcg")

    result = pl.train(config, train_data=data, test_data=data, save_dir=None)
    expected = reference_ndcg(result.model.predict(data), labels, groups, 3, set(groups))
    assert result.test.evaluators == {"ndcg": pytest.approx(expected)}
    assert 0 < result.train.evaluators["ndcg"] < 1
