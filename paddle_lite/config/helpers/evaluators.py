"""Evaluators, which log a value beside the cost."""

from collections.abc import Callable
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.low_level.evaluators import Evaluator

__all__ = [
    "auc_evaluator",
    "calibration_evaluator",
    "classification_error_evaluator",
    "column_sum_evaluator",
    "group_auc_evaluator",
    "log_loss_evaluator",
    "precision_recall_evaluator",
    "rmse_evaluator",
    "sum_evaluator",
]


def with_weight(layers: list[LayerOutput], weight: LayerOutput | None) -> list[LayerOutput]:
    return layers if weight is None else [*layers, weight]


def _evaluator(name: str | None, prefix: str, type: str, inputs: list[LayerOutput], **options: Any) -> None:
    Evaluator(current().name_or_next(name, f"{prefix}_evaluator"), type, inputs, **options)


def classification_error_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
) -> None:
    type, inputs = "classification_error", with_weight([input, label], weight)
    _evaluator(name, type, type, inputs, top_k=top_k, classification_threshold=threshold)


def _labelled_evaluator(prefix: str, type: str) -> Callable[..., None]:
    def evaluator(
        input: LayerOutput, label: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
    ) -> None:
        _evaluator(name, prefix, type, with_weight([input, label], weight))

    evaluator.__name__ = evaluator.__qualname__ = f"{prefix}_evaluator"
    return evaluator


auc_evaluator = _labelled_evaluator("auc", "last-column-auc")
calibration_evaluator = _labelled_evaluator("calibration", "calibration")
log_loss_evaluator = _labelled_evaluator("log_loss", "log_loss")
rmse_evaluator = _labelled_evaluator("rmse", "rmse")


def group_auc_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    group: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """The mean AUC within groups, such as users or queries. `group` holds one id or key a row."""
    _evaluator(name, "group_auc", "group_auc", with_weight([input, label, group], weight))


def precision_recall_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    positive_label: int | None = None,
    weight: LayerOutput | None = None,
    name: str | None = None,
) -> None:
    type, inputs = "precision_recall", with_weight([input, label], weight)
    _evaluator(name, type, type, inputs, positive_label=positive_label)


def sum_evaluator(input: LayerOutput, name: str | None = None, weight: LayerOutput | None = None) -> None:
    _evaluator(name, "sum", "sum", with_weight([input], weight))


def column_sum_evaluator(
    input: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    _evaluator(name, "column_sum", "last-column-sum", with_weight([input], weight))
