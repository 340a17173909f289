"""--job=test: evaluates saved models."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.checkpoint.choice import Chosen, read_chosen
from paddle_lite.checkpoint.files import reporting
from paddle_lite.checkpoint.layout import place_of
from paddle_lite.checkpoint.load import left_blank, load_weights, open_model
from paddle_lite.checkpoint.manifest import Manifest
from paddle_lite.data.batch import Batch
from paddle_lite.data.labels import Classes
from paddle_lite.data.negatives import Negatives
from paddle_lite.data.reader import Reader
from paddle_lite.data.samples import between
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.job import Job, Parameter
from paddle_lite.job.matching import matching_of
from paddle_lite.log import Log
from paddle_lite.nn.evaluators import Evaluation, ranks_all_items
from paddle_lite.nn.network import Run
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.training.catalogues import Catalogues, catalogues_for
from paddle_lite.training.hooks.output_files import write_output_files
from paddle_lite.training.jobs.models_to_test import models_to_test
from paddle_lite.training.results import Result, Scores
from paddle_lite.training.start.items import saved_items
from paddle_lite.training.start.saved_model import meet_saved
from paddle_lite.training.step import Step, TrainingStep
from paddle_lite.training.team import Runtime


def log_ignored_keywords(log: Log, *readers: Reader | None) -> None:
    """Names, once each, what the providers were given that has no effect here."""
    if names := dict.fromkeys(name for reader in readers if reader for name in reader.ignored):
        log.info(f"These provider keywords have no effect: {', '.join(names)}")


class _Tester:
    """Loads and tests one model after another, on data that it opens as seldom as it can."""

    def __init__(self, job: Job, runtime: Runtime) -> None:
        self._job, self._runtime = job, runtime
        self._parameters = [_frozen(parameter) for parameter in job.parameters]
        if runtime.flags.load_missing_parameter_strategy != "rand":
            self._parameters = left_blank(self._parameters)
        self._reader: Reader | None = None
        self._opened_for: tuple[Job, Classes | None] | None = None
        self._has_tested = False
        self._catalogues: Catalogues | None = None

    def load(self, chosen: Chosen) -> tuple[Path, TrainingStep]:
        flags, _, log, team = self._runtime
        manifest = open_model(chosen.path)
        saved = manifest.setup if manifest else None
        job = meet_saved(self._job, saved, chosen.path, flags, log)
        seed, classes, layout = (saved.seed, saved.classes, saved.layout) if saved else (1, None, None)
        seed = flags.seed or seed
        if self._reader is None or not (self._reader.one_pass_only or self._opened_for == (job, classes)):
            assert job.test_data
            rereads = bool(flags.model_list or flags.test_pass >= 0 or flags.test_wait)
            self._reader = team.open_data(
                job.test_data, job, training=False, seed=seed, classes=classes, layout=layout, rereads=rereads
            )
            self._opened_for = job, classes
            log_ignored_keywords(log, self._reader)
        self._catalogues = self._meet_items(job, self._reader, chosen.path, manifest)
        step = local_step(job, self._reader, self._parameters, seed, flags.device, self._runtime)
        log.info(f"Loading parameters from {chosen.path}")
        missing = flags.load_missing_parameter_strategy
        load_weights(chosen.path, manifest, step.store, self._parameters, missing, log)
        return chosen.path, step

    def _meet_items(
        self, job: Job, reader: Reader, path: Path, manifest: Manifest | None
    ) -> Catalogues | None:
        """Has the reader draw from the saved model's items, and opens the pairs that a ranking leaves out."""
        items = saved_items(job, reader, path, manifest)
        if matching_of(job) and not items:
            raise CheckpointError(
                f"{path} lists no items with the config's columns; use the model's own config"
            )
        reader.negatives = Negatives(job, items)
        if not any(map(ranks_all_items, job.evaluators)):
            return None
        if job.train_data is None:
            raise ConfigError("retrieval_evaluator leaves out what each user has seen; pass --train_data too")
        known = {"seed": reader.seed, "classes": reader.classes, "layout": reader.layout}
        seen = self._runtime.team.open_data(job.train_data, job, training=True, **known)
        return catalogues_for(job, items, [seen], self._runtime)

    def test(self, step: TrainingStep, predictions: BinaryIO | None) -> Scores:
        flags, _, log, team = self._runtime
        assert self._reader
        if self._reader.one_pass_only and self._has_tested:
            raise ConfigError("standard input can test only one model; put the test data in a file")
        self._has_tested = True
        evaluation = Evaluation(self._job, self._catalogues.now(step) if self._catalogues else None)
        size, number = self._reader.batch_size, 0
        joins = step.batches_at_once(size) if self._reader.joins_batches and team.size == 1 else 1
        pieces = team.test_batches(self._reader, joins)
        if joins > 1 and flags.log_period:
            pieces = _cut_at_log_lines(pieces, size * flags.log_period)
        with team.read_ahead(step.staged(pieces)) as batches:
            for run in step.score(batches):
                number += -(-run.samples // size) if joins > 1 else 1
                evaluation.add(run)
                if predictions:
                    _write_predictions(predictions, _output_columns(run, self._job))
                if flags.feat_file:
                    _append_features(Path(flags.feat_file), _output_columns(run, self._job))
                if flags.log_period and number % flags.log_period == 0:
                    cost = 0 if predictions else evaluation.cost / evaluation.samples
                    log.info(f" Batch={number} samples={evaluation.samples} AvgCost={cost:g}")
        if team.leads:
            write_output_files(step, log)
        scores = team.scores(evaluation)
        return replace(scores, cost=0.0) if predictions else scores


def _cut_at_log_lines(pieces: Iterator[Batch], samples: int) -> Iterator[Batch]:
    done = 0
    for piece in pieces:
        for start, stop in pairwise([0, *range(samples - done % samples, piece.size, samples), piece.size]):
            yield between(piece, start, stop)
        done += piece.size


def run_test_job(job: Job, runtime: Runtime) -> Result:
    """Tests each model that the flags name, and returns the last one's scores."""
    flags, log = runtime.flags, runtime.log
    if job.test_data is None:
        raise ConfigError("--job=test needs test data; pass --test_data, or name it in the config")
    tester, result = _Tester(job, runtime), Result(None, None, None)
    folder = flags.predict_output_dir
    with _prediction_file(Path(folder), flags.trainer_id) if folder else nullcontext() as predictions:
        for pass_id, path in models_to_test(job, flags, log):
            try:
                checkpoint, step = read_chosen(path, tester.load)
            except CheckpointError:
                if path.is_dir() or not flags.test_wait:
                    raise
                log.warning(f"Pass {pass_id} was not kept")  # the run has --save_only_one
                continue
            scores = tester.test(step, predictions)
            del step  # Only one model is to be in memory at a time.
            if pass_id is None:
                pass_id = place.pass_id if (place := place_of(checkpoint)) else 0
            log.info(f" Pass={pass_id} {scores.summary('AvgCost')}")
            result = Result(checkpoint, None, scores)
    return result


def local_step(
    job: Job, data: Reader, parameters: Sequence[Parameter], seed: int, store_device: str, runtime: Runtime
) -> TrainingStep:
    """A step over a store of its own, for the jobs that save nothing."""
    flags, threads = runtime.flags, runtime.threads
    store = partial(LocalStore, parameters, seed=seed, threads=threads, device=store_device)
    return Step(job, data.slots, store, threads, seed, flags.device, carry_state=flags.prev_batch_state)


def _frozen(parameter: Parameter) -> Parameter:
    """Drops the optimizer's state. An averaged parameter becomes float32, as its saved values are."""
    averaged = parameter.optimizer and parameter.optimizer.average
    return replace(parameter, optimizer=None, dtype="float32" if averaged else parameter.dtype)


def _prediction_file(folder: Path, trainer_id: int) -> AbstractContextManager[BinaryIO]:
    path = folder / f"rank-{trainer_id:05}"
    with reporting("write", path):
        folder.mkdir(parents=True, exist_ok=True)
    return replacing(path)


def _output_columns(run: Run, job: Job) -> list[Array]:
    outputs = {name: run.values(name) for name in job.outputs}
    if len(set(map(len, outputs.values()))) > 1:
        raise ConfigError(
            f"the outputs {', '.join(outputs)} differ in their number of rows; predict them apart"
        )
    return [values[:, None] if values.ndim == 1 else values for values in outputs.values()]


def _append_features(path: Path, columns: list[Array]) -> None:
    """Appends the rows to --feat_file, as raw float32."""
    with reporting("write", path), path.open("ab") as file:
        file.write(np.hstack(columns, dtype="<f4").tobytes())


def _write_predictions(file: BinaryIO, columns: list[Array]) -> None:
    """Writes a line for each row, with a `;` after each layer's values."""
    line = "".join(
        " ".join(["%g" if part.dtype.kind == "f" else "%d"] * part.shape[1]) + ";" for part in columns
    )
    table = np.hstack(columns, dtype=np.float64)
    file.write(f"{line}\n".encode() * len(table) % tuple(table.ravel().tolist()))
