"""`train`: loads a config and flags, and runs the job that --job names."""

import os
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from paddle_lite import machine
from paddle_lite.config.load import load_config
from paddle_lite.job import Job
from paddle_lite.job.checks import parameter_name
from paddle_lite.log import Log
from paddle_lite.nn.blas_threads import single_threaded_blas
from paddle_lite.tables.devices import open_device
from paddle_lite.training.flags import TrainFlags, read_flags
from paddle_lite.training.job_outputs import check_output_files
from paddle_lite.training.jobs.test import run_test_job
from paddle_lite.training.jobs.trial import run_trial
from paddle_lite.training.overrides import with_defaults, with_flags
from paddle_lite.training.results import Result
from paddle_lite.training.team import Team
from paddle_lite.training.training_job import run_training_job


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
    job = with_flags(loaded.job, checked)
    checked = with_defaults(checked, job, given=[name for name, value in flags.items() if value is not None])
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
        if checked.job in ("checkgrad", "time"):
            return run_trial(job, checked, threads, log)
        if checked.job == "test":
            return run_test_job(job.with_net(job.test_net), checked, threads, log, team)
        return run_training_job(job, checked, loaded.files, threads, log, team)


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
        log.info(f"A trainer uses one card, {flags.device}; --trainer_count sets only the host's threads")
    return threads
