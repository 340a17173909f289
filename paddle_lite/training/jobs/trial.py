"""--job=checkgrad and --job=time, which try a model on training batches and save nothing."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from time import perf_counter

import numpy as np

from paddle_lite.checkpoint.load import load_weights
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import Batch
from paddle_lite.data.negatives import Negatives
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.data.sources import open_source
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Job
from paddle_lite.log import Log
from paddle_lite.tables.devices import open_device
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.jobs.checkgrad import check_gradients
from paddle_lite.training.jobs.test import local_step, log_ignored_keywords
from paddle_lite.training.results import Result
from paddle_lite.training.start.items import items_for_training
from paddle_lite.training.start.resume import configured_start
from paddle_lite.training.start.saved_model import inherited_classes, meet_saved
from paddle_lite.training.step import StepObserver, TrainingStep
from paddle_lite.training.team import Runtime

_WARM_UP_STEPS = 10
_TIMED_STEPS = 100  # without --test_period
_PARTS = ("Data", "Lookup", "Forward", "Backward", "Update")


def run_trial(job: Job, runtime: Runtime) -> Result:
    """Starts from --init_model_path, or else from initial values."""
    flags, log = runtime.flags, runtime.log
    if job.train_data is None:
        raise ConfigError(
            f"--job={flags.job} needs training data; pass --train_data, or name it in the config"
        )
    if flags.job == "checkgrad" and not 0 < flags.checkgrad_eps < 1:
        raise ConfigError(f"--checkgrad_eps must lie between 0 and 1, not {flags.checkgrad_eps}")
    start, seed = configured_start(job, log), flags.seed or 1
    saved = start.manifest.setup if start.manifest else None
    job = meet_saved(job, saved, start.checkpoint, flags, log)
    classes = inherited_classes(job, saved, start.checkpoint)
    assert job.train_data
    reader = open_source(
        job.train_data, job, training=True, seed=seed, classes=classes, layout=saved.layout if saved else None
    )
    log_ignored_keywords(log, reader)
    reader.negatives = Negatives(
        job, items_for_training(job, reader, start.checkpoint, start.manifest, runtime)
    )
    store_device = "cpu" if flags.job == "checkgrad" else flags.device  # the check moves weights on the host
    step = local_step(job, reader, job.parameters, seed, store_device, runtime)
    if start.checkpoint:
        log.info(f"Loading parameters from {start.checkpoint}")
        strategy = flags.load_missing_parameter_strategy
        load_weights(start.checkpoint, start.manifest, step.store, job.parameters, strategy, log)
    with prefetched(_endless(reader)) as batches:
        first = next(batches)
        if flags.job == "time" and flags.feed_data:
            _time_steps(step, chain([first], batches), flags, log)
    if flags.job == "checkgrad":
        check_gradients(step, first, flags.checkgrad_eps, log)
    elif not flags.feed_data:
        _time_steps(step, repeat(first), flags, log)
    return Result(start.checkpoint, None, None)


def _endless(reader: Reader) -> Iterator[Batch]:
    pass_id = 0
    while pass_id == 0 or not reader.one_pass_only:
        yield from reader.batches(pass_id)
        pass_id += 1


class _Stopwatch(StepObserver):
    """Notes the time at the end of each of `_PARTS`, once the device has caught up."""

    def __init__(self, device: str) -> None:
        self.times: list[float] = []
        self._device = open_device(device)
        self.lap()

    def lap(self, *_: object, **__: object) -> None:
        self._device.wait()
        self.times.append(perf_counter())

    after_lookup = after_forward = before_update = lap


def _time_steps(step: TrainingStep, batches: Iterable[Batch], flags: TrainFlags, log: Log) -> None:
    """Logs how long each part of a training step takes, without the evaluators."""
    stopwatch, position, sizes = _Stopwatch(flags.device), Position(0), []
    step.observe(stopwatch)
    for batch in islice(batches, _WARM_UP_STEPS + (flags.test_period or _TIMED_STEPS)):
        stopwatch.lap()
        step.train(step.prepare(batch, batch), position, None)
        stopwatch.lap()
        sizes.append(batch.size)
    if len(sizes) <= _WARM_UP_STEPS:
        raise DataError(f"the data ended within the {_WARM_UP_STEPS} warm-up steps; leave out --feed_data")
    parts = 1000 * np.diff(stopwatch.times).reshape(-1, len(_PARTS))[_WARM_UP_STEPS:]
    for name, times in (*zip(_PARTS, parts.T, strict=True), ("FwdBwd", parts[:, 1:].sum(axis=1))):
        log.info(
            f"Stat={name:<10} total={times.sum():<10g} avg={times.mean():<10g} max={times.max():<10g} "
            f"min={times.min():<10g} count={len(times)}"
        )
    log.info(
        f"Times are in milliseconds. samples_per_second={1000 * sum(sizes[_WARM_UP_STEPS:]) / parts.sum():g}"
    )
