"""Runs a model without training it, and --job=test."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from paddle_lite.data.batch import Batch
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.data.sources import open_source
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Parameter
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network, Run
from paddle_lite.training.checkpoint.load import load_weights, open_model
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.local_store import LocalStore
from paddle_lite.training.log import Log
from paddle_lite.training.models_to_test import models_to_test
from paddle_lite.training.predictions import prediction_file, write_predictions
from paddle_lite.training.results import Result, Scores
from paddle_lite.training.store import ParameterStore


def forward_only(network: Network, store: ParameterStore, batches: Iterable[Batch]) -> Iterator[Run]:
    weights = store.weights(False)
    for batch in batches:
        yield network.forward(
            batch, weights, store.lookup(network.lookups(batch), False), training=False, step=0
        )


def log_ignored_keywords(log: Log, *readers: Reader | None) -> None:
    if names := dict.fromkeys(name for reader in readers if reader for name in reader.ignored):
        log.info(f"These provider keywords have no effect: {', '.join(names)}")


def run_test_job(job: Job, flags: TrainFlags, threads: int, log: Log) -> Result:
    if job.test_data is None:
        raise ConfigError("--job=test needs test data; pass --test_data, or name it in the config")
    parameters = [_frozen(parameter) for parameter in job.parameters]
    result, reader, reader_classes = Result(None, None, None), None, None
    folder = flags.predict_output_dir
    with prediction_file(Path(folder), flags.trainer_id) if folder else nullcontext() as predictions:
        for pass_id, checkpoint in models_to_test(job, flags, log):
            manifest = open_model(checkpoint)
            classes = manifest.setup.classes if manifest else None
            seed = flags.seed or (manifest.setup.seed if manifest else 1)
            if reader and reader.one_pass_only:
                raise ConfigError("standard input can test only one model; put the test data in a file")
            if reader is None or classes != reader_classes:
                reader, reader_classes = (
                    open_source(job.test_data, job, training=False, seed=seed, classes=classes),
                    classes,
                )
                log_ignored_keywords(log, reader)
            network = Network(job, reader.slots, threads=threads, seed=seed)
            store = LocalStore(parameters, network.tables, seed=seed, threads=threads)
            log.info(f"Loading parameters from {checkpoint}")
            load_weights(checkpoint, manifest, store, parameters, flags.load_missing_parameter_strategy, log)
            with prefetched(reader.batches(0)) as batches:
                scores = _score(
                    job, forward_only(network, store, batches), predictions, flags.log_period, log
                )
            del store  # before the next model is allocated
            log.info(
                f" Pass={pass_id} samples={scores.samples} AvgCost={scores.cost:g} "
                f"Eval: {scores.evaluator_text()}"
            )
            result = Result(checkpoint, None, scores)
    return result


def _frozen(parameter: Parameter) -> Parameter:
    """Without optimizer state. A saved average does not fit float16."""
    averaged = parameter.optimizer and parameter.optimizer.average
    return replace(parameter, optimizer=None, dtype="float32" if averaged else parameter.dtype)


def _score(job: Job, runs: Iterable[Run], predictions: TextIO | None, log_period: int, log: Log) -> Scores:
    evaluation = Evaluation(job)
    for number, run in enumerate(runs, 1):
        evaluation.add(run)
        if predictions:
            write_predictions(predictions, {name: run.values(name) for name in job.outputs})
        if log_period and number % log_period == 0:
            cost = 0 if predictions else evaluation.cost / evaluation.samples
            log.info(f" Batch={number} samples={evaluation.samples} AvgCost={cost:g}")
    return replace(Scores.of(evaluation), cost=0.0) if predictions else Scores.of(evaluation)
