"""The training loop."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from paddle_lite.data.batch import Batch
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.errors import TrainingError
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.optim import Progress
from paddle_lite.training.checkpoint.manifest import Setup
from paddle_lite.training.checkpoint.save import delete_checkpoint, save_checkpoint
from paddle_lite.training.data_position import skip_trained
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.log import Log
from paddle_lite.training.metrics import Metrics
from paddle_lite.training.parameter_stats import parameter_stats
from paddle_lite.training.position import Position
from paddle_lite.training.results import Result, Scores
from paddle_lite.training.save_dir import place_for
from paddle_lite.training.stopping import Stopped, StopRequest
from paddle_lite.training.store import ParameterStore
from paddle_lite.training.testing import forward_only

DATA_DIFFERS = "The training data differs from the saved run's, so this run is not an exact continuation"


@dataclass
class Trainer:
    setup: Setup
    flags: TrainFlags
    save_dir: Path
    network: Network
    store: ParameterStore
    train_data: Reader
    test_data: Reader | None
    config_copies: Mapping[str, bytes]
    log: Log
    position: Position
    checkpoint: Path | None  # this run's newest
    earlier: Evaluation  # the pass up to its last Batch= line
    current: Evaluation  # and since then
    _stop: StopRequest = field(default_factory=StopRequest)
    _last_batch: Batch | None = None
    _unsaved: bool = False
    _train_scores: Scores | None = None
    _test_scores: Scores | None = None

    def __post_init__(self) -> None:
        self._metrics = Metrics(self.save_dir)
        # The length of a resumed run's last pass, for the next one to be compared with.
        self._saved_pass_samples = self.position.samples if self.position.end_of_pass else 0

    def train(self, end_pass: int) -> Result:
        with self._stop.listening():
            for pass_id in range(self.position.next_pass, end_pass):
                self._train_pass(pass_id)
                self._test()
                if pass_id % self.flags.saving_period == 0 or pass_id == end_pass - 1:
                    self._save()
                self._stop_if_requested()
        return Result(self.checkpoint, self._train_scores, self._test_scores)

    def _train_pass(self, pass_id: int) -> None:
        position, began = self.position, time.perf_counter()
        done, total = (0, position.samples or None) if position.end_of_pass else (position.samples, None)
        with prefetched(self.train_data.batches(pass_id)) as ahead:
            batches = self._stop.until_requested(ahead)
            if not position.end_of_pass:
                self._rejoin_pass(batches)
            with self.log.progress(f"Pass {pass_id}", done, total):
                for batch in batches:
                    if position.end_of_pass:
                        position.begin_pass(digest(batch))
                    self._step(batch)
                    self._after_step(batch)
            self._stop_if_requested()  # here, because ending a blocked reader can take long
        self._finish_pass(samples_trained=position.samples - done, seconds=time.perf_counter() - began)

    def _rejoin_pass(self, batches: Iterator[Batch]) -> None:
        if self.train_data.one_pass_only:
            self.log.warning("Standard input cannot be read again, so only the model is resumed")
        elif not skip_trained(batches, self.position) and not self._stop.signal_number:
            self.log.warning(DATA_DIFFERS)

    def _step(self, batch: Batch) -> None:
        store, position = self.store, self.position
        lookups = self.network.lookups(batch)
        pooled = store.lookup(lookups, True)
        run = self.network.forward(batch, store.weights(True), pooled, training=True, step=position.step + 1)
        if not math.isfinite(run.cost):
            kept = (
                f"the last good checkpoint is {self.checkpoint}" if self.checkpoint else "nothing was saved"
            )
            raise TrainingError(
                f"the cost became {run.cost} in batch {position.batches + 1} of pass {position.pass_id}; "
                f"{kept}. Lower the learning rate, set gradient_clipping_threshold, or scale the inputs"
            )
        self.current.add(run)
        d_pooled, d_weights = run.backward()
        position.count_batch(batch.size)
        if _is_due(position.batches, self.flags.show_parameter_stats_period):
            for line in parameter_stats(self.setup.job.parameters, store, lookups, d_pooled, d_weights):
                self.log.info(line)
        store.update(lookups, d_pooled, d_weights, Progress(position.total_samples, position.finished_passes))
        self._last_batch, self._unsaved = batch, True

    def _after_step(self, batch: Batch) -> None:
        number, flags = self.position.batches, self.flags
        self.log.count_batch(number, batch.size)
        if _is_due(number, flags.log_period):
            recent = Scores.of(self.current)
            scores = self._scores_so_far()
            self.log.info(
                f" Batch={number} samples={scores.samples} AvgCost={scores.cost:g} "
                f"CurrentCost={recent.cost:g} Eval: {scores.evaluator_text()} "
                f"CurrentEval: {recent.evaluator_text()}"
            )
            self._metrics.record("batch", self.position, scores, current_cost=recent.cost)
        if number > 1 and _is_due(number - 1, flags.saving_period_by_batches):
            self._test()
            self._save()
        elif _is_due(number, flags.test_period):
            self._test()

    def _scores_so_far(self) -> Scores:
        self.earlier.merge(self.current)
        self.current = Evaluation(self.setup.job)
        return Scores.of(self.earlier)

    def _finish_pass(self, samples_trained: int, seconds: float) -> None:
        position = self.position
        self.store.finish_pass()
        position.finish_pass()
        self._unsaved = True
        if self._saved_pass_samples not in (0, position.samples) and not self.train_data.one_pass_only:
            self.log.warning(
                f"This pass has {position.samples} samples; the saved one had {self._saved_pass_samples}"
            )
        self._saved_pass_samples = 0
        self._train_scores = scores = self._scores_so_far()
        self.earlier = Evaluation(self.setup.job)
        self.log.info(
            f" Pass={position.pass_id} Batch={position.batches} samples={scores.samples} "
            f"AvgCost={scores.cost:g} Eval: {scores.evaluator_text()}"
        )
        self._metrics.record(
            "pass", position, scores, seconds=seconds, samples_per_second=samples_trained / seconds
        )

    def _test(self) -> None:
        if self.test_data is None:
            return
        evaluation = Evaluation(self.setup.job)
        with prefetched(self.test_data.batches(0)) as batches:
            for run in forward_only(self.network, self.store, self._stop.until_requested(batches)):
                evaluation.add(run)
            self._stop_if_requested()
        self._test_scores = scores = Scores.of(evaluation)
        # v1's scripts take the line after this one to name the checkpoint.
        self.log.info(f" Test samples={scores.samples} cost={scores.cost:g} Eval: {scores.evaluator_text()}")
        self._metrics.record("test", self.position, scores)

    def _save(self) -> None:
        position = self.position
        path = self.save_dir / place_for(self.save_dir, position).name
        self.log.info(f"Saving parameters to {path}")
        if self._last_batch is not None:
            position.last_digest = digest(self._last_batch)
        running = [] if position.end_of_pass else [self.earlier.state(), self.current.state()]
        save_checkpoint(path, self.store, self.setup, position, running, self.config_copies)
        previous, self.checkpoint, self._unsaved = self.checkpoint, path, False
        if self.flags.save_only_one and previous:
            delete_checkpoint(previous)

    def _stop_if_requested(self) -> None:
        if self._stop.signal_number:
            if self._unsaved:
                self._save()
            raise Stopped(self._stop.signal_number, self.checkpoint)


def _is_due(number: int, period: int) -> bool:
    return period > 0 and number % period == 0
