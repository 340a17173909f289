"""Makes an estimator's data into a job of a shipped config: `click_model` for a table, else `sparse_mlp`."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from paddle_lite.arrays import Array
from paddle_lite.config.draft import current
from paddle_lite.config.holdout import early_stopping
from paddle_lite.config.load import shipped_configs
from paddle_lite.config.low_level.program import Import
from paddle_lite.data.tabular.arrow import as_table, with_column
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Init, Job, Parameter
from paddle_lite.optim import Adagrad
from paddle_lite.records import mutable_record

# A matrix with fewer rows has too few to hold out, and is trained on for a fixed number of passes.
_FEW_ROWS, _PASSES_OVER_FEW = 1000, 20
_PATIENT_ROWS = 20_000
_LABEL, _WEIGHT = "the label y", "the sample_weight"  # as errors name them


@mutable_record
class Fit:
    """One call of `train`. It is also the config, which runs the shipped one."""

    shipped: str
    data: Any
    arguments: dict[str, Any]
    passes: int | None = None  # None lets held-out rows decide
    value_size: float = 1.0  # of a matrix's usual value
    is_logged: bool = True

    def __call__(self) -> None:
        draft = current()
        Import(str(shipped_configs()[self.shipped]))
        for name in self.arguments.keys() - draft.arguments_read:
            advice = did_you_mean(name, draft.arguments_read)
            raise ConfigError(f"{self.shipped}, which takes this kind of X, has no argument {name!r}{advice}")
        if self.shipped == "sparse_mlp":
            draft.sources.clear()  # With no libsvm source, a dense matrix stays dense.
            draft.finishers.append(self._with_scaled_rate)
            # The score of few held-out rows is noisy, and passes over so few are short.
            early_stopping(patience=min(1 + _PATIENT_ROWS // len(self.data[1]), 10))
        draft.finishers.append(self._with_every_class)
        if not self.is_logged:  # Early stopping goes by the cost, so nothing would read the evaluators.
            draft.finishers.append(lambda job: replace(job, evaluators=()))

    def _with_scaled_rate(self, job: Job) -> Job:
        """Smaller values need larger weights, so the rate of those that they meet grows to match."""
        first = {each.parameter for layer in job.layers for each in layer.inputs if each.layer == "features"}

        def scaled(parameter: Parameter) -> Parameter:
            if parameter.name not in first or not (rule := parameter.optimizer):
                return parameter
            if isinstance(rule, Adagrad):  # As in click_model, this keeps rare features from overfitting.
                rule = replace(rule, epsilon=4 * self.value_size**2)
            init = parameter.init if len(job.parameters) > 2 else Init()  # A linear model can start at zero.
            return replace(parameter, init=init, optimizer=replace(rule, rate_scale=1 / self.value_size))

        return replace(job, parameters=tuple(map(scaled, job.parameters)))

    def _with_every_class(self, job: Job) -> Job:
        """The data of one `partial_fit` may lack some."""
        labels = tuple(map(str, range(self.arguments["classes"])))
        return replace(job, train_data=job.train_data and replace(job.train_data, found_labels=labels))


def table_fit(X: Any, y: Array, weights: Array | None, model: str, classes: int) -> Fit:
    """For a data frame or an Arrow table."""
    arguments = {"model": model, "classes": classes, "label": _LABEL, "weight": _WEIGHT}
    if hasattr(X, "reset_index"):  # Arrow would make columns of pandas' index.
        X = X.reset_index(drop=True)
    # Every call has the column, so that one with weights can continue one without.
    table = with_column(as_table(X), _WEIGHT, np.ones(len(y), np.int8) if weights is None else weights)
    return Fit("click_model", with_column(table, _LABEL, y), arguments)


def matrix_fit(X: Any, y: Array, weights: Array | None, model: str, classes: int) -> Fit:
    """For a NumPy array or a CSR matrix."""
    if model not in ("lr", "mlp"):
        raise ConfigError(
            f"a matrix takes model='lr' or 'mlp', not {model!r}; fm, deepfm and dcn take a data frame whose "
            "columns have names"
        )
    weights, passes = np.ones(len(y), np.float32) if weights is None else weights, None
    if len(y) < _FEW_ROWS:
        (X, y, weights), passes = _merged(X, y, weights), _PASSES_OVER_FEW
    values = X.data[: 1 << 16] if sparse.issparse(X) else X[: 1 + (1 << 16) // X.shape[1]]
    size = float(np.sqrt(np.square(values, dtype=float).sum() / max(np.count_nonzero(values), 1))) or 1.0
    arguments: dict[str, Any] = {"features": X.shape[1] - 1, "classes": classes, "weighted": 1}
    # Small data gets more steps from a pass.
    arguments |= {"batch_size": min(max(len(y) // 128, 1), 256), "optimizer": "adagrad"}
    arguments |= (
        {"hidden": 0, "learning_rate": 0.2 if passes else 0.1} if model == "lr" else {"learning_rate": 0.05}
    )
    return Fit("sparse_mlp", (X, y, weights), arguments, passes, size)


def _merged(X: Any, y: Array, weights: Array) -> tuple[Any, Array, Array]:
    """Each distinct row once, in a fixed order. Then a weight of 2 is exactly a row that occurs twice."""
    rows, kept = X if sparse.issparse(X) else sparse.csr_array(X), np.flatnonzero(weights)
    ids, values, size = rows.indices.astype(np.int64).tobytes(), rows.data.tobytes(), rows.data.itemsize
    spans = zip(y[kept].tolist(), rows.indptr[kept].tolist(), rows.indptr[kept + 1].tolist(), strict=True)
    texts = [(label, ids[8 * a : 8 * b], values[size * a : size * b]) for label, a, b in spans]
    places = {text: place for place, text in enumerate(sorted(set(texts)))}
    groups = np.array([places[text] for text in texts])
    firsts = kept[np.unique(groups, return_index=True)[1]]
    return X[firsts], y[firsts], np.bincount(groups, weights[kept])
