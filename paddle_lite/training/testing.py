"""--job=test: evaluates saved models."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from paddle_lite.data.labels import Classes
from paddle_lite.data.reader import Reader
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.job import DataSource, Job, Parameter
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.training.checkpoint.load import left_blank, load_weights, open_model
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.forward_only import forward_only
from paddle_lite.training.job_outputs import write_output_files
from paddle_lite.training.local_store import LocalStore
from paddle_lite.training.log import Log
from paddle_lite.training.models_to_test import models_to_test
from paddle_lite.training.predictions import append_features, prediction_file, write_predictions
from paddle_lite.training.results import Result, Scores
from paddle_lite.training.team import Team


def log_ignored_keywords(log: Log, *readers: Reader | None) -> None:
    if names := dict.fromkeys(name for reader in readers if reader for name in reader.ignored):
        log.info(f"These provider keywords have no effect: {', '.join(names)}")


class _Tester:
    def __init__(
        self, job: Job, source: DataSource, flags: TrainFlags, threads: int, log: Log, team: Team
    ) -> None:
        self._team = team
        self._job, self._source, self._flags, self._threads, self._log = job, source, flags, threads, log
        self._parameters = [_frozen(parameter) for parameter in job.parameters]
        if flags.load_missing_parameter_strategy != "rand":
            self._parameters = left_blank(self._parameters)
        self._reader: Reader | None = None
        self._classes: Classes | None = None

    def test(self, checkpoint: Path, predictions: BinaryIO | None) -> Scores:
        flags, log, manifest = self._flags, self._log, open_model(checkpoint)
        seed = flags.seed or (manifest.setup.seed if manifest else 1)
        reader = self._open(seed, manifest.setup.classes if manifest else None)
        network = Network(
            self._job,
            reader.slots,
            threads=self._threads,
            seed=seed,
            carry_state=flags.prev_batch_state,
            device=flags.device,
        )
        store = LocalStore(
            self._parameters, network.tables, seed=seed, threads=self._threads, device=flags.device
        )
        log.info(f"Loading parameters from {checkpoint}")
        load_weights(
            checkpoint, manifest, store, self._parameters, flags.load_missing_parameter_strategy, log
        )
        if not checkpoint.is_dir():  # or what vanished would pass for missing parameters
            raise CheckpointError(f"{checkpoint} was deleted while it was being read")
        evaluation = Evaluation(self._job)
        with self._team.read_ahead(network.staged(self._team.test_batches(reader))) as batches:
            for number, run in enumerate(forward_only(network, store, batches), 1):
                evaluation.add(run)
                if predictions:
                    write_predictions(predictions, {name: run.values(name) for name in self._job.outputs})
                if flags.feat_file:
                    append_features(
                        Path(flags.feat_file), {name: run.values(name) for name in self._job.outputs}
                    )
                if flags.log_period and number % flags.log_period == 0:
                    cost = 0 if predictions else evaluation.cost / evaluation.samples
                    log.info(f" Batch={number} samples={evaluation.samples} AvgCost={cost:g}")
        if self._team.leads:
            write_output_files(self._job, store, seed, self._threads, flags.device, log)
        scores = self._team.scores(evaluation)
        return replace(scores, cost=0.0) if predictions else scores

    def _open(self, seed: int, classes: Classes | None) -> Reader:
        if self._reader and self._reader.one_pass_only:
            raise ConfigError("standard input can test only one model; put the test data in a file")
        if self._reader is None or classes != self._classes:
            self._reader = self._team.open_data(
                self._source, self._job, training=False, seed=seed, classes=classes
            )
            self._classes = classes
            log_ignored_keywords(self._log, self._reader)
        return self._reader


def run_test_job(job: Job, flags: TrainFlags, threads: int, log: Log, team: Team) -> Result:
    if job.test_data is None:
        raise ConfigError("--job=test needs test data; pass --test_data, or name it in the config")
    tester, result = _Tester(job, job.test_data, flags, threads, log, team), Result(None, None, None)
    folder = flags.predict_output_dir
    with prediction_file(Path(folder), flags.trainer_id) if folder else nullcontext() as predictions:
        for pass_id, checkpoint in models_to_test(job, flags, log):
            try:
                scores = tester.test(checkpoint, predictions)
            except CheckpointError:
                if checkpoint.is_dir() or not flags.test_wait:
                    raise
                log.warning(f"Pass {pass_id} was not kept")  # the run has --save_only_one
                continue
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
