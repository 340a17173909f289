"""Ends a run whose score has stopped improving, and marks its best pass."""

import math
from collections.abc import Callable
from operator import neg, pos
from typing import TypeAlias

from paddle_lite.checkpoint.position import Position
from paddle_lite.errors import ConfigError, TrainingError, did_you_mean
from paddle_lite.job import Job
from paddle_lite.nn.evaluators import Evaluation, metric_of
from paddle_lite.nn.metrics import Metric
from paddle_lite.records import record
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.results import Scores

Merit: TypeAlias = Callable[[float], float]  # of a score; higher is better


@record
class EarlyStopping:
    """The best pass is part of the Position, so that a resumed run stops where an unbroken one would.

    `data` is the fingerprint of the scored samples. A best score from other samples counts for nothing.
    """

    patience: int
    metric: str
    merit: Merit
    tolerance: float

    def has_best(self, position: Position, data: int | None) -> bool:
        return (position.best_metric, position.best_data) == (self.metric, data)

    def judge(self, position: Position, scores: Scores, data: int) -> bool:
        """Whether the pass that has just ended is the best yet."""
        score = scores.cost if self.metric == "cost" else scores.evaluators[self.metric]
        if score is None or not math.isfinite(score):
            return False
        gain = self.merit(score) - self.merit(position.best_score)
        if self.has_best(position, data) and gain <= self.tolerance * abs(position.best_score):
            return False
        position.best_pass, position.best_score = position.pass_id, score
        position.best_metric, position.best_data = self.metric, data
        return True

    def has_run_out(self, position: Position, data: int | None) -> bool:
        waited = position.pass_id - position.best_pass
        return position.end_of_pass and self.has_best(position, data) and waited >= self.patience

    def no_score(self, checkpoint: object) -> TrainingError:
        return TrainingError(
            f"{self.metric} is undefined on the test data or held-out samples, as AUC is on one class, so "
            "--early_stopping cannot choose a pass; change them or --early_stopping_metric, and add --resume "
            f"to go on from {checkpoint}"
        )


def early_stopping_of(job: Job, flags: TrainFlags) -> EarlyStopping | None:
    """What the job's holdout or else the flags ask for, once the job is known to have samples to score."""
    if job.holdout:
        return _rule(job, job.holdout.patience, job.holdout.metric, job.holdout.tolerance)
    if not flags.early_stopping:
        if flags.early_stopping_metric not in ("", "cost"):
            raise ConfigError("--early_stopping_metric needs --early_stopping=N, the passes to wait")
        return None
    if job.test_data is None:
        raise ConfigError("--early_stopping needs held-out data; pass --test_data or --validation_share")
    return _rule(job, flags.early_stopping, flags.early_stopping_metric or "cost")


def _rule(job: Job, patience: int, metric: str, tolerance: float = 0.0) -> EarlyStopping:
    """`metric` is a figure's name in the log, perhaps after `max:` or `min:`."""
    owners = [each for each in map(metric_of, job.evaluators) for _ in each.results()]
    merits: dict[str, Merit | None] = {"cost": neg}
    merits |= dict(zip(Evaluation(job).results(), map(_merit_of, owners), strict=True))
    goal, _, name = metric.partition(":") if metric[:4] in ("max:", "min:") else ("", "", metric)
    if name not in merits:
        raise ConfigError(
            f"--early_stopping_metric must be one of {', '.join(merits)}, not {name!r}"
            + did_you_mean(name, merits)
        )
    if not (merit := pos if goal == "max" else neg if goal else merits[name]):
        raise ConfigError(
            f"--early_stopping_metric cannot tell whether a higher {name} is better; write max:{name} or "
            f"min:{name}"
        )
    return EarlyStopping(patience, name, merit, tolerance)


def _merit_of(metric: Metric) -> Merit | None:
    if (ideal := metric.ideal) is not None:
        return lambda score: -abs(score - ideal)
    return (lambda score: metric.direction * score) if metric.direction else None
