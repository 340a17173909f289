"""Trains a model of two classes on a share of its negatives, and keeps its scores calibrated."""

import math
from dataclasses import replace

from paddle_lite.compat.user_code import current_place
from paddle_lite.config.draft import blaming, current
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, checks
from paddle_lite.nn.layer import type_of

__all__ = ["keep_negatives"]


def keep_negatives(share: float) -> None:
    """Trains on every positive row, and on this share of the negative ones, drawn anew in each pass.

    That multiplies the odds in training by 1/`share`, so training adds ln(1/`share`) to the model's log odds.
    The model itself then learns the true odds, and its scores need no correction. Held-out and test rows are
    all scored. The figures of a training pass describe the rows that were kept.

    The data must come from files, and every cost must be the log loss of one label with two classes.
    """
    if not 0 < checks.number("share", share) <= 1:
        raise ConfigError(f"the share of negatives to keep must be above 0 and at most 1, not {share!r}")
    place = current_place()

    def finish(job: Job) -> Job:
        with blaming(f"{place}: keep_negatives"):
            return _with_share(job, float(share))

    if share < 1:
        current().finishers.append(finish)


def _with_share(job: Job, share: float) -> Job:
    by_name, costs = (
        {layer.name: layer for layer in job.layers},
        [x for x in job.layers if type_of(x).is_cost],
    )
    labels = {name for cost in costs for name in cost.references[:1]}
    for cost in costs:
        prediction = by_name[cost.prediction]
        is_log_loss = type_of(cost).matching_activation == prediction.activation
        if not is_log_loss or (prediction.activation, prediction.size) not in (
            ("sigmoid", 1),
            ("softmax", 2),
        ):
            raise ConfigError(f"it cannot correct {cost.name!r}, which is not the log loss of two classes")
    if len(labels) != 1 or by_name[min(labels)].size != 2:
        raise ConfigError("it needs all costs to have one label, with two classes")
    if source := job.train_data:
        if source.format not in ("table", "libsvm", "libffm"):
            raise ConfigError("it needs CSV, Parquet, libsvm or libffm data")
        source = replace(source, options=source.options | {"negative_share": share})
    shifted = {cost.prediction for cost in costs}
    layers = (replace(x, training_offset=-math.log(share)) if x.name in shifted else x for x in job.layers)
    return replace(job, layers=tuple(layers), train_data=source)
