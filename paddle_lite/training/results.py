"""What a job reports."""

from dataclasses import dataclass
from pathlib import Path

from paddle_lite.nn.evaluators import Evaluation


@dataclass(frozen=True)
class Scores:
    samples: int
    cost: float  # the mean over the samples
    evaluators: dict[str, float]

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Scores":
        results = {name: float(value) for name, value in evaluation.results().items()}
        return cls(int(evaluation.samples), float(evaluation.cost) / max(evaluation.samples, 1), results)

    def evaluator_text(self) -> str:
        return "".join(f"{name}={value:g} " for name, value in self.evaluators.items())


@dataclass(frozen=True)
class Result:
    checkpoint: Path | None  # the last one saved, resumed from or tested
    train: Scores | None  # of the last pass that this job trained
    test: Scores | None  # of its last test
