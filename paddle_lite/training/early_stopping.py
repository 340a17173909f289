"""Ends a run whose test score has stopped improving, and marks its best pass."""

import math
from dataclasses import dataclass

from paddle_lite.checkpoint.position import Position
from paddle_lite.errors import ConfigError, TrainingError, did_you_mean
from paddle_lite.job import Job
from paddle_lite.nn.evaluators import metric_of
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.results import Scores


@dataclass(frozen=True)
class EarlyStopping:
    """The best pass is part of the Position, so that a resumed run stops where an unbroken one would.

    `data` is the fingerprint of the test data. A best score from other data counts for nothing.
    """

    patience: int
    metric: str
    direction: int  # 1 if higher is better, and −1 if lower is

    def has_best(self, position: Position, data: int | None) -> bool:
        return (position.best_metric, position.best_data) == (self.metric, data)

    def judge(self, position: Position, scores: Scores, data: int) -> bool:
        """Whether the pass that has just ended is the best yet."""
        score = scores.cost if self.metric == "cost" else scores.evaluators[self.metric]
        if score is None or not math.isfinite(score):
            return False
        if self.has_best(position, data) and self.direction * (score - position.best_score) <= 0:
            return False
        position.best_pass, position.best_score = position.pass_id, score
        position.best_metric, position.best_data = self.metric, data
        return True

    def has_run_out(self, position: Position, data: int | None) -> bool:
        waited = position.pass_id - position.best_pass
        return position.end_of_pass and self.has_best(position, data) and waited >= self.patience

    def no_score(self, checkpoint: object) -> TrainingError:
        return TrainingError(
            f"{self.metric} is undefined on the test data, as AUC is on one class, so --early_stopping "
            "cannot choose a pass; change the test data or --early_stopping_metric, and add --resume to go "
            f"on from {checkpoint}"
        )


def early_stopping_of(job: Job, flags: TrainFlags) -> EarlyStopping | None:
    """What the flags ask for, once the job is known to have test data and that metric."""
    if not flags.early_stopping:
        if flags.early_stopping_metric != "cost":
            raise ConfigError("--early_stopping_metric needs --early_stopping=N, the passes to wait")
        return None
    if job.test_data is None:
        raise ConfigError("--early_stopping needs held-out data; pass --test_data")
    directions = {"cost": -1}
    for each in map(metric_of, job.evaluators):
        if each.direction and each.evaluator.name in each.results():  # A top-k error has another name.
            directions[each.evaluator.name] = each.direction
    if (metric := flags.early_stopping_metric) not in directions:
        raise ConfigError(
            f"--early_stopping_metric must be one of {', '.join(directions)}, not {metric!r}"
            + did_you_mean(metric, directions)
        )
    return EarlyStopping(flags.early_stopping, metric, directions[metric])
