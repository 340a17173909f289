"""Lets the data decide how long a config trains."""

from dataclasses import replace

from paddle_lite.config.draft import current
from paddle_lite.errors import ConfigError
from paddle_lite.job import Holdout, checks

__all__ = ["early_stopping"]


def early_stopping(
    validation_share: float = 0.05,
    patience: int = 2,
    metric: str = "cost",
    most_passes: int = 100,
    tolerance: float = 0.001,
) -> None:
    """Makes a run with no `--num_passes` hold out a share of the training samples, and stop by their score.

    It ends after `patience` passes in which `metric` has not improved by `tolerance` times its best value, or
    after `most_passes`. It keeps only the best and the newest checkpoint. `--validation_share` and
    `--early_stopping` replace the first two arguments. `--early_stopping_metric` replaces `metric`, and then
    any gain counts.

    Data from a pipe, or too small to spare 50 samples, is trained on whole, for the `num_passes` of
    `settings`. So is any data with `--validation_share=0`.
    """
    if not 0 < checks.number("validation_share", validation_share) <= 0.5:
        raise ConfigError(f"validation_share must be above 0 and at most 0.5, not {validation_share!r}")
    holdout = Holdout(
        float(validation_share),
        checks.whole("patience", patience),
        checks.text("metric", metric),
        checks.whole("most_passes", most_passes),
        checks.non_negative("tolerance", tolerance),
    )
    current().finishers.append(lambda job: replace(job, holdout=holdout))
