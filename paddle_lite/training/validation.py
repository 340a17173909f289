"""Scores the test data and the held-out samples during training, and keeps track of the best pass."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Array, Indices, mix_bits
from paddle_lite.checkpoint.layout import Place
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.reader import Reader
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.records import mutable_record
from paddle_lite.training.catalogues import Catalogues
from paddle_lite.training.early_stopping import EarlyStopping
from paddle_lite.training.results import Scores
from paddle_lite.training.step import TrainingStep
from paddle_lite.training.team import Runtime

MODULUS = 2**53  # every reader of JSON keeps such numbers exactly


class Scored(NamedTuple):
    """Samples that are not trained on, with the step that scores them."""

    step: TrainingStep
    data: Reader
    catalogues: Catalogues | None


@mutable_record
class Validation:
    """A run's test data and held-out samples. Every trainer must make it and call it at the same points.

    Early stopping goes by the held-out samples if there are any, and otherwise by the test data.
    """

    runtime: Runtime
    test: Scored | None
    held_out: Scored | None
    early_stopping: EarlyStopping | None
    position: Position  # the trainer's own, which records the best pass
    save_dir: Path
    _judged_scores: Scores | None = None  # the latest that early stopping goes by
    _fingerprint: int | None = None  # of the samples that gave them

    def __post_init__(self) -> None:
        team, best = self.runtime.team, self.best_checkpoint()
        self._judged = self.early_stopping and (self.held_out or self.test)
        if not (self._judged and best and team.broadcast(best.is_dir())):
            self.position.best_metric = ""  # A stale mark would hide later passes, which nothing has judged.
        elif not any(team.gather(self._judged.data.one_pass_only)):
            fingerprint = Fingerprint()
            with team.read_ahead(fingerprint.adding(team.test_batches(self._judged.data))) as batches:
                deque(batches, maxlen=0)
            self._note(fingerprint)

    def score(self, scored: Scored, stop_if_requested: Callable[[], None]) -> Scores:
        """Scores all of the test data, or of the held-out samples. A request to stop cuts it short."""
        (step, data, catalogues), team = scored, self.runtime.team
        team.wait()  # so that all test one model
        evaluation, fingerprint = (
            Evaluation(step.job, catalogues.now(step) if catalogues else None),
            Fingerprint(),
        )
        read = team.test_batches(data, step.batches_at_once(data.batch_size))
        read = fingerprint.adding(read) if scored is self._judged else read
        with team.read_ahead(step.staged(read), 0 if data.is_brief else 8) as batches:
            for run in step.score(team.until_stopped(batches)):
                evaluation.add(run)
            team.agree_on_stop()
            stop_if_requested()
        scores = team.scores(evaluation)
        if scored is self._judged:
            self._note(fingerprint)
            self._judged_scores = scores
        return scores

    def judge(self) -> bool:
        """Marks the pass that has just been scored if it is the best yet, and says whether it is."""
        rule, scores, data = self.early_stopping, self._judged_scores, self._fingerprint
        return bool(rule and scores and data is not None and rule.judge(self.position, scores, data))

    def lacks_best(self) -> bool:
        """Whether early stopping has seen its samples, and no pass has a score on them."""
        rule, data = self.early_stopping, self._fingerprint
        return bool(rule and data is not None and not rule.has_best(self.position, data))

    def awaits_verdict(self) -> bool:
        """Whether a resumed run must score its last pass before it goes on.

        On new samples, that pass is the one to beat. And a signal may have cut its validation short.
        """
        is_marked = self.position.best_metric and self.position.best_pass == self.position.pass_id
        return self.lacks_best() or bool(self.held_out and not is_marked)

    def has_run_out(self) -> bool:
        """Whether early stopping has waited long enough for a better pass."""
        return bool(self.early_stopping and self.early_stopping.has_run_out(self.position, self._fingerprint))

    def best_checkpoint(self) -> Path | None:
        return self.save_dir / Place(self.position.best_pass).name if self.position.best_metric else None

    def _note(self, fingerprint: "Fingerprint") -> None:
        previous = self._fingerprint
        self._fingerprint = current = sum(self.runtime.team.gather(fingerprint.value)) % MODULUS
        if self.position.best_metric and current not in (self.position.best_data, previous):
            role = "held-out" if self.held_out else "test"
            self.runtime.log.warning(
                f"The {role} data is not known to be what pass {self.position.best_pass} was scored on, so "
                "early stopping starts again"
            )


class Fingerprint:
    """Tells sets of samples apart, however they are batched or dealt to trainers, by a sum of hashes."""

    def __init__(self) -> None:
        self.value = 0

    def adding(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            hashes = np.ones(batch.size, np.uint64)
            for _, slot in sorted(batch.own_slots().items()):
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
