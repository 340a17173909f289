"""The evaluator types. Each keeps totals that add up exactly across batches and trainers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot
from paddle_lite.job import Evaluator
from paddle_lite.nn.auc import ScoreHistogram
from paddle_lite.nn.slots import class_ids, holds_ids, label_matrix


class Metric(ABC):
    labelled: ClassVar[bool] = True

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.place = f"evaluator {evaluator.name!r}"
        self._totals: Array = np.zeros(())  # takes its shape from the first batch

    @abstractmethod
    def add(self, output: Floats, label: Slot, weights: Array) -> None:
        """`weights` has a float64 for each row."""

    @abstractmethod
    def results(self) -> dict[str, float]: ...

    def merge(self, other: Self) -> None:
        self._totals = self._totals + other._totals

    def state(self) -> dict[str, Array]:
        return {"totals": np.asarray(self._totals)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._totals = state["totals"]

    def _decisions(self, output: Floats, label: Slot) -> tuple[Array, Array]:
        """Whether each column is predicted, and whether it is true."""
        truth = label_matrix(np, self.place, label, output.shape[1], binary=True)
        return output > self.evaluator.options.get("threshold", 0.5), truth > 0.5


class _Mean(Metric):
    """The weighted mean of one number a row."""

    @abstractmethod
    def _measure(self, output: Floats, label: Slot) -> Array: ...

    def add(self, output: Floats, label: Slot, weights: Array) -> None:
        self._totals = self._totals + np.array(
            [(self._measure(output, label) * weights).sum(), weights.sum()]
        )

    def results(self) -> dict[str, float]:
        total, weight = np.broadcast_to(self._totals, 2)
        top_k = self.evaluator.options.get("top_k", 1)
        return {
            f"top_{top_k}_error" if top_k > 1 else self.evaluator.name: float(total / weight)
            if weight
            else 0.0
        }


class ClassificationError(_Mean):
    def _measure(self, output: Floats, label: Slot) -> Array:
        width, top_k = output.shape[1], self.evaluator.options.get("top_k", 1)
        if width == 1 or not holds_ids(label):
            predicted, true = self._decisions(output, label)
            wrong = (predicted != true).mean(axis=1)
        elif top_k == 1:
            wrong = output.argmax(axis=1) != class_ids(self.place, label, width)
        else:
            ids = class_ids(self.place, label, width)[:, None]
            own = np.take_along_axis(output, ids, axis=1)
            ahead = (output > own) | ((output == own) & (np.arange(width) < ids))  # the first wins a tie
            wrong = ahead.sum(axis=1) >= top_k
        return np.asarray(wrong)


class Sum(_Mean):
    labelled = False

    def _measure(self, output: Floats, label: Slot) -> Array:
        sums: Array = output.sum(axis=1, dtype=np.float64)
        return sums


class LastColumnSum(_Mean):
    labelled = False

    def _measure(self, output: Floats, label: Slot) -> Array:
        return output[:, -1]


class PrecisionRecall(Metric):
    """For each class, totals the weight of its hits, its predictions and its true rows."""

    def add(self, output: Floats, label: Slot, weights: Array) -> None:
        width = output.shape[1]
        if width > 1 and not holds_ids(label):
            predicted, true = self._decisions(output, label)
            counts = [weights @ each for each in (predicted & true, predicted, true)]
        else:
            if width == 1:
                predicted, true = (each[:, 0].astype(np.int64) for each in self._decisions(output, label))
            else:
                predicted, true = output.argmax(axis=1), class_ids(self.place, label, width)
            counted = ((true, weights * (predicted == true)), (predicted, weights), (true, weights))
            counts = [np.bincount(classes, amounts, max(width, 2)) for classes, amounts in counted]
        self._totals = self._totals + np.stack(counts)

    def results(self) -> dict[str, float]:
        positive = self.evaluator.options.get("positive_label", -1)
        totals = self._totals if self._totals.ndim else np.zeros((3, max(positive, 0) + 1))
        if positive >= 0:
            return {"positive_label": float(positive), **_scores("", totals[:, positive, None])}
        micro = totals.sum(axis=1, keepdims=True)
        return _scores("macro-average-", totals) | _scores("micro-average-", micro)


def _scores(prefix: str, totals: Array) -> dict[str, float]:
    """Averaged over the classes. As in v1, 0/0 is 1, and F1 is that of the averages."""
    hits, attempts = totals[0], totals[1:]
    precision, recall = np.divide(hits, attempts, out=np.ones_like(attempts), where=attempts > 0).mean(axis=1)
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
    return {
        f"{prefix}precision": float(precision),
        f"{prefix}recall": float(recall),
        f"{prefix}F1-score": float(f1),
    }


class Auc(Metric):
    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._histogram = ScoreHistogram()

    def add(self, output: Floats, label: Slot, weights: Array) -> None:
        if holds_ids(label):
            positive = class_ids(self.place, label, max(output.shape[1], 2)) > 0
        else:
            positive = label_matrix(np, self.place, label, output.shape[1])[:, -1] > 0
        self._histogram.add(output[:, -1], positive, weights)

    def results(self) -> dict[str, float]:
        return {self.evaluator.name: self._histogram.area()}

    def merge(self, other: Self) -> None:
        self._histogram.merge(other._histogram)

    def state(self) -> dict[str, Array]:
        return self._histogram.state()

    def restore(self, state: Mapping[str, Array]) -> None:
        self._histogram.restore(state)


METRICS: dict[str, type[Metric]] = {
    "classification_error": ClassificationError,
    "last-column-auc": Auc,
    "precision_recall": PrecisionRecall,
    "sum": Sum,
    "last-column-sum": LastColumnSum,
}
