"""How the trainers' gradients are combined."""

import math

from paddle_lite.job import ClusterSettings
from paddle_lite.records import record


@record
class Mode:
    """Synchronous, asynchronous or stale synchronous updates, with or without local steps."""

    settings: ClusterSettings
    staleness: int | None  # the flag, which overrides the config's algorithm

    @property
    def synchronous(self) -> bool:
        return self.staleness is None and self.settings.algorithm == "sgd"

    @property
    def local_steps(self) -> bool:
        return self.settings.batches_per_send > 1

    @property
    def lead(self) -> float:
        """By how many pushes a trainer may be ahead of the slowest, and still read."""
        return 0 if self.synchronous else math.inf if self.staleness is None else self.staleness

    def discards(self, lag: int, trainers: int) -> bool:
        """`lag` counts the pushes after this trainer's last. If all take turns, it is `trainers`."""
        ratio = self.settings.lagged_discard_ratio if self.settings.lagged_discard_ratio > 1 else 1.5
        return self.lead == math.inf and lag >= max(math.floor(trainers * ratio), trainers + 1)

    def __str__(self) -> str:
        pace = "synchronous" if self.synchronous else "asynchronous (async_sgd)"
        if self.staleness is not None:
            pace = f"stale synchronous (staleness {self.staleness})"
        local = f", with {self.settings.batches_per_send} local steps and {self.settings.center_update}"
        return pace + local if self.local_steps else pace
