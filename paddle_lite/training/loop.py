"""The training loop. It decides when to take a step, log, test, save and stop; others do those things."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from paddle_lite.checkpoint.layout import Place
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import Batch
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.reader import Reader
from paddle_lite.errors import CheckpointError, TrainingError
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.records import mutable_record
from paddle_lite.training.metrics import Metrics
from paddle_lite.training.results import Result, Scores
from paddle_lite.training.runs import Runs, RunShare
from paddle_lite.training.saver import Saver
from paddle_lite.training.start.data_position import NOTHING_LEFT, rejoin_pass
from paddle_lite.training.step import NonFiniteCost, Share, TrainingStep
from paddle_lite.training.stopping import Stopped
from paddle_lite.training.team import Runtime
from paddle_lite.training.validation import Scored, Validation

_NO_SCORES = Result(None, None, None)


class Hook:
    """Work that only some jobs do. The loop calls these methods, which do nothing until overridden."""

    def steps_until_due(self, position: Position) -> int | None:
        """How many steps may be replayed from here before it must be called again, if there is a limit."""
        return None

    def before_step(self, trainer: "Trainer", share: Share) -> None: ...

    def after_step(self, trainer: "Trainer") -> None: ...

    def after_training(self, trainer: "Trainer") -> None: ...


@mutable_record
class Trainer:
    """Trains from `position` on. In a cluster, every trainer runs one, and all take the same turns."""

    runtime: Runtime
    step: TrainingStep
    data: Reader
    position: Position
    end_pass: int  # the pass to stop before
    validation: Validation
    saver: Saver
    hooks: Sequence[Hook]
    runs: Runs | None  # None if every step must run directly
    earlier: Evaluation  # the pass up to its last Batch= line
    current: Evaluation  # and since then
    is_saved: bool = True
    _last_batch: Callable[[], Batch] | None = None
    _latest: Result = _NO_SCORES
    _best: Result = _NO_SCORES

    def __post_init__(self) -> None:
        self._flags, _, self.log, self._team = self.runtime
        self._reading = ExitStack()  # It ends the threads that read a pass.
        # The length of a resumed run's last pass, for the next one to be compared with.
        self._saved_pass_samples = self.position.samples if self.position.end_of_pass else 0

    def is_finished(self) -> bool:
        return self.validation.has_run_out() or self.position.next_pass >= self.end_pass

    def train(self) -> Result:
        """Runs the remaining passes. A signal saves the current state, and raises `Stopped`."""
        position, validation, folder = self.position, self.validation, self.saver.folder
        self.metrics = Metrics((lambda: folder.path) if folder else None, self.log.callback)
        # Unless other code may look in between, the end of one pass overlaps the start of the next.
        overlaps, shares = not (self.hooks or self.data.runs_user_code), None
        with self._team.stop.listening(), self._reading, ExitStack() as ending:
            ending.callback(self.saver.wait)
            is_in_place = self.saver.newest == Path(self.step.job.save_dir) / Place(position.pass_id).name
            if is_in_place and validation.awaits_verdict() and position.next_pass < self.end_pass:
                self._score_pass()
            while not self.is_finished():
                pass_id = position.next_pass
                self._train_pass(pass_id, shares)
                is_best = self._score_pass()
                if (rule := validation.early_stopping) and validation.lacks_best():
                    self.save(moves_in=False)
                    raise rule.no_score(self.saver.newest)
                shares = self._start_reading() if overlaps and self.runs and not self.is_finished() else None
                if is_best or pass_id % self._flags.saving_period == 0 or self.is_finished():
                    self.save(may_lag=overlaps)
                self._stop_if_requested()
        self.saver.finish()
        kept = self.saver.kept(best := validation.best_checkpoint())
        if best:
            self.log.info(f"The best pass is {kept}: {position.best_metric}={position.best_score:g}")
        result = replace(self._best if best else self._latest, checkpoint=kept)
        for hook in self.hooks:
            hook.after_training(self)
        return result

    def _train_pass(self, pass_id: int, shares: Iterator[Share] | None) -> None:
        team, position, began = self._team, self.position, time.perf_counter()
        done, total = (0, position.samples or None) if position.end_of_pass else (position.samples, None)
        first_step = position.step
        with self._reading:
            shares = shares or self._start_reading()
            is_same_data = position.end_of_pass or rejoin_pass(shares, self.data, position, self.runtime)
            with self.log.progress(f"Pass {pass_id}", done, total):
                for share in team.steps(shares):
                    if position.end_of_pass:
                        position.begin_pass(digest(share.batch_at(0)))
                    if self.runs and isinstance(share, RunShare):
                        self._replay(self.runs, share)
                    else:
                        self._step(share)
            self._collect()
            self._stop_if_requested()  # This comes first, because ending a blocked reader can take long.
        if not is_same_data and pass_id == self.end_pass - 1 and position.step == first_step:
            raise CheckpointError(NOTHING_LEFT.format(self.saver.newest, self.saver.newest))
        self._finish_pass(samples_trained=position.samples - done, seconds=time.perf_counter() - began)

    def _start_reading(self) -> Iterator[Share]:
        ahead = 0 if self.data.is_brief else 4 if self.runs else 8
        shares = self._shares(self.position.next_pass)
        return self._reading.enter_context(self._team.read_ahead(shares, ahead))

    def _shares(self, pass_id: int) -> Iterator[Share]:
        if self.runs and not self.step.previews(self.position):
            trained = 0 if self.position.end_of_pass else self.position.batches
            return self.runs.shares(self.data, pass_id, singly=trained)
        return self._team.shares(self.data, pass_id, self.step)

    def _step(self, share: Share) -> None:
        """Takes one step, and does whatever is due around it."""
        self._collect()
        for hook in self.hooks:
            hook.before_step(self, share)
        try:
            self.step.train(share, self.position, self.current)
        except NonFiniteCost as cost:
            raise self._divergence(cost) from None
        self._after_steps(1, share.read.size, partial(share.batch_at, 0))

    def _replay(self, runs: Runs, run: RunShare) -> None:
        """Takes the run's steps, and pauses wherever something is due."""
        flags, position, first = self._flags, self.position, 0
        periods = [(flags.log_period, 0), (flags.test_period, 0), (flags.saving_period_by_batches, 1)]
        while first < run.count:
            for hook in self.hooks:
                hook.before_step(self, run)
            until_due = [period - (position.batches - shift) % period for period, shift in periods if period]
            until_due += filter(None, (hook.steps_until_due(position) for hook in self.hooks))
            try:
                done = runs.train(run, first, min([run.count - first, *until_due]), position, self.current)
            except NonFiniteCost as cost:
                raise self._divergence(cost) from None
            first += done
            self._after_steps(done, self.data.batch_size, partial(run.batch_at, first - 1))

    def _collect(self) -> None:
        """Comes before anything that needs the scores so far, or needs to know that all costs were finite."""
        try:
            if self.runs:
                self.runs.collect(self.position, self.current)
        except NonFiniteCost as cost:
            raise self._divergence(cost) from None

    def _divergence(self, cost: NonFiniteCost) -> TrainingError:
        newest, position = self.saver.newest, self.position
        kept = f"the last good checkpoint is {newest}" if newest else "nothing was saved"
        return TrainingError(
            f"the cost became {cost} in batch {position.batches + 1} of pass {position.pass_id}; "
            f"{kept}. Lower the learning rate, set gradient_clipping_threshold, or scale the inputs"
        )

    def _after_steps(self, count: int, batch_size: int, last_batch: Callable[[], Batch]) -> None:
        self._last_batch, self.is_saved = last_batch, False
        number, flags = self.position.batches, self._flags
        self.saver.check()
        self.log.count_batches(number, count, count * batch_size)
        for hook in self.hooks:
            hook.after_step(self)
        if flags.log_period and number % flags.log_period == 0:
            self._log_batches()
        if (
            flags.saving_period_by_batches
            and number > 1
            and (number - 1) % flags.saving_period_by_batches == 0
        ):
            self._test()
            self.save()
        elif flags.test_period and number % flags.test_period == 0:
            self._test()

    def take_recent_scores(self) -> Scores:
        """The scores of the batches since the last call, which then join the rest of the pass."""
        self._collect()
        recent = Scores.of(self.current)
        self._close_period()
        return recent

    def _close_period(self) -> None:
        self.saver.wait()  # Whoever sees a line or a record finds every checkpoint that came before it.
        self.earlier.merge(self.current)
        self.current = Evaluation(self.step.job)

    def _log_batches(self) -> None:
        recent, scores = self.take_recent_scores(), Scores.of(self.earlier)
        self.log.info(
            f" Batch={self.position.batches} samples={scores.samples} AvgCost={scores.cost:g} "
            f"CurrentCost={recent.cost:g} Eval: {scores.evaluator_text()} "
            f"CurrentEval: {recent.evaluator_text()}"
        )
        self.metrics.record("batch", self.position, scores, current_cost=recent.cost)

    def _finish_pass(self, samples_trained: int, seconds: float) -> None:
        self.step.finish_pass()
        self.position.finish_pass()
        position = self._team.joint_position(self.position)
        (samples_trained,) = self._team.total([samples_trained])
        self.is_saved = False
        if self._saved_pass_samples not in (0, position.samples) and not self.data.one_pass_only:
            self.log.warning(
                f"This pass has {position.samples} samples; the saved one had {self._saved_pass_samples}"
            )
        self._saved_pass_samples = 0
        self._close_period()
        scores = self._team.scores(self.earlier)
        self._latest = replace(self._latest, train=scores)
        self.earlier = Evaluation(self.step.job)
        self.log.info(f" Pass={position.pass_id} Batch={position.batches} {scores.summary('AvgCost')}")
        speed = samples_trained / seconds
        self.metrics.record("pass", position, scores, seconds=seconds, samples_per_second=speed)

    def _score(self, event: str, scored: Scored) -> Scores:
        self.saver.wait()
        scores = self.validation.score(scored, self._stop_if_requested)
        # v1's scripts take the line after a test's to name the checkpoint.
        self.log.info(f" {event.title()} {scores.summary('cost')}")
        self.metrics.record(event, self._team.joint_position(self.position), scores)
        return scores

    def _test(self) -> None:
        if self.validation.test:
            self._collect()
            self._latest = replace(self._latest, test=self._score("test", self.validation.test))

    def _score_pass(self) -> bool:
        """Scores the pass that has ended, and says whether it is the best yet."""
        if held_out := self.validation.held_out:
            self._latest = replace(self._latest, validation=self._score("validation", held_out))
        else:
            self._test()
        if is_best := self.validation.judge():
            if held_out:  # Testing no other pass makes the last test that of the model which is served.
                self._test()
            self._best = self._latest
        return is_best

    def save(self, moves_in: bool = True, may_lag: bool = False) -> None:
        """Saves the current state. `Saver.save` explains the arguments."""
        self._collect()
        if self._last_batch is not None:
            self.position.last_digest = digest(self._last_batch())
        best = self.validation.best_checkpoint()
        self.saver.save(self.position, (self.earlier, self.current), best, moves_in, may_lag)
        self.is_saved = True

    def _stop_if_requested(self) -> None:
        if self._team.stop_signal:
            if not self.is_saved:
                self.save(moves_in=False)
            raise Stopped(self._team.stop_signal, self.saver.kept())
