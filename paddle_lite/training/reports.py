"""The log lines that a job asks for itself. Trainer 0 writes them, and scores their data alone."""

from dataclasses import replace

from paddle_lite.checkpoint.position import Position
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.sources import open_source
from paddle_lite.job import Job, Report
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.forward_only import forward_only
from paddle_lite.training.results import Scores, shown


class Reporter:
    def __init__(self, report: Report, job: Job, seed: int, threads: int, device: str) -> None:
        self.report, self._job = report, replace(job.with_net(report.net), num_passes=1)
        if report.data:
            self._reader = open_source(report.data, self._job, training=False, seed=seed)
            self._network = Network(self._job, self._reader.slots, threads=threads, seed=seed, device=device)

    def _step(self, position: Position, counting_in_pass: bool) -> int:
        """The number of the step that it comes before or after, from 0."""
        return (position.batches if counting_in_pass else position.step) - (not self.report.before_step)

    def is_due(self, position: Position) -> bool:
        return self.report.when.includes(self._step(position, self.report.when.in_each_pass))

    def score(self, store: ParameterStore, position: Position) -> Scores:
        """Of its own data."""
        when, evaluation = self.report.when, Evaluation(self._job)
        number = (self._step(position, False) - when.first) // when.period
        with prefetched(self._network.staged(self._reader.batches(number))) as batches:
            for run in forward_only(self._network, store, batches):
                evaluation.add(run)
        return Scores.of(evaluation)

    def line(self, position: Position, scores: Scores) -> str:
        return self.report.line.format(
            step=self._step(position, self.report.when.in_each_pass),
            steps=position.step,
            pass_id=position.pass_id,
            cost=scores.cost,
            values=list(map(shown, scores.evaluators.values())),
        )
