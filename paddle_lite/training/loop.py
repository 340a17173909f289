"""The training loop."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from paddle_lite.arrays import Floats
from paddle_lite.checkpoint.layout import Place
from paddle_lite.checkpoint.manifest import Setup
from paddle_lite.checkpoint.position import Position
from paddle_lite.checkpoint.save import save_checkpoint
from paddle_lite.checkpoint.superseded import finish_superseding, superseding
from paddle_lite.data.batch import Batch
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.reader import Reader
from paddle_lite.data.shuffling.cache import with_room_from_caches
from paddle_lite.errors import CheckpointError, TrainingError
from paddle_lite.log import Log
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.optim import Progress
from paddle_lite.tables.devices import on_host
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.counted_steps import write_step_file
from paddle_lite.training.diagnostics import Diagnostics
from paddle_lite.training.early_stopping import EarlyStopping
from paddle_lite.training.fingerprint import MODULUS, Fingerprint
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.forward_only import forward_only
from paddle_lite.training.metrics import Metrics
from paddle_lite.training.parameter_stats import parameter_stats
from paddle_lite.training.reports import Reporter
from paddle_lite.training.results import Result, Scores
from paddle_lite.training.run_folder import RunFolder
from paddle_lite.training.start.data_position import NOTHING_LEFT, skip_trained
from paddle_lite.training.stopping import Stopped
from paddle_lite.training.team import Share, Team

DATA_DIFFERS = "The training data differs from the saved run's, so this run is not an exact continuation"


@dataclass
class Trainer:
    setup: Setup
    flags: TrainFlags
    save_dir: Path
    folder: RunFolder | None  # trainer 0's
    init_model_path: str | None  # which --save_only_one spares
    team: Team
    network: Network
    test_network: Network
    store: ParameterStore
    train_data: Reader
    test_data: Reader | None
    reporters: Sequence[Reporter]
    config_copies: Mapping[str, bytes]
    log: Log
    position: Position
    checkpoint: Path | None  # this run's newest
    earlier: Evaluation  # the pass up to its last Batch= line
    current: Evaluation  # and since then
    early_stopping: EarlyStopping | None
    _last_batch: Batch | None = None
    _unsaved: bool = False
    _train_scores: Scores | None = None
    _test_scores: Scores | None = None
    _test_fingerprint: int | None = None  # kept only for early stopping
    _best_scores: tuple[Scores | None, Scores | None] = (None, None)

    def __post_init__(self) -> None:
        best = self._best_checkpoint()
        if not (self.early_stopping and best and self.team.broadcast(best.is_dir())):
            self.position.best_metric = ""  # or the mark would hide later passes, which nothing has judged
        elif self.test_data and not any(self.team.gather(self.test_data.one_pass_only)):
            fingerprint = Fingerprint()
            with self.team.read_ahead(fingerprint.adding(self.team.test_batches(self.test_data))) as batches:
                deque(batches, maxlen=0)
            self._note_test_data(fingerprint)
        self._kept_best = self._best_checkpoint()
        self._diagnostics = Diagnostics(self.setup.job, self.flags, self.network, self.store, self.log)
        # The length of a resumed run's last pass, for the next one to be compared with.
        self._saved_pass_samples = self.position.samples if self.position.end_of_pass else 0

    def is_finished(self, end_pass: int) -> bool:
        stopping = self.early_stopping
        has_run_out = bool(stopping and stopping.has_run_out(self.position, self._test_fingerprint))
        return has_run_out or self.position.next_pass >= end_pass

    def train(self, end_pass: int) -> Result:
        folder = self.folder
        self._metrics = Metrics((lambda: folder.path) if folder else None)
        with self.team.stop.listening():
            if not self.is_finished(end_pass):
                self._judge_resumed_pass()
            while not self.is_finished(end_pass):
                pass_id = self.position.next_pass
                self._train_pass(pass_id, is_last=pass_id == end_pass - 1)
                self._test()
                if (
                    self._is_best_pass()
                    or pass_id % self.flags.saving_period == 0
                    or self.is_finished(end_pass)
                ):
                    self._save()
                self._stop_if_requested()
        if self.checkpoint:  # a run that was stopped in its last test has yet to move in
            if folder:
                folder.settle(moves_in=True)
            self.checkpoint = self.save_dir / self.checkpoint.name
        if best := self._best_checkpoint():
            self.log.info(
                f"The best pass is {best}: {self.position.best_metric}={self.position.best_score:g}"
            )
            return Result(best, *self._best_scores)
        return Result(self.checkpoint, self._train_scores, self._test_scores)

    def _judge_resumed_pass(self) -> None:
        """On new test data, it is the one that later passes must beat."""
        stopping, position, data = self.early_stopping, self.position, self._test_fingerprint
        is_in_place = self.checkpoint == self.save_dir / Place(position.pass_id).name
        if stopping and data is not None and is_in_place and not stopping.has_best(position, data):
            self._test()
            assert self._test_scores
            if stopping.judge(position, self._test_scores, data):
                self._best_scores = None, self._test_scores

    def _note_test_data(self, fingerprint: Fingerprint) -> None:
        previous = self._test_fingerprint
        self._test_fingerprint = current = sum(self.team.gather(fingerprint.value)) % MODULUS
        if self.position.best_metric and current not in (self.position.best_data, previous):
            self.log.warning(
                f"The test data is not known to be what pass {self.position.best_pass} was scored on, so "
                "early stopping starts again"
            )

    def _is_best_pass(self) -> bool:
        stopping, data = self.early_stopping, self._test_fingerprint
        if not (stopping and self._test_scores and data is not None):
            return False
        if is_best := stopping.judge(self.position, self._test_scores, data):
            self._best_scores = self._train_scores, self._test_scores
        elif not stopping.has_best(self.position, data):
            self._save(moves_in=False)
            raise stopping.no_score(self.checkpoint)
        return is_best

    def _best_checkpoint(self) -> Path | None:
        return self.save_dir / Place(self.position.best_pass).name if self.position.best_metric else None

    def _train_pass(self, pass_id: int, is_last: bool) -> None:
        team, position, began = self.team, self.position, time.perf_counter()
        done, total = (0, position.samples or None) if position.end_of_pass else (position.samples, None)
        first_step = position.step
        with team.read_ahead(team.shares(self.train_data, pass_id, self.network)) as shares:
            data_differs = not position.end_of_pass and not self._rejoin_pass(team.until_stopped(shares))
            with self.log.progress(f"Pass {pass_id}", done, total):
                for share in team.steps(shares):
                    if position.end_of_pass:
                        position.begin_pass(digest(share.read))
                    self._before_step()
                    self._step(share)
                    self._after_step(share.read)
            self._stop_if_requested()  # here, because ending a blocked reader can take long
        if data_differs and is_last and position.step == first_step:
            raise CheckpointError(NOTHING_LEFT.format(self.checkpoint, self.checkpoint))
        self._finish_pass(samples_trained=position.samples - done, seconds=time.perf_counter() - began)

    def _rejoin_pass(self, shares: Iterator[Share]) -> bool:
        """False if the batches that it passed over are not those that were trained on."""
        if any(self.team.total([self.train_data.one_pass_only])):
            self.log.warning("Standard input cannot be read again, so only the model is resumed")
        elif not skip_trained(shares, self.position, self.team) and not self.team.stop_signal:
            self.log.warning(DATA_DIFFERS)
            return False
        return True

    def _before_step(self) -> None:
        self._report(before_step=True)
        job, step = self.setup.job, self.position.step
        if job.steps and job.steps.save_before and job.steps.save_before.includes(step):
            if self._unsaved:
                self._save()
            if self.folder:
                write_step_file(job, self.store, self.folder.path, step, self.flags.save_only_one)

    def _report(self, *, before_step: bool) -> None:
        for reporter in self.reporters:
            report = reporter.report
            if report.before_step == before_step and reporter.is_due(self.position):
                if report.data:
                    scores = reporter.score(self.store, self.position)
                else:
                    scores = Scores.of(self.current)
                    self._pass_so_far()
                self.log.info(reporter.line(self.position, scores))
                self._metrics.record(report.name, self.position, scores, current_cost=scores.cost)

    def _step(self, share: Share) -> None:
        store, position, lookups = self.store, self.position, share.lookups
        self._diagnostics.score_average(position.batches + 1, share.batch)
        d_pooled, d_weights = self._gradients(share) if share.batch.size else ([], {})
        position.count_batch(share.read.size)
        if self.team.leads and _is_due(position.batches, self.flags.show_parameter_stats_period):
            for line in parameter_stats(self.setup.job.parameters, store, lookups, d_pooled, d_weights):
                self.log.info(line)
        if share.batch.size:
            self._diagnostics.report_clipping(lookups, d_pooled, d_weights)
        store.update(lookups, d_pooled, d_weights, Progress(position.total_samples, position.finished_passes))
        self._last_batch, self._unsaved = share.read, True

    def _gradients(self, share: Share) -> tuple[list[Floats | None], dict[str, Floats]]:
        position, pooled = self.position, self.store.lookup(share.lookups, True)
        run = self.network.forward(
            share.batch,
            self.store.weights(True),
            pooled,
            training=True,
            step=position.step + 1,
            first_sample=share.first_sample,
        )
        if not math.isfinite(run.cost):
            kept = (
                f"the last good checkpoint is {self.checkpoint}" if self.checkpoint else "nothing was saved"
            )
            raise TrainingError(
                f"the cost became {run.cost} in batch {position.batches + 1} of pass {position.pass_id}; "
                f"{kept}. Lower the learning rate, set gradient_clipping_threshold, or scale the inputs"
            )
        self.current.add(run)
        return run.backward()

    def _after_step(self, batch: Batch) -> None:
        number, flags = self.position.batches, self.flags
        self.log.count_batch(number, batch.size)
        self._report(before_step=False)
        if _is_due(number, flags.log_period):
            recent = Scores.of(self.current)
            scores = Scores.of(self._pass_so_far())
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

    def _pass_so_far(self) -> Evaluation:
        self.earlier.merge(self.current)
        self.current = Evaluation(self.setup.job)
        return self.earlier

    def _finish_pass(self, samples_trained: int, seconds: float) -> None:
        self.store.finish_pass()
        self.network.carried.clear()
        self.position.finish_pass()
        position = self.team.joint_position(self.position)
        (samples_trained,) = self.team.total([samples_trained])
        self._unsaved = True
        if self._saved_pass_samples not in (0, position.samples) and not self.train_data.one_pass_only:
            self.log.warning(
                f"This pass has {position.samples} samples; the saved one had {self._saved_pass_samples}"
            )
        self._saved_pass_samples = 0
        self._train_scores = scores = self.team.scores(self._pass_so_far())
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
        evaluation = Evaluation(self.setup.job.with_net(self.setup.job.test_net))
        self.team.wait()  # so that all test one model
        fingerprint, read = Fingerprint(), self.team.test_batches(self.test_data)
        read = fingerprint.adding(read) if self.early_stopping else read
        with self.team.read_ahead(self.test_network.staged(read)) as batches:
            for run in forward_only(self.test_network, self.store, self.team.until_stopped(batches)):
                evaluation.add(run)
            self.team.agree_on_stop()
            self._stop_if_requested()
        if self.early_stopping:
            self._note_test_data(fingerprint)
        self._test_scores = scores = self.team.scores(evaluation)
        # v1's scripts take the line after this one to name the checkpoint.
        self.log.info(f" Test samples={scores.samples} cost={scores.cost:g} Eval: {scores.evaluator_text()}")
        self._metrics.record("test", self.team.joint_position(self.position), scores)

    def _save(self, moves_in: bool = True) -> None:
        """Without `moves_in` it is only for --resume, and displaces no other run's model."""
        team = self.team
        if self._last_batch is not None:
            self.position.last_digest = digest(self._last_batch)
        position = team.joint_position(self.position)
        running = [] if position.end_of_pass else [team.merged(self.earlier), team.merged(self.current)]
        name = ""
        if folder := self.folder:
            place = folder.place_for(position)
            path = folder.destination(moves_in) / place.name
            self.log.info(f"Saving parameters to {path}")
            states = [evaluation.state() for evaluation in running]
            if carried := self.network.carried:
                states.append({layer: on_host(state) for layer, state in carried.items()})
            previous, self._kept_best = {self.checkpoint, self._kept_best}, self._best_checkpoint()
            older = filter(None, previous - {self._kept_best}) if self.flags.save_only_one else ()
            with superseding(folder.path / place.name, older, self.init_model_path):
                arguments = self.store, self.setup, position, states, self.config_copies
                with_room_from_caches(partial(save_checkpoint, folder.path / place.name, *arguments))
            folder.settle(moves_in)
            finish_superseding(folder.path, place, self.init_model_path)
            name = str(path.relative_to(self.save_dir))
        self.checkpoint, self._unsaved = self.save_dir / team.broadcast(name), False

    def _stop_if_requested(self) -> None:
        if self.team.stop_signal:
            if self._unsaved:
                self._save(moves_in=False)
            raise Stopped(self.team.stop_signal, self.checkpoint)


def _is_due(number: int, period: int) -> bool:
    return period > 0 and number % period == 0
