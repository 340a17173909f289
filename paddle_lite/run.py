"""`train`: loads a config and flags, and runs the job that --job names."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from paddle_lite import machine
from paddle_lite.checkpoint.choice import Chosen
from paddle_lite.checkpoint.findings import saved_findings
from paddle_lite.checkpoint.held import path_of
from paddle_lite.checkpoint.layout import STOPPED_RUN
from paddle_lite.config.load import LoadedConfig, load_config
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.job.checks import boolean, parameter_name
from paddle_lite.job.entries import InMemory
from paddle_lite.log import Callback, Log
from paddle_lite.nn.blas_threads import single_threaded_blas
from paddle_lite.tables.devices import open_device
from paddle_lite.training.flags import TrainFlags, read_flags
from paddle_lite.training.holdout import holdout_of
from paddle_lite.training.hooks import counting_of
from paddle_lite.training.hooks.output_files import check_output_files
from paddle_lite.training.jobs.models_to_test import listed_models
from paddle_lite.training.jobs.test import run_test_job
from paddle_lite.training.jobs.train import run_training_job
from paddle_lite.training.results import Result
from paddle_lite.training.team import Runtime, Team

if TYPE_CHECKING:
    from paddle_lite.serving.model import Model

# Flags that have a meaning only where there is a save_dir.
_SAVING = ("resume", "start_pass", "saving_period", "saving_period_by_batches", "save_only_one")

Config = str | os.PathLike[str] | Callable[[], object]


@dataclass(frozen=True)
class Trained(Result):
    """What `train` returns. `checkpoint` is None if nothing was saved."""

    _chosen: Chosen | None = field(default=None, compare=False, repr=False)

    @cached_property
    def model(self) -> "Model":
        """The model, ready to predict. With early stopping it is that of the best pass."""
        from paddle_lite.serving.model import load

        if self._chosen is None:
            raise ConfigError("this job has no model; only job='train' and job='test' give one")
        with self._chosen.staying():
            return load(self._chosen.path)


def train(config: Config, *, verbose: bool = True, callback: Callback | None = None, **flags: Any) -> Trained:
    """Does what `paddle-lite train` does, but saves only if it is given a `save_dir`. Keywords are its flags.

        result = train("sparse_mlp", config_args={"optimizer": "adam"}, num_passes=2)
        result.model, result.train.cost, result.test.evaluators["auc"]

    - `config` may be a function with no arguments, which makes the calls of a config file.
    - `train_data` and `test_data` may be what `Model.predict` takes, with the labels in it, or `(X, y)`.
    - `init_model_path` may be a `Model`, and `config_args` a dict, whose lists are joined by colons.
    - `verbose=False` writes nothing to stderr, and leaves the log to the standard logger `paddle_lite`.
    - `callback` is called with each record of `metrics.jsonl`, as a dict.

    A mistake raises a PaddleLiteError. On the main thread, SIGTERM and Ctrl-C save the current state and
    raise `Stopped`, a KeyboardInterrupt.
    """
    if not (callback is None or callable(callback)):
        raise ConfigError(f"callback must be a function of one record, not {callback!r}")
    result = run_job(config, flags, boolean("verbose", verbose), callback, always_saves=False)
    if isinstance(checkpoint := result.checkpoint, Path):
        return Trained(**vars(result), _chosen=Chosen.at(checkpoint.absolute()))
    unsaved = replace(result, checkpoint=None)
    return Trained(**vars(unsaved), _chosen=Chosen.at(checkpoint) if checkpoint else None)


def run_job(
    config: Config,
    flags: Mapping[str, Any],
    verbose: bool = True,
    callback: Callback | None = None,
    always_saves: bool = True,
) -> Result:
    """The command. Unless it `always_saves`, a job that nothing gives a save_dir stays in memory."""
    held = _held_in_memory(flags)
    named = {"config": "a function" if callable(config) else config}
    checked, ignored_flags = read_flags({**named, **flags, **dict.fromkeys(held)})
    checked = replace(checked, **held)
    open_device(checked.device)  # names what is missing before anything is read
    load_with = partial(
        load_config,
        config if callable(config) else checked.config,
        checked.config_arguments(),
        train_data=checked.train_data,
        test_data=checked.test_data,
    )
    loaded = load_with(recall=partial(_saved_findings, checked))
    counting_of(loaded.job).check_flags(checked)
    job = _with_flags(loaded.job, checked)
    if not (always_saves or _saves(loaded, job, checked, flags)):
        job = replace(job, save_dir="")
    checked = _with_defaults(checked, job, given=[name for name, value in flags.items() if value is not None])
    for parameter in job.parameters:
        parameter_name(parameter.name)
    check_output_files(job)
    log = Log(checked.dot_period, verbose, callback)
    if not job.save_dir:
        log.info("There is no save_dir, so the model stays in memory")
    ignored_flags += ["callback"] if callback and checked.job != "train" else []
    if ignored_flags:
        log.info(f"These flags have no effect: {', '.join(f'--{name}' for name in ignored_flags)}")
    for note in loaded.notes:
        log.info(note)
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
        if job.findings and checked.uses_servers:
            from paddle_lite.cluster.trainer.joining import with_leaders_findings

            def remade(findings: Mapping[str, Any]) -> Job:
                return _with_flags(load_with(recall=lambda settings: findings).job, checked)

            job = with_leaders_findings(job, remade, checked, team, log)
        runtime = Runtime(checked, threads, log, team)
        if checked.job in ("checkgrad", "time"):
            from paddle_lite.training.jobs.trial import run_trial

            return run_trial(job, runtime)
        if checked.job == "test":
            return run_test_job(job.with_net(job.test_net), runtime)
        return run_training_job(job, loaded.files, runtime)


def _saved_findings(flags: TrainFlags, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the model that the job resumes, starts from or tests."""
    save_dir = Path(flags.save_dir or settings.get("save_dir", Job.save_dir))
    start = flags.init_model_path or settings.get("init_model_path")
    places = [save_dir / STOPPED_RUN, save_dir] if flags.resume else []
    if flags.job == "test" and flags.model_list:
        places += listed_models(Path(flags.model_list))
    elif start:
        places.append(path_of(start))
    elif flags.job == "test" or flags.start_pass or settings.get("start_pass"):
        places.append(save_dir)
    return saved_findings(*places)


def _held_in_memory(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that are given an object, where the command line has a path."""
    held: dict[str, Any] = {}
    for name in ("train_data", "test_data"):
        data = flags.get(name)
        items = data if isinstance(data, list | tuple) else [data]
        if data is not None and not all(isinstance(each, str | os.PathLike) for each in items):
            held[name] = (InMemory.of(name, data),)
    if not isinstance(model := flags.get("init_model_path") or "", str | os.PathLike):
        from paddle_lite.serving.model import Model, start_of

        held |= {"init_model_path": start_of(model)} if isinstance(model, Model) else {}
    return held


def _saves(loaded: LoadedConfig, job: Job, flags: TrainFlags, given: Mapping[str, Any]) -> bool:
    """Whether a flag or the config asks for a save_dir. `save_dir=None` overrules the config."""
    if flags.save_dir or flags.job != "train":
        return True
    needs = [name for name in _SAVING if given.get(name)] + ["local=0"] * flags.uses_servers
    if "save_dir" not in given:
        return bool(needs or job.start_pass or loaded.names_save_dir)
    if needs or job.start_pass:
        raise ConfigError(
            f"{[*needs, 'start_pass'][0]} needs a save_dir, but save_dir is {given['save_dir']!r}"
        )
    return False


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
