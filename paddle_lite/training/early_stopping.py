"""Ends a run whose test score has stopped improving, and keeps its best pass."""

import math
from dataclasses import dataclass
from pathlib import Path

from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Job
from paddle_lite.training.checkpoint.layout import Place, saved_places
from paddle_lite.training.checkpoint.save import delete_checkpoint
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.position import Position
from paddle_lite.training.results import Scores

# By evaluator type: 1 where higher is better, −1 where lower is.
_DIRECTIONS = {"last-column-auc": 1, "group_auc": 1, "classification_error": -1, "log_loss": -1, "rmse": -1}


@dataclass(frozen=True)
class EarlyStopping:
    """The best pass is part of the Position, so that a resumed run stops where an unbroken one would."""

    patience: int
    metric: str
    direction: int

    def judge(self, position: Position, score: float) -> bool:
        """Whether the pass that has just ended is the best yet."""
        no_better = (
            position.best_metric == self.metric and self.direction * (score - position.best_score) <= 0
        )
        if no_better or not math.isfinite(score):
            return False
        position.best_pass, position.best_metric, position.best_score = position.pass_id, self.metric, score
        return True

    def score_of(self, scores: Scores) -> float:
        return scores.cost if self.metric == "cost" else scores.evaluators[self.metric]

    def has_run_out(self, position: Position) -> bool:
        waited = position.pass_id - position.best_pass
        return position.end_of_pass and position.best_metric == self.metric and waited >= self.patience


def early_stopping_of(job: Job, flags: TrainFlags) -> EarlyStopping | None:
    if not flags.early_stopping:
        if flags.early_stopping_metric != "cost":
            raise ConfigError("--early_stopping_metric needs --early_stopping=N, the passes to wait")
        return None
    if job.test_data is None:
        raise ConfigError("--early_stopping needs held-out data; pass --test_data")
    directions = {"cost": -1} | {
        evaluator.name: _DIRECTIONS[evaluator.type]
        for evaluator in job.evaluators
        if evaluator.type in _DIRECTIONS and evaluator.options.get("top_k", 1) == 1
    }
    if (metric := flags.early_stopping_metric) not in directions:
        raise ConfigError(
            f"--early_stopping_metric must be one of {', '.join(directions)}, not {metric!r}"
            + did_you_mean(metric, directions)
        )
    return EarlyStopping(flags.early_stopping, metric, directions[metric])


def drop_later_checkpoints(save_dir: Path, best: Place) -> None:
    """Leaves the best pass as the newest, which is the one that `predict` takes from a save_dir."""
    for place in reversed(saved_places(save_dir)):
        if place > best:
            delete_checkpoint(save_dir / place.name)
