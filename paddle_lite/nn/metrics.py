"""The evaluator types. Each keeps totals that add up exactly across batches and trainers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Evaluator
from paddle_lite.nn.auc import TRAINING_BINS, ScoreHistogram
from paddle_lite.nn.group_auc import GroupHistograms
from paddle_lite.nn.layer import require_dense
from paddle_lite.nn.layers.costs import TINY, binary_log_loss
from paddle_lite.nn.slots import check_label_type, class_ids, holds_ids, label_matrix

Histogram = TypeVar("Histogram", ScoreHistogram, GroupHistograms)
Scores = tuple[float, float, float]  # precision, recall and F1


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan


EVALUATOR_TYPES: dict[str, type["Metric"]] = {}


class Metric(ABC):
    """One evaluator's totals. A subclass with a `name` declares a type of evaluator, and all about it."""

    references: ClassVar[int] = 1  # the inputs between the output and the weight; the first is the label
    options: ClassVar[tuple[str, ...]] = ()  # those that it reads, of the ones that a config can give
    in_configs: ClassVar[bool] = True  # whether a config can name it
    takes_grades: ClassVar[bool] = False  # its label may be one real number a row, at any width of output
    direction: ClassVar[int] = 0  # 1 if higher is better, −1 if lower is, and 0 if neither is
    ideal: ClassVar[float | None] = None  # the best value, if it can be missed on either side

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        if name is not None:
            EVALUATOR_TYPES[name] = cls

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.place = f"evaluator {evaluator.name!r}"
        self._totals: Array = np.zeros(())  # takes its shape from the first batch

    def check(self, types: Mapping[str, SlotType]) -> None:
        """Refuses inputs whose number or types do not suit the evaluator."""
        evaluator, place = self.evaluator, self.place
        names, required = evaluator.inputs, 1 + self.references
        if len(names) not in (required, required + 1):
            raise ConfigError(f"{place} takes {required} input(s) and an optional weight, not {len(names)}")
        output = types[names[0]]
        if self.references or output.kind != "index":  # ids can be summed
            require_dense(place, names[0], output)
        if self.references:
            label = types[names[1]]
            if not (self.takes_grades and label.kind == "dense" and label.dim == 1):
                check_label_type(place, names[1], label, output.dim)
            ranks_classes = evaluator.options.get("top_k", 1) > 1 and not self.takes_grades
            if ranks_classes and (label.kind != "index" or output.dim == 1):
                raise ConfigError(f"{place}: top_k needs an integer label and a column for each class")
        for group in names[2:required]:
            if types[group].kind == "dense":
                raise ConfigError(f"{place} needs an id or key for each row's group, but {group!r} is dense")
        for weight in names[required:]:
            check_label_type(place, weight, types[weight], 1)
        if (positive := evaluator.options.get("positive_label", -1)) >= max(output.dim, 2):
            raise ConfigError(
                f"{place}: positive_label is {positive}, but {names[0]!r} has {output.dim} columns"
            )

    def output_of(self, slot: Slot) -> Array:
        """What `add` gets of the first input."""
        return label_matrix(np, self.place, slot, 1)

    @abstractmethod
    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        """`weights` has a float64 for each row, and is not to be written to."""

    @abstractmethod
    def results(self) -> dict[str, float]:
        """The figures so far, by the names that the log gives them."""

    def expect_frequent_results(self) -> None:  # noqa: B027 (most need do nothing)
        """Training calls this before it adds rows."""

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


class Mean(Metric):
    """The weighted mean of one number a row."""

    @abstractmethod
    def measure(self, output: Floats, references: Sequence[Slot]) -> Array:
        """Returns the number of each row."""

    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        self._totals = self._totals + np.array([weights.dot(self.measure(output, references)), weights.sum()])

    def results(self) -> dict[str, float]:
        total, weight = np.broadcast_to(self._totals, 2)
        top_k = self.evaluator.options.get("top_k", 1)
        name = f"top_{top_k}_error" if top_k > 1 else self.evaluator.name
        return {name: _ratio(total, weight)}


class ClassificationError(Mean, name="classification_error"):
    """The share of rows, or of independent columns, that are predicted wrongly."""

    direction, options = -1, ("top_k", "threshold")

    def measure(self, output: Floats, references: Sequence[Slot]) -> Array:
        (label,), width, top_k = references, output.shape[1], self.evaluator.options.get("top_k", 1)
        if width == 1 or not holds_ids(label):
            predicted, true = self._decisions(output, label)
            wrong = (predicted != true)[:, 0] if width == 1 else (predicted != true).mean(axis=1)
        elif top_k == 1:
            wrong = output.argmax(axis=1) != class_ids(self.place, label, width)
        else:
            ids = class_ids(self.place, label, width)[:, None]
            own = np.take_along_axis(output, ids, axis=1)
            ahead = (output > own) | ((output == own) & (np.arange(width) < ids))  # the first wins a tie
            wrong = ahead.sum(axis=1) >= top_k
        return np.asarray(wrong)


class Accuracy(ClassificationError, name="accuracy"):
    """One minus the classification error, which SINGA's jobs log."""

    direction, in_configs = 1, False

    def results(self) -> dict[str, float]:
        (error,) = super().results().values()
        return {self.evaluator.name: 1 - error}


class LogLoss(Mean, name="log_loss"):
    """The mean of −ln p[y], or of the binary cross-entropy for independent columns."""

    direction = -1

    def measure(self, output: Floats, references: Sequence[Slot]) -> Array:
        (label,), width = references, output.shape[1]
        if width > 1 and holds_ids(label):
            chosen = output[np.arange(len(output)), class_ids(self.place, label, width)]
            return np.asarray(-np.log(chosen + TINY))
        truth = label_matrix(np, self.place, label, width, binary=True)
        return binary_log_loss(np, output, truth, certain=holds_ids(label))[:, 0]


class Rmse(Mean, name="rmse"):
    """The root of the mean of (p − y)² over rows and columns."""

    direction = -1

    def measure(self, output: Floats, references: Sequence[Slot]) -> Array:
        error = output - label_matrix(np, self.place, references[0], output.shape[1])
        return np.asarray(np.einsum("rw,rw->r", error, error, dtype=np.float64) / output.shape[1])

    def results(self) -> dict[str, float]:
        return {name: mean**0.5 for name, mean in super().results().items()}


class Calibration(Metric, name="calibration"):
    """The predicted total of the last column over its true total."""

    ideal = 1.0

    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        truth = label_matrix(np, self.place, references[0], output.shape[1])
        self._totals = self._totals + np.array([weights.dot(output[:, -1]), weights.dot(truth[:, -1])])

    def results(self) -> dict[str, float]:
        predicted, true = np.broadcast_to(self._totals, 2)
        return {self.evaluator.name: _ratio(predicted, true)}


class Sum(Mean, name="sum"):
    """The mean over rows of each row's total, times the option "scale"."""

    references = 0

    def measure(self, output: Floats, references: Sequence[Slot]) -> Array:
        sums: Array = output.sum(axis=1, dtype=np.float64) * self.evaluator.options.get("scale", 1)
        return sums


class LastColumnSum(Mean, name="last-column-sum"):
    """The mean over rows of the last column."""

    references = 0

    def measure(self, output: Floats, references: Sequence[Slot]) -> Array:
        return output[:, -1]


class PrecisionRecall(Metric, name="precision_recall"):
    """For each class, totals the weight of its hits, its predictions and its true rows."""

    direction, options = 1, ("positive_label", "threshold")

    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        (label,), width = references, output.shape[1]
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
            return {"positive_label": float(positive), **_named("", _scores(*totals[:, positive]))}
        hits, predicted, true = totals[:, totals[1:].any(axis=0)]  # of the classes that occur
        return {
            **_named("macro-average-", _v1_macro_scores(totals)),
            **_named("micro-average-", _scores(*totals.sum(axis=1))),
            "mean-class-F1": _ratio((2 * hits / (predicted + true)).sum(), len(hits)),
        }


class F1(Metric, name="f1"):
    """The F1 of all the decisions of independent columns together, which is their micro-average."""

    direction, options = 1, ("threshold",)

    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        predicted, true = self._decisions(output, references[0])
        counts = [np.count_nonzero(each, axis=1) for each in (predicted & true, predicted, true)]
        self._totals = self._totals + np.stack(counts) @ weights

    def results(self) -> dict[str, float]:
        return {self.evaluator.name: _scores(*np.broadcast_to(self._totals, 3))[2]}


def _named(prefix: str, scores: Scores) -> dict[str, float]:
    return {
        f"{prefix}{name}": score
        for name, score in zip(("precision", "recall", "F1-score"), scores, strict=True)
    }


def _scores(hits: float, predicted: float, true: float) -> Scores:
    return _ratio(hits, predicted), _ratio(hits, true), _ratio(2 * hits, predicted + true)


def _v1_macro_scores(totals: Array) -> Scores:
    """As in v1, a class's 0/0 counts as 1, and F1 is that of the two averages."""
    if not totals.any():
        return math.nan, math.nan, math.nan
    hits, attempts = totals[0], totals[1:]
    precision, recall = np.divide(hits, attempts, out=np.ones_like(attempts), where=attempts > 0).mean(axis=1)
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
    return float(precision), float(recall), float(f1)


class Ranking(Metric, Generic[Histogram]):
    """Asks how well the last column ranks the rows with a label above 0 before the others."""

    direction, takes_grades = 1, True
    _histogram: Histogram

    def _positives(self, output: Floats, label: Slot) -> Array:
        if holds_ids(label):
            return class_ids(self.place, label, max(output.shape[1], 2)) > 0
        return label_matrix(np, self.place, label, output.shape[1])[:, -1] > 0

    def results(self) -> dict[str, float]:
        return {self.evaluator.name: self._histogram.area()}

    def merge(self, other: Self) -> None:
        self._histogram.merge(other._histogram)

    def state(self) -> dict[str, Array]:
        return self._histogram.state()

    def restore(self, state: Mapping[str, Array]) -> None:
        self._histogram.restore(state)


class Auc(Ranking[ScoreHistogram], name="last-column-auc"):
    """The area under the ROC curve of all the rows together."""

    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._histogram = ScoreHistogram()

    def expect_frequent_results(self) -> None:
        self._histogram.most_bins = TRAINING_BINS

    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        self._histogram.add(output[:, -1], self._positives(output, references[0]), weights)


class GroupAuc(Ranking[GroupHistograms], name="group_auc"):
    """The mean of the areas under each group's ROC curve."""

    references = 2

    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._histogram = GroupHistograms()

    def add(self, output: Floats, references: Sequence[Slot], weights: Array) -> None:
        label, group = references
        assert group.ids is not None
        if group.offsets is not None and (np.diff(group.offsets) != 1).any():
            raise DataError(f"{self.place}: each row needs exactly one key in {self.evaluator.inputs[2]!r}")
        self._histogram.add(group.ids, output[:, -1], self._positives(output, label), weights)
