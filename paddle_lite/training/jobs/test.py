"""--job=test: evaluates saved models."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from paddle_lite.checkpoint.choice import Chosen, read_chosen
from paddle_lite.checkpoint.layout import place_of
from paddle_lite.checkpoint.load import left_blank, load_weights, open_model
from paddle_lite.data.labels import Classes
from paddle_lite.data.reader import Reader
from paddle_lite.data.tabular.known_layout import KnownLayout
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.job import Job, Parameter
from paddle_lite.log import Log
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.forward_only import forward_only
from paddle_lite.training.job_outputs import write_output_files
from paddle_lite.training.jobs.models_to_test import models_to_test
from paddle_lite.training.jobs.predictions import append_features, prediction_file, write_predictions
from paddle_lite.training.results import Result, Scores
from paddle_lite.training.start.saved_setup import meet_saved
from paddle_lite.training.team import Team


def log_ignored_keywords(log: Log, *readers: Reader | None) -> None:
    if names := dict.fromkeys(name for reader in readers if reader for name in reader.ignored):
        log.info(f"These provider keywords have no effect: {', '.join(names)}")


class _Model(NamedTuple):
    checkpoint: Path
    job: Job
    seed: int
    reader: Reader
    network: Network
    store: LocalStore


class _Tester:
    def __init__(self, job: Job, flags: TrainFlags, threads: int, log: Log, team: Team) -> None:
        self._team = team
        self._job, self._flags, self._threads, self._log = job, flags, threads, log
        self._parameters = [_frozen(parameter) for parameter in job.parameters]
        if flags.load_missing_parameter_strategy != "rand":
            self._parameters = left_blank(self._parameters)
        self._reader: Reader | None = None
        self._opened_for: tuple[Job, Classes | None] | None = None
        self._has_tested = False

    def load(self, chosen: Chosen) -> _Model:
        flags, log, checkpoint = self._flags, self._log, chosen.path
        manifest = open_model(checkpoint)
        saved = manifest.setup if manifest else None
        job = meet_saved(self._job, saved, checkpoint, flags, log)
        seed, classes = flags.seed or (saved.seed if saved else 1), saved.classes if saved else None
        reader = self._open(job, seed, classes, saved.layout if saved else None)
        network = Network(
            job,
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
        return _Model(checkpoint, job, seed, reader, network, store)

    def test(self, model: _Model, predictions: BinaryIO | None) -> Scores:
        flags, log, (_, job, seed, reader, network, store) = self._flags, self._log, model
        if reader.one_pass_only and self._has_tested:
            raise ConfigError("standard input can test only one model; put the test data in a file")
        self._has_tested = True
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
            write_output_files(job, store, seed, self._threads, flags.device, log)
        scores = self._team.scores(evaluation)
        return replace(scores, cost=0.0) if predictions else scores

    def _open(self, job: Job, seed: int, classes: Classes | None, layout: KnownLayout | None) -> Reader:
        if self._reader is None or not (self._reader.one_pass_only or self._opened_for == (job, classes)):
            assert job.test_data
            self._reader = self._team.open_data(
                job.test_data, job, training=False, seed=seed, classes=classes, layout=layout
            )
            self._opened_for = job, classes
            log_ignored_keywords(self._log, self._reader)
        return self._reader


def run_test_job(job: Job, flags: TrainFlags, threads: int, log: Log, team: Team) -> Result:
    if job.test_data is None:
        raise ConfigError("--job=test needs test data; pass --test_data, or name it in the config")
    tester, result = _Tester(job, flags, threads, log, team), Result(None, None, None)
    folder = flags.predict_output_dir
    with prediction_file(Path(folder), flags.trainer_id) if folder else nullcontext() as predictions:
        for pass_id, path in models_to_test(job, flags, log):
            try:
                model = read_chosen(path, tester.load)
            except CheckpointError:
                if path.is_dir() or not flags.test_wait:
                    raise
                log.warning(f"Pass {pass_id} was not kept")  # the run has --save_only_one
                continue
            checkpoint, scores = model.checkpoint, tester.test(model, predictions)
            del model  # or two models would be in memory at once
            if pass_id is None:
                pass_id = place.pass_id if (place := place_of(checkpoint)) else 0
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
