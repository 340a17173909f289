import numpy as np
import pytest
from support.networks import Model

from paddle_lite.errors import ConfigError
from paddle_lite.job import Evaluator
from paddle_lite.nn.auc import MAX_BINS, ScoreHistogram
from paddle_lite.nn.evaluators import Evaluation

metrics = pytest.importorskip("sklearn.metrics")
RANDOM = np.random.default_rng(0)
P = RANDOM.random((300, 4), np.float32)
Y = np.where(RANDOM.random(300) < 0.5, P.argmax(axis=1), RANDOM.integers(0, 4, 300))
MANY = (P + RANDOM.normal(0, 0.3, P.shape) > 0.5).astype(int)
WEIGHTS = RANDOM.random(300, np.float32)


def evaluate(kind, p, y, weights, copies=1, **options):
    """In three batches, by way of a merge and of a saved state."""
    parts = []
    for rows in np.array_split(np.arange(len(p)), 3):
        model = Model()
        if y is not None:
            model.ids("y", y[rows], 4) if y.ndim == 1 else model.sparse("y", y[rows])
        if weights is not None:
            model.dense("weight", weights[rows, None])
        model.dense("p", p[rows])
        inputs = tuple(name for name in ("p", "y", "weight") if name in model.slots)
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


def test_auc_is_zero_without_both_classes():
    assert evaluate("last-column-auc", P, np.ones(300, int), None) == {"e": 0}


@pytest.mark.parametrize("spread", [1e-3, 1, 8])
def test_auc_of_many_scores_is_bounded_accurate_and_independent_of_order(spread):
    random = np.random.default_rng(1)
    positive = random.random(400_000) < 0.3
    scores = (1 / (1 + np.exp(-spread * random.normal(positive - 0.5, 0.7)))).astype(np.float32)
    whole, merged = ScoreHistogram(), ScoreHistogram()
    for rows in np.array_split(np.arange(len(scores)), 40):
        whole.add(scores[rows], positive[rows], np.ones(len(rows)))
    for rows in np.array_split(scores.argsort(), 7):
        part = ScoreHistogram()
        part.add(scores[rows], positive[rows], np.ones(len(rows)))
        merged.merge(part)
    assert whole.area() == merged.area() == pytest.approx(metrics.roc_auc_score(positive, scores), abs=1e-5)
    np.testing.assert_equal(whole.state(), merged.state())
    assert len(whole.state()["bins"]) <= MAX_BINS


def test_evaluators_that_log_the_same_name_are_told_apart():
    assert list(evaluate("classification_error", P, Y, None, copies=2, top_k=2)) == [
        "e.top_2_error",
        "f.top_2_error",
    ]


def test_a_positive_label_outside_the_prediction_is_refused():
    with pytest.raises(ConfigError, match="evaluator 'e': positive_label is 4"):
        evaluate("precision_recall", P, Y, None, positive_label=4)
