"""The estimators. They check their input as scikit-learn does, and call `train` and `Model.predict`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from paddle_lite.arrays import Array
from paddle_lite.errors import DataError
from paddle_lite.run import train
from paddle_lite.sklearn.jobs import matrix_fit, table_fit

_CONFIG_ARGUMENTS = ("optimizer", "learning_rate", "batch_size", "l2", "width", "hidden")
_FLOATS = (np.float32, np.float64)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        model: str = "lr",
        *,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        l2: float | None = None,
        width: int | None = None,
        hidden: int | tuple[int, ...] | None = None,
        num_passes: int | None = None,
        config_args: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model, self.optimizer, self.learning_rate = model, optimizer, learning_rate
        self.batch_size, self.l2, self.width, self.hidden = batch_size, l2, width, hidden
        self.num_passes, self.config_args = num_passes, config_args
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Any) -> Any:
        """The first X decides whether the model reads a table or a matrix."""
        is_first = not self.__sklearn_is_fitted__()
        if is_first:
            names = getattr(X, "column_names", getattr(X, "columns", [None]))
            self._reads_table = all(isinstance(name, str) for name in names)
        if not self._reads_table:
            return validate_data(self, X, reset=is_first, accept_sparse="csr", dtype=_FLOATS, order="C")
        if not hasattr(X, "columns"):
            raise DataError(
                f"this model reads named columns, so X must be a data frame, not {type(X).__name__}"
            )
        return validate_data(self, X, reset=is_first, skip_check_array=True)

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, Array | None]:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        X = self._features(X)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        if sample_weight is not None:
            sample_weight = check_array(
                sample_weight,
                ensure_2d=False,
                dtype=_FLOATS,
                ensure_non_negative=True,
                input_name="sample_weight",
            )
            if sample_weight.ndim != 1 or not sample_weight.any():
                raise DataError("sample_weight must have a number for each row, and they cannot all be zero")
        check_consistent_length(X, y, sample_weight)
        return X, y, sample_weight

    def _train(self, X: Any, y: Array, weights: Array | None, classes: int, passes: int | None) -> Self:
        fit = (table_fit if self._reads_table else matrix_fit)(X, y, weights, self.model, classes)
        if self.__sklearn_is_fitted__():  # What the first data decided holds for the rest.
            fit.arguments, fit.value_size = self._defaults
        self._defaults: tuple[dict[str, Any], float] = fit.arguments, fit.value_size
        chosen = {name: getattr(self, name) for name in _CONFIG_ARGUMENTS} | dict(self.config_args or {})
        chosen = {name: value for name, value in chosen.items() if value is not None}
        fit.arguments = {
            name: x for name, x in fit.arguments.items() if not _is_replaced(name, chosen)
        } | chosen
        fit.is_logged = bool(self.verbose)
        result = train(
            fit,
            config_args=fit.arguments,
            train_data=fit.data,
            init_model_path=getattr(self, "model_", None),
            num_passes=fit.passes if passes is None else passes,
            seed=check_random_state(self.random_state).randint(1, 2**31),
            trainer_count=None if self.n_jobs == -1 else self.n_jobs,
            verbose=bool(self.verbose),
            log_period=None if self.verbose else 0,
        )
        self.model_ = result.model
        return self

    def _forget(self) -> None:
        if self.__sklearn_is_fitted__():
            del self.model_

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.predict(self._features(X)).astype(np.float64)


def _is_replaced(name: str, chosen: Mapping[str, Any]) -> bool:
    """Our rate is Adagrad's. Another optimizer takes the config's own."""
    return name == "learning_rate" and chosen.get("optimizer", "adagrad") != "adagrad"


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Trains a shipped model on two or more classes.

    A data frame goes to `click_model`, whose `model` is "lr", "fm", "deepfm" or "dcn". A NumPy or SciPy
    matrix goes to `sparse_mlp`, as "lr" or "mlp". The parameters from `optimizer` to `hidden` are the
    config's arguments, and `config_args` has any others. None leaves one at its default. Without
    `num_passes`, held-out rows decide when to stop. `n_jobs` is the number of threads.

    Once it is fitted, `model_` is the `Model`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains a new model."""
        self._forget()
        return self._learn(X, y, sample_weight, None, self.num_passes)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Trains for one more pass, on these rows. The first call must list all the `classes`."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise DataError("classes must be passed on the first call to partial_fit")
        return self._learn(X, y, sample_weight, classes, 1)

    def _learn(self, X: Any, y: Any, sample_weight: Any, classes: Any, passes: int | None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        check_classification_targets(y)
        if not self.__sklearn_is_fitted__():
            self.classes_ = np.unique(y) if classes is None else unique_labels(classes)
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise DataError(f"classes={classes!r} is not the same as on the last call, {self.classes_!r}")
        if len(self.classes_) < 2:
            raise DataError(f"y has one class, {self.classes_[0]}; a classifier needs two or more")
        if len(unknown := y[~np.isin(y, self.classes_)]):
            raise DataError(f"y holds {unknown[0]}, which is not among the classes {self.classes_}")
        return self._train(X, self.classes_.searchsorted(y), weights, len(self.classes_), passes)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, for each row."""
        scores = self._outputs(X)
        return np.stack([1 - scores, scores], axis=1) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        classes: Array = self.classes_[best]
        return classes


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Like `Classifier`, for a real-valued target and the squared error.

    `model_` predicts the target less `y_mean_`, in units of `y_scale_`. Those come from the first data.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains a new model."""
        self._forget()
        return self._learn(X, y, sample_weight, self.num_passes)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains for one more pass, on these rows."""
        return self._learn(X, y, sample_weight, 1)

    def _learn(self, X: Any, y: Any, sample_weight: Any, passes: int | None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if not self.__sklearn_is_fitted__():
            self.y_mean_ = float(np.average(y, weights=weights))
            self.y_scale_ = float(np.sqrt(np.average((y - self.y_mean_) ** 2, weights=weights))) or 1.0
        return self._train(X, ((y - self.y_mean_) / self.y_scale_).astype(np.float32), weights, 0, passes)

    def predict(self, X: Any) -> Array:
        """The target of each row."""
        return self._outputs(X) * self.y_scale_ + self.y_mean_
