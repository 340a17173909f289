"""Learning-rate schedules."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.optim.ranges import check_non_negative, check_positive

SCHEDULES = ("constant", "poly", "caffe_poly", "exp", "discexp", "linear", "ramp", "manual", "pass_manual")


class Progress(NamedTuple):
    """How far the job has come, which is all that a schedule reads."""

    samples: int  # since the job began, the current batch included
    passes: int  # finished ones


@dataclass(frozen=True)
class Schedule:
    """Turns the base rate L into the rate after n samples.

    constant     L                      exp      L·a^(n/b)
    poly         L·(1 + a·n)^−b         discexp  L·a^floor(n/b)
    caffe_poly   L·(1 − n/a)^b, then 0  linear   max(L − a·n, b)
    ramp         max(L + (a − L)·n/b, 0)
    manual       L·r of the first (limit, r) in `stages` with n ≤ limit, or of the last
    pass_manual  the same, with finished passes in place of n

    With `in_steps`, n counts the steps before the current one, from `first_step`.
    """

    kind: str = "constant"
    a: float = 0.0
    b: float = 0.0
    stages: tuple[tuple[int, float], ...] = ()
    in_steps: bool = False
    first_step: int = 0  # the steps that the optimizer took in earlier runs

    def __post_init__(self) -> None:
        if self.kind not in SCHEDULES:
            raise ConfigError(f"unknown schedule {self.kind!r}{did_you_mean(str(self.kind), SCHEDULES)}")
        of_schedule = f"of the {self.kind} schedule"
        check_a = check_positive if self.kind in ("caffe_poly", "exp", "discexp") else check_non_negative
        check_b = check_positive if self.kind in ("exp", "discexp", "ramp") else check_non_negative
        check_a(f"a (learning_rate_decay_a) {of_schedule}", self.a)
        check_b(f"b (learning_rate_decay_b) {of_schedule}", self.b)
        for limit, factor in self.stages:
            check_non_negative(f"a limit {of_schedule}", limit)
            check_non_negative(f"a factor {of_schedule}", factor)
        if self.kind.endswith("manual") and not self.stages:
            raise ConfigError(f"the {self.kind} schedule needs stages (learning_rate_args='1000:1,2000:0.5')")
        object.__setattr__(self, "stages", tuple((int(n), float(factor)) for n, factor in self.stages))

    def rate(self, base: float, progress: Progress) -> float:
        """The rate at this point of the job, where `base` is L."""
        n = progress.passes if self.kind == "pass_manual" else progress.samples
        match self.kind:
            case "constant":
                return base
            case "poly":
                return base * math.pow(1 + self.a * n, -self.b)
            case "caffe_poly":
                return base * math.pow(1 - n / self.a, self.b) if n <= self.a else 0.0
            case "exp":
                return base * math.pow(self.a, n / self.b)
            case "discexp":
                return base * math.pow(self.a, n // self.b)
            case "linear":
                return max(base - self.a * n, self.b)
            case "ramp":
                return max(base + (self.a - base) * n / self.b, 0.0)
        return base * next((factor for limit, factor in self.stages if n <= limit), self.stages[-1][1])
