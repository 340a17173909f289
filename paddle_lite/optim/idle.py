"""What the steps that a row misses do to it. `_kernels/portable/idle_steps.pxd` defines the terms."""

import math
from typing import NamedTuple

BELOW_ROUNDING = 2.0**-30


class IdleSteps(NamedTuple):
    """Which parts of the catch-up a rule needs. The defaults mean that idle steps change nothing."""

    changes_row: bool = False
    moves_weights: bool = False
    velocity_in_closed_form: bool = False
    velocity_decay: float = 0.0  # what an idle step multiplies such a velocity by
    replay_low: float = 0.0  # a row is replayed while a weight that moves has its slot `a` in this range
    replay_high: float = 0.0
    replay_limit: int = 0  # the steps after which a velocity is below rounding


def _steps_to_fall(factor: float, level: float) -> int:
    return math.ceil(math.log(min(level, BELOW_ROUNDING)) / math.log(factor))


def closed_form(velocity_decay: float, replay_low: float = 0.0, replay_high: float = 0.0) -> IdleSteps:
    """The catch-up of a velocity that each idle step multiplies by a constant below 1."""
    limit = _steps_to_fall(velocity_decay, BELOW_ROUNDING)
    return IdleSteps(True, True, True, velocity_decay, replay_low, replay_high, limit)


def replayed(momentum: float, down_to: float = BELOW_ROUNDING) -> IdleSteps:
    """The catch-up that replays idle steps until m has fallen by the factor `down_to`."""
    return IdleSteps(True, True, replay_high=math.inf, replay_limit=_steps_to_fall(momentum, down_to))
