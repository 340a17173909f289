"""Flags replace a job's settings, and a job gives some flags their defaults."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.training.flags import TrainFlags


def with_flags(job: Job, flags: TrainFlags) -> Job:
    if job.steps and flags.job == "train" and (flags.start_pass or flags.num_passes not in (None, 1)):
        raise ConfigError(
            "this job counts steps, so it takes no --num_passes or --start_pass; change train_steps, "
            "and continue with --resume"
        )
    return replace(
        job,
        num_passes=flags.num_passes or job.num_passes,
        save_dir=flags.save_dir or job.save_dir,
        init_model_path=flags.init_model_path or job.init_model_path,
        start_pass=job.start_pass if flags.start_pass is None else flags.start_pass,
    )


def with_defaults(flags: TrainFlags, job: Job, given: Collection[str]) -> TrainFlags:
    """A job's own log lines take the place of ours."""
    defaults: dict[str, Any] = {"show_parameter_stats_period": job.show_parameter_stats_period}
    defaults |= {"log_period": 0, "dot_period": 0} if job.reports else {}
    return replace(flags, **{name: value for name, value in defaults.items() if name not in given})
