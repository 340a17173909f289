"""`train`: loads a config and flags, and runs the job that --job names."""

import os
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from paddle_lite import machine
from paddle_lite.config.load import load_config
from paddle_lite.job import Job
from paddle_lite.job.checks import parameter_name
from paddle_lite.log import Log
from paddle_lite.nn.blas_threads import single_threaded_blas
from paddle_lite.tables.devices import open_device
from paddle_lite.training.flags import TrainFlags, read_flags
from paddle_lite.training.holdout import holdout_of
from paddle_lite.training.hooks import counting_of
from paddle_lite.training.hooks.output_files import check_output_files
from paddle_lite.training.jobs.test import run_test_job
from paddle_lite.training.jobs.train import run_training_job
from paddle_lite.training.jobs.trial import run_trial
from paddle_lite.training.results import Result
from paddle_lite.training.team import Runtime, Team


def train(config: str | os.PathLike[str], **flags: object) -> Result:
    """Does what `paddle-lite train` does. Keywords are its flags; `config_args` may be a dict.

        result = train("sparse_mlp", config_args={"optimizer": "adam"}, num_passes=2, save_dir="model")
        result.checkpoint, result.train.cost, result.test.evaluators["auc"]

    A mistake raises a PaddleLiteError. On the main thread, SIGTERM and Ctrl-C save the current state and
    raise `Stopped`, a KeyboardInterrupt.
    """
    checked, ignored_flags = read_flags({"config": config} | flags)
    open_device(checked.device)  # names what is missing before anything is read
    loaded = load_config(
        checked.config, checked.config_arguments(), train_data=checked.train_data, test_data=checked.test_data
    )
    counting_of(loaded.job).check_flags(checked)
    job = _with_flags(loaded.job, checked)
    checked = _with_defaults(checked, job, given=[name for name, value in flags.items() if value is not None])
    for parameter in job.parameters:
        parameter_name(parameter.name)
    check_output_files(job)
    log = Log(checked.dot_period)
    if ignored_flags:
        log.info(f"These flags have no effect: {', '.join(f'--{name}' for name in ignored_flags)}")
    if loaded.ignored:
        log.info(f"These settings have no effect: {', '.join(loaded.ignored)}")
    threads = _threads(checked, log)
    # Overflow needs no NumPy warning: it ends in a cost that is not finite, which is reported.
    with (
        single_threaded_blas,
        np.errstate(all="ignore"),
        log.showing_library_logs(),
        _team(job, checked, log) as team,
    ):
        runtime = Runtime(checked, threads, log, team)
        if checked.job in ("checkgrad", "time"):
            return run_trial(job, runtime)
        if checked.job == "test":
            return run_test_job(job.with_net(job.test_net), runtime)
        return run_training_job(job, loaded.files, runtime)


def _team(job: Job, flags: TrainFlags, log: Log) -> AbstractContextManager[Team]:
    if not flags.uses_servers:
        return nullcontext(Team(flags.device))
    from paddle_lite.cluster.trainer.joining import joined

    return joined(job, flags, log)


def _threads(flags: TrainFlags, log: Log) -> int:
    wanted = flags.trainer_count or machine.default_threads()
    threads = machine.safe_threads(min(wanted, machine.usable_cores(), machine.MAX_THREADS))
    if flags.trainer_count and threads < wanted:
        log.info(f"--trainer_count={wanted} is more than can run here; using {threads}")
    if flags.use_gpu and (flags.trainer_count or 1) > 1:
        log.info(f"A trainer uses one GPU, {flags.device}; --trainer_count sets only the host's threads")
    return threads


def _with_flags(job: Job, flags: TrainFlags) -> Job:
    """Flags replace the job's own settings."""
    return replace(
        job,
        holdout=holdout_of(job, flags),
        num_passes=flags.num_passes or job.num_passes,
        save_dir=flags.save_dir or job.save_dir,
        init_model_path=flags.init_model_path or job.init_model_path,
        start_pass=job.start_pass if flags.start_pass is None else flags.start_pass,
    )


def _with_defaults(flags: TrainFlags, job: Job, given: Collection[str]) -> TrainFlags:
    """The job gives some flags their defaults. Its own log lines take the place of ours."""
    defaults: dict[str, Any] = {"show_parameter_stats_period": job.show_parameter_stats_period}
    defaults |= {"log_period": 0, "dot_period": 0} if job.reports else {}
    defaults |= {"save_only_one": True} if job.holdout and flags.validation_share is None else {}
    return replace(flags, **{name: value for name, value in defaults.items() if name not in given})
