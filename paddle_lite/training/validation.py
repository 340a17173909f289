"""Scores the test data during training, and keeps track of the best pass for --early_stopping."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paddle_lite.arrays import Array, Indices, mix_bits
from paddle_lite.checkpoint.layout import Place
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.reader import Reader
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.training.early_stopping import EarlyStopping
from paddle_lite.training.results import Scores
from paddle_lite.training.step import TrainingStep
from paddle_lite.training.team import Runtime

MODULUS = 2**53  # every reader of JSON keeps such numbers exactly


@dataclass
class Validation:
    """A run's test data, if it has any. Every trainer must make it, and call `test`, at the same points."""

    runtime: Runtime
    step: TrainingStep
    data: Reader | None
    early_stopping: EarlyStopping | None
    position: Position  # the trainer's own, which records the best pass
    save_dir: Path
    scores: Scores | None = None  # of the latest test
    best_scores: tuple[Scores | None, Scores | None] = (None, None)  # in training, and in the test
    _fingerprint: int | None = None  # of the test data; only early stopping takes it

    def __post_init__(self) -> None:
        team, best = self.runtime.team, self.best_checkpoint()
        if not (self.early_stopping and best and team.broadcast(best.is_dir())):
            self.position.best_metric = ""  # A stale mark would hide later passes, which nothing has judged.
        elif self.data and not any(team.gather(self.data.one_pass_only)):
            fingerprint = Fingerprint()
            with team.read_ahead(fingerprint.adding(team.test_batches(self.data))) as batches:
                deque(batches, maxlen=0)
            self._note(fingerprint)

    def test(self, stop_if_requested: Callable[[], None]) -> Scores:
        """Scores all the test data. A request to stop cuts it short."""
        assert self.data
        team, evaluation, fingerprint = self.runtime.team, Evaluation(self.step.job), Fingerprint()
        team.wait()  # so that all test one model
        read = team.test_batches(self.data)
        read = fingerprint.adding(read) if self.early_stopping else read
        with team.read_ahead(self.step.staged(read)) as batches:
            for run in self.step.score(team.until_stopped(batches)):
                evaluation.add(run)
            team.agree_on_stop()
            stop_if_requested()
        if self.early_stopping:
            self._note(fingerprint)
        self.scores = team.scores(evaluation)
        return self.scores

    def judge(self, train_scores: Scores | None) -> bool:
        """Marks the pass that has just been tested if it is the best yet, and says whether it is."""
        if not (self.early_stopping and self.scores and self._fingerprint is not None):
            return False
        if is_best := self.early_stopping.judge(self.position, self.scores, self._fingerprint):
            self.best_scores = train_scores, self.scores
        return is_best

    def lacks_best(self) -> bool:
        """Whether early stopping has seen the test data, and no pass has a score on it."""
        rule, data = self.early_stopping, self._fingerprint
        return bool(rule and data is not None and not rule.has_best(self.position, data))

    def has_run_out(self) -> bool:
        """Whether early stopping has waited long enough for a better pass."""
        return bool(self.early_stopping and self.early_stopping.has_run_out(self.position, self._fingerprint))

    def best_checkpoint(self) -> Path | None:
        return self.save_dir / Place(self.position.best_pass).name if self.position.best_metric else None

    def _note(self, fingerprint: "Fingerprint") -> None:
        previous = self._fingerprint
        self._fingerprint = current = sum(self.runtime.team.gather(fingerprint.value)) % MODULUS
        if self.position.best_metric and current not in (self.position.best_data, previous):
            self.runtime.log.warning(
                f"The test data is not known to be what pass {self.position.best_pass} was scored on, so "
                "early stopping starts again"
            )


class Fingerprint:
    """Tells sets of samples apart, however they are batched or dealt to trainers, by a sum of hashes."""

    def __init__(self) -> None:
        self.value = 0

    def adding(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            hashes = np.ones(batch.size, np.uint64)
            for _, slot in sorted(batch.slots.items()):
                hashes = mix_bits(hashes + _sample_hashes(slot))
            self.value = (self.value + int(hashes.sum())) % MODULUS
            yield batch


def _sample_hashes(slot: Slot) -> Array:
    if slot.ids is None:
        assert slot.values is not None
        columns = mix_bits(np.arange(1, slot.values.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
        hashes = slot.values.view(np.uint32) @ columns
    else:
        hashes = slot.ids.astype(np.uint64)
    if slot.offsets is not None:
        values = np.ones(1, np.float32) if slot.values is None else slot.values
        hashes = _sums(mix_bits(hashes) + values.view(np.uint32), slot.offsets)
    return hashes if slot.starts is None else _sums(hashes, slot.starts)


def _sums(hashes: Array, offsets: Indices) -> Array:
    totals = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(mix_bits(hashes), out=totals[1:])
    return np.diff(totals[offsets])
