"""Model averaging: its settings, and which steps the average covers."""

import math
from dataclasses import dataclass, replace

from paddle_lite.optim.ranges import check_positive
from paddle_lite.records import record

_DEFAULT_SHORTEST = 10_000


@dataclass(frozen=True)
class ModelAverage:
    """Tests, predictions and saved weights use the mean of recent steps; training goes on from the raw ones.

    The mean covers the current window and the one before. A window closes once it spans `window` times
    the steps so far, or `max_window` steps (by default, one pass).
    """

    window: float
    max_window: int | None = None

    def __post_init__(self) -> None:
        check_positive("window (average_window)", self.window)
        if self.max_window is not None:
            check_positive("max_window (max_average_window)", self.max_window)


@record
class AverageWindows:
    """The old window covers steps (old_start, start], and the current one those after `start`."""

    old_start: int = 0
    start: int = 0
    first_pass_steps: int | None = None
    last_pass_steps: int | None = None
    last_pass_end: int = 0

    def after_step(self, settings: ModelAverage, step: int) -> "AverageWindows":
        longest = settings.max_window or self.last_pass_steps or math.inf
        shortest = min(_DEFAULT_SHORTEST, settings.max_window or math.inf, self.first_pass_steps or math.inf)
        if step - self.start >= max(shortest, min(longest, math.floor(settings.window * step))):
            return replace(self, old_start=self.start, start=step)
        return self

    def after_pass(self, step: int) -> "AverageWindows":
        first, last = self.first_pass_steps or step, step - self.last_pass_end
        return replace(self, first_pass_steps=first, last_pass_steps=last, last_pass_end=step)
