"""What a job reports."""

import math
from dataclasses import dataclass
from pathlib import Path

from paddle_lite.nn.evaluators import Evaluation


@dataclass(frozen=True)
class Scores:
    """The number of samples in a pass or a test, their mean cost, and each evaluator's figure by name."""

    samples: int
    cost: float  # the mean over the samples
    evaluators: dict[str, float | None]  # None where it is undefined, as AUC is on one class

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Scores":
        results = {
            name: None if math.isnan(value) else float(value) for name, value in evaluation.results().items()
        }
        return cls(int(evaluation.samples), float(evaluation.cost) / max(evaluation.samples, 1), results)

    def evaluator_text(self) -> str:
        """Each evaluator's figure, as the log shows them."""
        return "".join(f"{name}={shown(value):g} " for name, value in self.evaluators.items())

    def summary(self, cost_name: str) -> str:
        """The end of a log line. v1's lines differ in what they call the cost."""
        return f"samples={self.samples} {cost_name}={self.cost:g} Eval: {self.evaluator_text()}"


class _Undefined:
    def __format__(self, specification: str) -> str:
        return "undefined"


def shown(value: float | None) -> float | _Undefined:
    """Makes an undefined figure read `undefined` in a log line, whatever format the line gives it."""
    return _Undefined() if value is None else value


@dataclass(frozen=True)
class Result:
    """A job's outcome: a checkpoint's path, and its scores."""

    checkpoint: Path | None  # the last one saved, resumed from or tested; with early stopping, the best
    train: Scores | None  # of the last pass that this job trained
    test: Scores | None  # of its last test
    validation: Scores | None = None  # of the samples that were held out of training
