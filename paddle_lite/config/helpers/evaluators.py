"""Evaluators, which log a value beside the cost."""

from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.low_level.evaluators import Evaluator

__all__ = [
    "auc_evaluator",
    "calibration_evaluator",
    "classification_error_evaluator",
    "column_sum_evaluator",
    "f1_evaluator",
    "group_auc_evaluator",
    "log_loss_evaluator",
    "precision_recall_evaluator",
    "rmse_evaluator",
    "sum_evaluator",
]


def without_absent_weight(inputs: list[Any]) -> list[Any]:
    """The last input of a cost or an evaluator is its weight, which may be None."""
    return inputs[:-1] if inputs[-1] is None else inputs


def _evaluator(name: str | None, prefix: str, type: str, inputs: list[Any], **options: Any) -> None:
    Evaluator(
        current().name_or_next(name, f"{prefix}_evaluator"), type, without_absent_weight(inputs), **options
    )


def classification_error_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
) -> None:
    """Logs the share of rows whose label is not the largest column of `input`.

    - With `top_k`, a row is right if its label is among the k largest columns, and the figure is logged as
      `top_<k>_error`. That needs class ids and a column for each class.
    - With one column or a label that is a vector, each column counts as predicted when it is above
      `threshold`, which is 0.5 by default.
    - `weight` is a layer of size 1 that weights the rows, as it is for every evaluator.

    The low-level type is `classification_error`.
    """
    type, inputs = "classification_error", [input, label, weight]
    _evaluator(name, type, type, inputs, top_k=top_k, classification_threshold=threshold)


def auc_evaluator(
    input: LayerOutput, label: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """Logs the area under the ROC curve of the last column of `input`. Labels above 0 are positive.

    It is the chance that a positive row scores above a negative one, and is `nan` if a class is absent.
    `weight` is a layer of size 1 that weights the rows.

    Scores may be any real numbers. They are counted in a histogram of their log odds, whose bins start as
    fine as float32. The bins double in width whenever more than 524,288 are occupied, or 16,384 for the
    running figure of a training pass. Scores in one bin count as ties. So memory is bounded, and the result
    does not depend on the order of the data or on how it is split.

    The low-level type is `last-column-auc`.
    """
    _evaluator(name, "auc", "last-column-auc", [input, label, weight])


def calibration_evaluator(
    input: LayerOutput, label: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """Logs Σp / Σy over the last column, which is 1 if the predictions are right on average.

    It is `nan` with no positive rows. `weight` is a layer of size 1 that weights the rows. The low-level type
    is `calibration`.
    """
    _evaluator(name, "calibration", "calibration", [input, label, weight])


def log_loss_evaluator(
    input: LayerOutput, label: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """Logs the mean of −ln p[y] over the rows.

    With one column or a label that is a vector, it is the mean of −Σ[y·ln p + (1 − y)·ln(1 − p)]. `weight` is
    a layer of size 1 that weights the rows. The low-level type is `log_loss`.
    """
    _evaluator(name, "log_loss", "log_loss", [input, label, weight])


def rmse_evaluator(
    input: LayerOutput, label: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """Logs the root of the mean of (p − y)² over all rows and columns.

    `weight` is a layer of size 1 that weights the rows. The low-level type is `rmse`.
    """
    _evaluator(name, "rmse", "rmse", [input, label, weight])


def group_auc_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    group: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """Logs the mean AUC within groups, such as users or queries.

    `group` holds one id or key a row, as `group_column` gives. Only groups with both classes count, each
    weighted by its rows. A group's rows may lie in any batches and on any trainers. `weight` is a layer of
    size 1 that weights the rows.

    The figure is exact up to 524,288 distinct (group, score) pairs. Beyond that, each group with more than
    256 distinct scores may get wider bins. If that is not enough, it is the mean over a half, a quarter and
    so on of the groups, chosen by a hash; with four rows a group, its standard error is then about 0.001.
    Neither choice depends on order or splitting.

    The low-level type is `group_auc`.
    """
    _evaluator(name, "group_auc", "group_auc", [input, label, group, weight])


def precision_recall_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    positive_label: int | None = None,
    weight: LayerOutput | None = None,
    name: str | None = None,
) -> None:
    """Logs precision, recall and F1, for one class or averaged over all.

    With `positive_label`, it logs that class's `precision`, `recall` and `F1-score`. Otherwise it logs their
    `macro-average-` and `micro-average-` forms, and `mean-class-F1`.

    `mean-class-F1` is the usual macro F1: the mean F1 of the classes that are predicted or true for some row.
    The `macro-average-` figures are v1's, in which a class's 0/0 counts as 1 and the F1 is that of the two
    averages. Any other figure whose denominator is 0 is `nan`.

    With one column or a label that is a vector, a column counts as predicted when it is above 0.5. `weight`
    is a layer of size 1 that weights the rows. The low-level type is `precision_recall`.
    """
    type, inputs = "precision_recall", [input, label, weight]
    _evaluator(name, type, type, inputs, positive_label=positive_label)


def f1_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    threshold: float = 0.5,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """Logs the micro-averaged F1 of rows that may have several labels, or none.

    Each column of `input` predicts its label when it is above `threshold`. `weight` is a layer of size 1 that
    weights the rows. The low-level type is `f1`.
    """
    _evaluator(name, "f1", "f1", [input, label, weight], classification_threshold=threshold)


def sum_evaluator(input: LayerOutput, name: str | None = None, weight: LayerOutput | None = None) -> None:
    """Logs the mean over the rows of each row's total, weighted by `weight`. Its low-level type is `sum`."""
    _evaluator(name, "sum", "sum", [input, weight])


def column_sum_evaluator(
    input: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """Logs the mean of the last column, weighted by `weight`. Its low-level type is `last-column-sum`."""
    _evaluator(name, "column_sum", "last-column-sum", [input, weight])
