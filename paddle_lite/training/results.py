"""What a job reports."""

import math
from dataclasses import dataclass
from pathlib import Path

from paddle_lite.nn.evaluators import Evaluation


@dataclass(frozen=True)
class Scores:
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
        return "".join(f"{name}={shown(value):g} " for name, value in self.evaluators.items())


class _Undefined:
    def __format__(self, specification: str) -> str:
        return "undefined"


def shown(value: float | None) -> float | _Undefined:
    """For a log line, whatever format that gives its numbers."""
    return _Undefined() if value is None else value


@dataclass(frozen=True)
class Result:
    checkpoint: Path | None  # the last one saved, resumed from or tested; with early stopping, the best
    train: Scores | None  # of the last pass that this job trained
    test: Scores | None  # of its last test
