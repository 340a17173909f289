"""Holds a share of the training samples out, so that their score can end the run and choose its model."""

from copy import copy
from dataclasses import replace

from paddle_lite.data.reader import Reader
from paddle_lite.data.sampling import Part
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Holdout, Job
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.team import Runtime

_FEWEST_SAMPLES = 50  # The score of fewer is mostly noise.


def holdout_of(job: Job, flags: TrainFlags) -> Holdout | None:
    """The config's own holdout applies only without --num_passes. Flags replace its settings."""
    share = flags.validation_share
    if share is None:
        share = job.holdout.share if job.holdout and not flags.num_passes else 0
    if not 0 <= share <= 0.5:
        raise ConfigError(f"--validation_share must be from 0 to 0.5, not {share:g}")
    if not share:
        return None
    holdout = job.holdout or Holdout(share, most_passes=job.num_passes)
    return Holdout(
        share,
        flags.early_stopping or holdout.patience,
        flags.early_stopping_metric or holdout.metric,
        flags.num_passes or holdout.most_passes,
        0.0 if flags.early_stopping_metric else holdout.tolerance,
    )


def as_resumed(job: Job, saved: Job, flags: TrainFlags) -> Job:
    """A config holds nothing out of a run that has trained on every sample: their score would be too good."""
    return replace(job, holdout=None) if not saved.holdout and flags.validation_share is None else job


def hold_out(job: Job, data: Reader, runtime: Runtime) -> tuple[Job, Reader | None]:
    """Takes the job's holdout from `data`, and returns its reader. Every trainer calls this.

    Data that cannot spare any is trained on whole, and the job that is returned then has no holdout.
    """
    flags, _, log, team = runtime
    if not job.holdout:
        return job, None
    share, is_asked_for = job.holdout.share, flags.validation_share is not None
    if any(team.gather(data.one_pass_only)):
        if is_asked_for:
            raise ConfigError("--validation_share needs data that can be read again; train from a file")
        return replace(job, holdout=None), None
    held_out, enough = data.hold_out(share), 1 if is_asked_for else _FEWEST_SAMPLES
    count, probe = 0, copy(held_out)
    # A whole batch of them lies among many more samples. Trainers may share one out.
    probe.batch_size = min(probe.batch_size, enough * team.size)
    with team.read_ahead(team.test_batches(probe), ahead=1) as batches:
        while count < enough and (batch := next(batches, None)):
            count += batch.size
    if sum(team.gather(count)) >= enough:
        log.info(
            f"Holding out {100 * share:g}% of the training samples. Training ends when their "
            f"{job.holdout.metric} has not improved for {job.holdout.patience} pass(es)"
        )
        return job, held_out
    if is_asked_for:
        raise DataError(f"--validation_share={share:g} holds out no sample of {data.description}; raise it")
    log.info(f"There are too few samples to hold any out, so all are trained on for {job.num_passes} passes")
    data.part = Part()
    return replace(job, holdout=None), None
