import pickle

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

pytest.importorskip("sklearn")
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import paddle_lite as pl
from paddle_lite.sklearn import Classifier, Regressor


@parametrize_with_checks([Classifier(), Regressor()])
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # One check skips without it.
    check(estimator)


@pytest.mark.parametrize("model", ["lr", "mlp"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@threadpool_limits.wrap(limits=1)  # The solvers' threads would spin against those of other tests.
def test_matrices_train_about_as_well_as_with_exact_solvers(model, form):
    problems = [
        (load_digits(return_X_y=True), Classifier, LogisticRegression(C=0.01, max_iter=500)),
        (make_regression(2000, 20, noise=30, bias=500, random_state=0), Regressor, Ridge()),
    ]
    for data, kind, exact in problems:
        X, test, y, truth = train_test_split(*data, random_state=0)
        assert (
            kind(model).fit(form(X), y).score(form(test), truth) > exact.fit(X, y).score(test, truth) - 0.04
        )


@pytest.mark.parametrize("model", ["lr", "fm", "deepfm", "dcn"])
def test_a_frame_of_raw_columns(visits, model):
    X, parity = visits.drop(columns="click"), visits.site.str[1:-4].astype(int) % 3
    assert Classifier(model, num_passes=3).fit(X, visits.click).score(X, visits.click) > 0.75
    names = parity.map({0: "none", 1: "one", 2: "two"})
    assert Classifier(model, num_passes=3).fit(X, names).score(X, names) > 0.99
    assert Regressor(model, num_passes=5).fit(X, 1000 + 50 * parity).score(X, 1000 + 50 * parity) > 0.9


@pytest.mark.parametrize(("module", "convert"), [("polars", "from_pandas"), ("pyarrow", "table")])
def test_other_tables_give_the_model_of_pandas(visits, module, convert):
    X = visits.drop(columns="click")
    frames = X, getattr(pytest.importorskip(module), convert)(X)
    np.testing.assert_array_equal(*(Classifier().fit(x, visits.click).predict_proba(x) for x in frames))


def test_an_index_is_no_feature(visits):
    X = visits[["site"]]
    indexed = Classifier().fit(visits.set_index("click")[["site"]], visits.click)
    np.testing.assert_array_equal(
        indexed.predict_proba(X), Classifier().fit(X, visits.click).predict_proba(X)
    )


def test_a_grid_search_over_a_pipeline(visits):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["site", "user"]))
    search = GridSearchCV(
        make_pipeline(encoder, Classifier()), {"classifier__l2": [0, 1000]}, cv=2, scoring="neg_log_loss"
    )
    search.fit(visits, visits.click)
    assert search.best_params_ == {"classifier__l2": 0}
    assert pickle.loads(pickle.dumps(search)).best_estimator_.score(visits, visits.click) > 0.75


@pytest.mark.parametrize("as_frame", [False, True])
def test_weights_shift_the_fit_as_they_should(visits, as_frame):
    y = np.random.default_rng(0).integers(2, size=len(visits))
    X = visits[["site"]].assign(site="same") if as_frame else np.ones((len(y), 1))
    weights = np.where(y, 3, 1)
    expected = np.average(y, weights=weights)
    assert Classifier(num_passes=20).fit(X, y, weights).predict_proba(X)[0, 1] == pytest.approx(
        expected, abs=0.03
    )
    assert Regressor(num_passes=20).fit(X, y, weights).predict(X)[0] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("count", [2, 3])
def test_partial_fit_learns_classes_that_its_first_rows_lack(visits, as_frame, count):
    y = 10 * (visits.site.str[1:-4].astype(int) % count).to_numpy()
    X = visits[["site"]] if as_frame else OneHotEncoder().fit_transform(visits[["site"]])
    model, first = Classifier(), np.flatnonzero(y == y.max())[:20]
    model.partial_fit(X.iloc[first] if as_frame else X[first], y[first], classes=np.unique(y))
    assert set(model.predict(X)) == {y.max()}
    for start in range(0, len(y), 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500], sample_weight=np.ones(500))
    assert model.score(X, y) == 1
    with pytest.raises(ValueError, match="y holds 7, which is not among the classes"):
        model.partial_fit(X[:1], [7])


def test_mistakes_are_named(visits):
    X, y = visits.drop(columns="click"), visits.click
    for model, data, message in [
        (Classifier("fm"), np.eye(len(y), 2), "take a data frame"),
        (
            Classifier(width=4),
            np.eye(len(y), 2),
            "sparse_mlp, which takes this kind of X, has no argument 'width'",
        ),
        (Classifier(config_args={"number": "user"}), X, "did you mean 'numbers'"),
        (
            Classifier(config_args={"numbers": ["user", "site"]}),
            X,
            "column 'site': 's.*' is not a finite number",
        ),
    ]:
        with pytest.raises(pl.PaddleLiteError, match=message):
            model.fit(data, y)
    with pytest.raises(ValueError, match="price"):
        Classifier().fit(X, y).predict(X.drop(columns="price"))
