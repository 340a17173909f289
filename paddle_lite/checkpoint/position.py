"""How far a run has come."""

from typing import ClassVar

from paddle_lite.records import mutable_record


@mutable_record(slots=True)
class Position:
    """A run's counters. They enter a pass only with its first batch, so every position can be saved."""

    # Trainers that read their own data each count their own of these. A checkpoint holds the sums.
    DATA_COUNTS: ClassVar = ("samples", "total_samples", "first_digest", "last_digest")

    pass_id: int
    end_of_pass: bool = True
    batches: int = 0  # of this pass
    samples: int = 0
    first_digest: int = 0  # of this pass's first and latest batch, to notice when the data changes
    last_digest: int = 0
    step: int = 0  # since the run began
    total_samples: int = 0
    finished_passes: int = 0
    best_pass: int = 0  # so far, by the test score that early stopping watches
    best_metric: str = ""
    best_score: float = 0.0
    best_data: int = 0  # the fingerprint of the test data that gave that score

    @property
    def next_pass(self) -> int:
        """The pass that the next batch belongs to."""
        return self.pass_id + self.end_of_pass

    def begin_pass(self, first_digest: int) -> None:
        self.pass_id, self.end_of_pass = self.next_pass, False
        self.batches, self.samples, self.first_digest = 0, 0, first_digest

    def count_batch(self, samples: int, batches: int = 1) -> None:
        self.step += batches
        self.batches += batches
        self.samples += samples
        self.total_samples += samples

    def finish_pass(self) -> None:
        self.end_of_pass = True
        self.finished_passes += 1
