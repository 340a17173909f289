"""--job=checkgrad and --job=time, which try a model on training batches and save nothing."""

from collections.abc import Iterator
from itertools import chain, repeat

from paddle_lite.checkpoint.load import load_weights
from paddle_lite.data.batch import Batch
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.data.sources import open_source
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.log import Log
from paddle_lite.nn.network import Network
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.jobs.checkgrad import check_gradients
from paddle_lite.training.jobs.test import log_ignored_keywords
from paddle_lite.training.jobs.time import time_steps
from paddle_lite.training.results import Result
from paddle_lite.training.start.choice import choose_start
from paddle_lite.training.start.saved_setup import inherited_classes, meet_saved

_TIMED_STEPS = 100  # without --test_period


def run_trial(job: Job, flags: TrainFlags, threads: int, log: Log) -> Result:
    if job.train_data is None:
        raise ConfigError(
            f"--job={flags.job} needs training data; pass --train_data, or name it in the config"
        )
    if flags.job == "checkgrad" and not 0 < flags.checkgrad_eps < 1:
        raise ConfigError(f"--checkgrad_eps must lie between 0 and 1, not {flags.checkgrad_eps}")
    start, seed = choose_start(job, False, log), flags.seed or 1
    saved = start.manifest.setup if start.manifest else None
    job = meet_saved(job, saved, start.checkpoint, flags, log)
    classes = inherited_classes(job, saved, start.checkpoint)
    assert job.train_data
    reader = open_source(
        job.train_data, job, training=True, seed=seed, classes=classes, layout=saved.layout if saved else None
    )
    log_ignored_keywords(log, reader)
    network = Network(
        job, reader.slots, threads=threads, seed=seed, carry_state=flags.prev_batch_state, device=flags.device
    )
    home = "cpu" if flags.job == "checkgrad" else flags.device  # the check moves weights on the host
    store = LocalStore(job.parameters, network.tables, seed=seed, threads=threads, device=home)
    if start.checkpoint:
        log.info(f"Loading parameters from {start.checkpoint}")
        strategy = flags.load_missing_parameter_strategy
        load_weights(start.checkpoint, start.manifest, store, job.parameters, strategy, log)
    with prefetched(_endless(reader)) as batches:
        first = next(batches)
        if flags.job == "time" and flags.feed_data:
            time_steps(network, store, chain([first], batches), flags.test_period or _TIMED_STEPS, log)
    if flags.job == "checkgrad":
        check_gradients(job, network, store, first, flags.checkgrad_eps, seed, log)
    elif not flags.feed_data:
        time_steps(network, store, repeat(first), flags.test_period or _TIMED_STEPS, log)
    return Result(start.checkpoint, None, None)


def _endless(reader: Reader) -> Iterator[Batch]:
    pass_id = 0
    while pass_id == 0 or not reader.one_pass_only:
        yield from reader.batches(pass_id)
        pass_id += 1
