import numpy as np
import pytest
from support.networks import Model

from paddle_lite.data.batch import Slot
from paddle_lite.errors import ConfigError
from paddle_lite.job import Evaluator
from paddle_lite.nn import group_auc
from paddle_lite.nn.auc import TRAINING_BINS, ScoreHistogram
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.metrics import EVALUATOR_TYPES

metrics = pytest.importorskip("sklearn.metrics")
RANDOM = np.random.default_rng(0)
P = RANDOM.random((300, 4), np.float32)
Y = np.where(RANDOM.random(300) < 0.5, P.argmax(axis=1), RANDOM.integers(0, 4, 300))
MANY = (P + RANDOM.normal(0, 0.3, P.shape) > 0.5).astype(int)
WEIGHTS = RANDOM.random(300, np.float32)


def evaluate(kind, p, y, weights, copies=1, groups=None, **options):
    """In three batches, by way of a merge and of a saved state."""
    parts = []
    for rows in np.array_split(np.arange(len(p)), 3):
        model = Model()
        if y is not None:
            model.ids("y", y[rows], 4) if y.ndim == 1 else model.sparse("y", y[rows])
        if groups is not None:
            model.keys("group", Slot(ids=groups[rows], offsets=np.arange(len(rows) + 1)))
        if weights is not None:
            model.dense("weight", weights[rows, None])
        model.dense("p", p[rows])
        inputs = tuple(name for name in ("p", "y", "group", "weight") if name in model.slots)
        model.evaluators += [Evaluator(name, kind, inputs, options) for name in "ef"[:copies]]
        parts.append(model.run())
    first, resumed, other, total = (Evaluation(model.job()) for _ in range(4))
    first.add(parts[0])
    resumed.restore(first.state())
    resumed.add(parts[1])
    other.add(parts[2])
    for each in (resumed, Evaluation(model.job()), other):
        total.merge(each)
    assert (total.samples, total.cost) == (len(p), pytest.approx(p.sum()))
    assert Evaluation(model.job()).results().keys() == total.results().keys()
    return total.results()


@pytest.fixture(params=[None, WEIGHTS], ids=["unweighted", "weighted"])
def weights(request):
    return request.param


def test_classification_error(weights):
    def check(key, accuracy, p, y, **options):
        assert evaluate("classification_error", p, y, weights, **options) == {
            key: pytest.approx(1 - accuracy)
        }

    check("e", metrics.accuracy_score(Y, P.argmax(axis=1), sample_weight=weights), P, Y)
    check("top_2_error", metrics.top_k_accuracy_score(Y, P, k=2, sample_weight=weights), P, Y, top_k=2)
    check("e", 1 - metrics.hamming_loss(MANY, P > 0.6, sample_weight=weights), P, MANY, threshold=0.6)
    check("e", metrics.accuracy_score(MANY[:, 0], P[:, 0] > 0.5, sample_weight=weights), P[:, :1], MANY[:, 0])


@pytest.mark.parametrize(("y", "predicted"), [(Y, P.argmax(axis=1)), (MANY, P > 0.5)])
def test_precision_and_recall(weights, y, predicted):
    def scores(average):
        return metrics.precision_recall_fscore_support(y, predicted, average=average, sample_weight=weights)[
            :3
        ]

    precision, recall, f1 = (each[2] for each in scores(None))
    expected = {"positive_label": 2, "precision": precision, "recall": recall, "F1-score": f1}
    assert evaluate("precision_recall", P, y, weights, positive_label=2) == pytest.approx(expected)
    expected = {}
    for average in ("macro", "micro"):
        precision, recall, _ = scores(average)
        values = {"precision": precision, "recall": recall, "F1-score": 2 / (1 / precision + 1 / recall)}
        expected |= {f"{average}-average-{key}": value for key, value in values.items()}
    expected["mean-class-F1"] = scores("macro")[2]
    assert evaluate("precision_recall", P, y, weights) == pytest.approx(expected)


def test_sums(weights):
    assert evaluate("sum", P, None, weights) == {
        "e": pytest.approx(np.average(P.sum(axis=1), weights=weights))
    }
    assert evaluate("last-column-sum", P, None, weights) == {
        "e": pytest.approx(np.average(P[:, 3], weights=weights))
    }


@pytest.mark.parametrize("p", [P, P.round(1), 100 * P - 50], ids=["probabilities", "ties", "any scores"])
def test_auc(weights, p):
    expected = metrics.roc_auc_score(MANY[:, 3], p[:, 3], sample_weight=weights)
    assert evaluate("last-column-auc", p, MANY[:, 3], weights) == {"e": pytest.approx(expected)}


def test_log_loss_calibration_and_rmse(weights):
    def check(kind, p, y, expected):
        assert evaluate(kind, p, y, weights) == {"e": pytest.approx(expected, rel=1e-5)}

    shares, p, y = P / P.sum(axis=1, keepdims=True), P[:, :1], MANY[:, 0]
    check("log_loss", shares, Y, metrics.log_loss(Y, shares, sample_weight=weights))
    for label in (y, y[:, None]):
        check("log_loss", p, label, metrics.log_loss(y, p, sample_weight=weights))
    for scores in (p, np.hstack([1 - p, p])):
        check("calibration", scores, y, np.average(p[:, 0], weights=weights) / np.average(y, weights=weights))
    check("rmse", p, Y, metrics.root_mean_squared_error(Y, p, sample_weight=weights))
    check("rmse", P, MANY, metrics.mean_squared_error(MANY, P, sample_weight=weights) ** 0.5)


def mean_auc_of_groups(groups, scores, y, weights):
    members = [rows for group in np.unique(groups) if len(set(y[rows := groups == group])) == 2]
    areas = [metrics.roc_auc_score(y[rows], scores[rows], sample_weight=weights[rows]) for rows in members]
    return np.average(areas, weights=[weights[rows].sum() for rows in members])


@pytest.mark.parametrize("p", [P, P.round(1)], ids=["distinct", "ties"])
def test_group_auc_joins_groups_across_batches(weights, p):
    groups = np.random.default_rng(2).integers(-40, 40, 300) << 56
    expected = mean_auc_of_groups(groups, p[:, 3], MANY[:, 3], np.ones(300) if weights is None else weights)
    assert evaluate("group_auc", p, MANY[:, 3], weights, groups=groups) == {"e": pytest.approx(expected)}


@pytest.mark.parametrize(("group_count", "tolerance"), [(2, 1e-3), (100, 0.02)])
def test_group_auc_of_many_rows_is_bounded_and_independent_of_order(monkeypatch, group_count, tolerance):
    monkeypatch.setattr(group_auc, "MAX_ENTRIES", 5000)
    random = np.random.default_rng(1)
    groups, positive, ones = (
        random.integers(0, group_count, 30_000),
        random.random(30_000) < 0.3,
        np.ones(30_000),
    )
    scores = (1 / (1 + np.exp(-random.normal(positive, 1)))).astype(np.float32)
    whole, merged = group_auc.GroupHistograms(), group_auc.GroupHistograms()
    for rows in np.array_split(np.arange(30_000), 40):
        whole.add(groups[rows], scores[rows], positive[rows], ones[rows])
    for rows in np.array_split(scores.argsort(), 7):
        part = group_auc.GroupHistograms()
        part.add(groups[rows], scores[rows], positive[rows], ones[rows])
        merged.merge(part)
    np.testing.assert_equal(whole.state(), merged.state())
    assert whole.area() == pytest.approx(mean_auc_of_groups(groups, scores, positive, ones), abs=tolerance)
    assert len(whole.state()["bins"]) <= 5000


def crowded_scores(random, positive, outliers=0.0):
    """Most lie within 1e-3 of each other in the log odds, and still rank well."""
    spreads = np.where(random.random(positive.shape) < outliers, 2, 2e-4)
    return (1 / (1 + np.exp(-3e-4 - spreads * random.normal(positive - 0.5, 0.7)))).astype(np.float32)


def test_small_groups_keep_close_scores_apart_when_groups_are_sampled(monkeypatch):
    monkeypatch.setattr(group_auc, "MAX_ENTRIES", 30_000)
    positive = np.tile([True, False], (20_000, 1))
    scores, histograms = crowded_scores(np.random.default_rng(1), positive), group_auc.GroupHistograms()
    histograms.add(np.arange(20_000).repeat(2), scores.ravel(), positive.ravel(), np.ones(40_000))
    exact = (np.sign(scores[:, 0] - scores[:, 1]).mean() + 1) / 2
    assert histograms.area() == pytest.approx(exact, abs=0.008)  # three standard errors of the sample


def test_one_huge_group_does_not_cost_the_others_their_scores(monkeypatch):
    monkeypatch.setattr(group_auc, "MAX_ENTRIES", 5000)
    random = np.random.default_rng(1)
    groups, positive = np.maximum(np.arange(-8000, 3000) // 100, -1), random.random(11_000) < 0.5
    scores, ones = crowded_scores(random, positive, outliers=groups < 0), np.ones(11_000)
    histograms = group_auc.GroupHistograms()
    histograms.add(groups, scores, positive, ones)
    assert histograms.area() == pytest.approx(mean_auc_of_groups(groups, scores, positive, ones), abs=1e-4)


@pytest.mark.parametrize(("level", "share"), [(0, 1), (15, 1), (17, 1 / 4)])
def test_group_auc_goes_on_from_a_state_without_doublings(level, share):
    """The first release saved these. Its levels above 15 each dropped half of the groups."""
    saved = {"groups": np.array([5, 5]), "bins": np.array([0, 1 << 15]), "weights": np.eye(2)}
    histograms = group_auc.GroupHistograms()
    histograms.restore(saved | {"level": np.array(level)})
    assert histograms.area() == 1
    histograms.add(np.arange(4000), np.zeros(4000, np.float32), np.zeros(4000, bool), np.ones(4000))
    assert histograms.area() == 1
    assert len(histograms.state()["groups"]) - 2 == pytest.approx(4000 * share, rel=0.1)


def test_the_auc_of_a_test_keeps_crowded_scores_apart_among_outliers():
    random, model = np.random.default_rng(1), Model()
    positive = random.random(200_000) < 0.3
    scores = crowded_scores(random, positive, outliers=0.2)
    model.ids("y", positive, 2)
    model.dense("p", scores[:, None])
    model.evaluators.append(Evaluator("auc", "last-column-auc", ("p", "y")))
    tested, trained = Evaluation(model.job()), Evaluation(model.job())
    tested.add(model.run(training=False))
    trained.add(model.run(training=True))
    assert tested.results()["auc"] == pytest.approx(metrics.roc_auc_score(positive, scores), abs=1e-7)
    assert len(trained.state()["0.bins"]) <= TRAINING_BINS


@pytest.mark.parametrize(
    ("kind", "label"), [("last-column-auc", 0), ("last-column-auc", 1), ("group_auc", 1), ("calibration", 0)]
)
def test_a_figure_that_needs_the_other_class_is_nan(kind, label):
    groups = Y if kind == "group_auc" else None
    assert np.isnan(evaluate(kind, P[:, :1], np.full(300, label), None, groups=groups)["e"])


UNWEIGHTED = ("chunk", "ndcg", "retrieval")


@pytest.mark.parametrize("kind", [kind for kind in EVALUATOR_TYPES if kind not in UNWEIGHTED])
def test_every_figure_is_nan_when_no_row_has_weight(kind):
    y, groups = None if kind.endswith("sum") else Y, Y if kind == "group_auc" else None
    assert np.isnan([*evaluate(kind, P, y, np.zeros(300, np.float32), groups=groups).values()]).all()


def test_classes_that_are_never_predicted_or_never_occur():
    y = np.array([0] * 10 + [1] * 9 + [2])
    p = np.eye(4, dtype=np.float32)[[0] * 19 + [2]]
    found = evaluate("precision_recall", p, y, None)
    assert found["mean-class-F1"] == pytest.approx(metrics.f1_score(y, p.argmax(axis=1), average="macro"))
    precision, recall = (10 / 19 + 3) / 4, 3 / 4  # v1 counts 0/0 as 1
    assert found["macro-average-F1-score"] == pytest.approx(2 / (1 / precision + 1 / recall))
    for label, expected in ((1, [np.nan, 0, 0]), (3, [np.nan] * 3)):
        found = evaluate("precision_recall", p, y, None, positive_label=label)
        np.testing.assert_equal([found[name] for name in ("precision", "recall", "F1-score")], expected)


@pytest.mark.parametrize("spread", [1e-3, 1, 8])
def test_auc_of_many_scores_is_bounded_accurate_and_independent_of_order(spread):
    random = np.random.default_rng(1)
    positive = random.random(400_000) < 0.3
    scores = (1 / (1 + np.exp(-spread * random.normal(positive - 0.5, 0.7)))).astype(np.float32)
    whole, merged = ScoreHistogram(), ScoreHistogram()
    whole.most_bins = TRAINING_BINS
    for rows in np.array_split(np.arange(len(scores)), 40):
        whole.add(scores[rows], positive[rows], np.ones(len(rows)))
    for rows in np.array_split(scores.argsort(), 7):
        part = ScoreHistogram()
        part.most_bins = TRAINING_BINS
        part.add(scores[rows], positive[rows], np.ones(len(rows)))
        merged.merge(part)
    assert whole.area() == merged.area() == pytest.approx(metrics.roc_auc_score(positive, scores), abs=1e-5)
    np.testing.assert_equal(whole.state(), merged.state())
    assert len(whole.state()["bins"]) <= TRAINING_BINS


def test_evaluators_that_log_the_same_name_are_told_apart():
    assert list(evaluate("classification_error", P, Y, None, copies=2, top_k=2)) == [
        "e.top_2_error",
        "f.top_2_error",
    ]


def test_a_positive_label_outside_the_prediction_is_refused():
    with pytest.raises(ConfigError, match="evaluator 'e': positive_label is 4"):
        evaluate("precision_recall", P, Y, None, positive_label=4)


@pytest.mark.parametrize("threshold", [0.3, 0.5])
def test_f1_of_several_labels(weights, threshold):
    expected = metrics.f1_score(MANY, threshold < P, average="micro", sample_weight=weights)
    assert evaluate("f1", P, MANY, weights, threshold=threshold) == {"e": pytest.approx(expected)}
