"""The log lines that a job asks for itself. Trainer 0 writes them, and scores their data alone."""

from dataclasses import replace

from paddle_lite.checkpoint.position import Position
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.sources import open_source
from paddle_lite.job import Report
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.training.loop import Hook, Trainer
from paddle_lite.training.results import Scores, shown
from paddle_lite.training.step import Share, TrainingStep


class Reporter(Hook):
    """Writes one report's line and its record in the metrics, whenever they are due."""

    def __init__(self, report: Report, step: TrainingStep) -> None:
        self._report, job = report, replace(step.job.with_net(report.net), num_passes=1)
        if report.data:
            self._reader = open_source(report.data, job, training=False, seed=step.seed)
            self._step = step.for_job(job, self._reader.slots)

    def steps_until_due(self, position: Position) -> int:
        when = self._report.when
        number = position.batches if when.in_each_pass else position.step
        return 1 + when.steps_from(number + self._report.before_step)

    def before_step(self, trainer: Trainer, share: Share) -> None:
        if self._report.before_step:
            self._write_if_due(trainer, taken=0)

    def after_step(self, trainer: Trainer) -> None:
        if not self._report.before_step:
            self._write_if_due(trainer, taken=1)

    def _write_if_due(self, trainer: Trainer, taken: int) -> None:
        """`taken` is 1 if the position already counts the step. Reports number the steps from 0."""
        report, position, when = self._report, trainer.position, self._report.when
        if not when.includes(number := (position.batches if when.in_each_pass else position.step) - taken):
            return
        if report.data:
            scores = self._score((position.step - taken - when.first) // when.period)
        else:
            scores = trainer.take_recent_scores()
        counts = {"step": number, "steps": position.step, "pass_id": position.pass_id}
        values = list(map(shown, scores.evaluators.values()))
        trainer.log.info(report.line.format(**counts, cost=scores.cost, values=values))
        trainer.metrics.record(report.name, position, scores, current_cost=scores.cost)

    def _score(self, pass_id: int) -> Scores:
        evaluation = Evaluation(self._step.job)
        with prefetched(self._step.staged(self._reader.batches(pass_id))) as batches:
            for run in self._step.score(batches):
                evaluation.add(run)
        return Scores.of(evaluation)
