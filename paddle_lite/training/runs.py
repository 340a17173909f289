"""Trains on runs of batches with a replayed step, in the jobs that allow one."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import WEIGHT_SLOT, Batch
from paddle_lite.data.reader import Reader
from paddle_lite.data.samples import between, numbers_before
from paddle_lite.data.shuffling.pipeline import batch_between
from paddle_lite.nn.evaluators import Evaluation, ranks_all_items
from paddle_lite.optim import Progress
from paddle_lite.records import mutable_record
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tape import NotRecordable
from paddle_lite.training.recorded_step import RecordedStep
from paddle_lite.training.replay import Replay
from paddle_lite.training.step import NonFiniteCost, Share, TrainingStep

# A run is long enough to hide Python's work on it, and short enough for a prompt answer to Ctrl-C.
_RUN_SAMPLES, _NARROW_RUN_SAMPLES, _MOST_RUN_BATCHES = 8192, 32768, 128
_FIRST_RUN_SAMPLES = 2048  # Training waits for the first run of a pass, so runs start short and double.
_SAMPLES_A_PARAMETER = (
    24  # With many parameters, Python's work on each further run costs more than that wait.
)
_MOST_RUN_WORK = 1 << 30  # element-wise operations, which take some tenths of a second
_MOST_RUN_VALUES = 1 << 23  # Wide samples and wide outputs make shorter runs, to spare memory.


@mutable_record(slots=True)
class RunShare(Share):
    """Consecutive batches of one size. `read` holds them all, and `prepared` is their PreparedRun."""

    count: int = 1

    def batch_at(self, index: int) -> Batch:
        size = self.read.size // self.count
        return batch_between(self.read, index * size, (index + 1) * size)


class Runs:
    """Records the step on the first whole batch. If that fails, it gives single batches for direct steps."""

    _speed = 1  # The device's, by which its runs can be longer than the CPU's.

    def __init__(self, step: TrainingStep, store: LocalStore, threads: int) -> None:
        self._step, self._store, self._threads = step, store, threads
        self._replay: RecordedStep[Any] | None = None
        self._may_record = True

    def shares(self, reader: Reader, pass_id: int, singly: int = 0) -> Iterator[Share]:
        """One pass, whose first `singly` batches join no run. It may run ahead, in a thread."""
        size, prepare = reader.batch_size, self._step.prepare
        most_samples = self._speed * (_NARROW_RUN_SAMPLES if reader.is_narrow else _RUN_SAMPLES)
        most_work = self._speed * _MOST_RUN_WORK
        count = max(1, min(most_samples // size, _MOST_RUN_BATCHES)) if self._may_record else 1
        longest = max(1, (_FIRST_RUN_SAMPLES + _SAMPLES_A_PARAMETER * len(self._store.names)) // size)
        for number, (samples, batch_size) in enumerate(reader.runs(pass_id, count)):
            whole = samples.size // size if batch_size == size else 0
            if whole and not number:  # No step is under way yet.
                self._record(batch_between(samples, 0, size))
            start = 0
            while start < samples.size:
                stop, left = min(start + batch_size, samples.size), min(whole - start // size, longest)
                if self._replay and singly <= 0 < left:
                    values = numbers_before(samples, samples.size) // whole + self._replay.fed_values
                    affordable = min(_MOST_RUN_VALUES // values, most_work // self._replay.likely_work)
                    taken = max(1, min(left, affordable))
                    taken = self._replay.batches_that_fit(
                        run := between(samples, start, start + taken * size)
                    )
                    if taken:
                        run, start, longest = (
                            between(run, 0, taken * size),
                            start + taken * size,
                            longest + taken,
                        )
                        yield RunShare(run, run, (), self._replay.prepare(run), count=taken)
                        continue
                singly -= 1
                yield prepare(batch := batch_between(samples, start, stop), batch)
                start = stop

    def _record(self, example: Batch) -> None:
        if self._replay or not self._may_record:
            return
        evaluated = [name for x in self._step.job.evaluators if not ranks_all_items(x) for name in x.inputs]
        try:
            if WEIGHT_SLOT in example.slots:
                raise NotRecordable("batches whose size a provider calculates")
            self._replay = self._recorded(example, evaluated)
        except NotRecordable:
            self._may_record = False

    def _recorded(self, example: Batch, evaluated: Sequence[str]) -> RecordedStep[Any]:
        return Replay(self._step.network, self._store, example, evaluated, self._threads)

    def train(self, run: RunShare, first: int, count: int, position: Position, evaluation: Evaluation) -> int:
        """Takes from 1 to `count` steps, beginning with the run's batch `first`. Returns how many."""
        if not (done := self._replay_steps(run, first, count, position, evaluation)):
            self._step.train(self._step.prepare(batch := run.batch_at(first), batch), position, evaluation)
        return done or 1

    def _replay_steps(
        self, run: RunShare, first: int, count: int, position: Position, evaluation: Evaluation
    ) -> int:
        assert isinstance(self._replay, Replay)
        before = Progress(position.total_samples, position.finished_passes)
        done, outputs = self._replay.take_steps(run.prepared, first, count, position.step + 1, before)
        position.count_batch(done * self._replay.batch_size, done)
        if not math.isfinite(outputs.cost):
            raise NonFiniteCost(outputs.cost)
        if done:
            evaluation.add(outputs)
        return done

    def collect(self, position: Position, evaluation: Evaluation) -> None:
        """Waits for the steps that a GPU has yet to take, and evaluates them. The CPU leaves none."""
