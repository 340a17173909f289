import numpy as np
import pytest
from scipy.sparse import csr_matrix
from support.data_jobs import data_job, samples_of

from paddle_lite.data.samples import concatenate
from paddle_lite.data.sources import open_source
from paddle_lite.job import DataSource


def open_clicks(rows, samples, stream=0, training=False, seed=1):
    options = {"features": "x", "label": "y", "samples": samples, "ids_per_sample": 20, "stream": stream}
    job = data_job({"x": rows, "y": 2}, 1000)
    return open_source(DataSource("generated_clicks", options=options), job, training=training, seed=seed)


def test_one_stream_predicts_the_other():
    linear_model = pytest.importorskip("sklearn.linear_model")
    metrics = pytest.importorskip("sklearn.metrics")

    def matrix_and_labels(stream):
        x, y = concatenate(list(open_clicks(100_000, 20_000, stream).batches(0))).slots.values()
        return csr_matrix((np.ones(len(x.ids)), x.ids, x.offsets), (20_000, 100_000)), y.ids

    model = linear_model.LogisticRegression(C=0.3, solver="liblinear").fit(*matrix_and_labels(0))
    matrix, labels = matrix_and_labels(1)
    assert 0.75 < metrics.roc_auc_score(labels, model.decision_function(matrix)) < 0.95
    assert 0.1 < labels.mean() < 0.5


@pytest.mark.parametrize("rows", [1000, 10**15])
def test_ids_are_skewed_and_scattered_over_any_table(rows):
    ids = next(open_clicks(rows, 1000).batches(0)).slots["x"].ids
    assert 0 <= ids.min() < 0.1 * rows < 0.9 * rows < ids.max() < rows
    counts = np.unique(ids, return_counts=True)[1]
    assert counts.max() > 50 * np.median(counts)


def test_seed_and_pass_change_only_the_order():
    first, again, other = (open_clicks(1000, 1500, training=True, seed=seed) for seed in (1, 1, 2))
    assert samples_of(again) == samples_of(first) != samples_of(other)
    assert samples_of(first, 1) != samples_of(first)
    assert sorted(samples_of(first, 1)) == sorted(samples_of(other))
