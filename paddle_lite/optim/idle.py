"""What the steps that a row misses do to it, and whether a closed form covers them."""

import math
from typing import NamedTuple

from paddle_lite.optim.coefficients import Coefficients

_NEVER, _ALWAYS = (0.0, 0.0), (0.0, math.inf)
_BELOW_ROUNDING = 2.0**-30
_SMALLEST_FLOAT = 2.0**-150

# Adam's closed form treats √v + ε as if it decayed at one rate. Its relative error is about drift²/6 where
# √v is near ε, and falls away on both sides; drift is how far √v decays during the life of a velocity.
_NEGLIGIBLE_DRIFT = 0.01
_EXCESSIVE_DRIFT = 0.3
_NEAR_EPSILON = 1e4


class IdleSteps(NamedTuple):
    changes_row: bool = False
    moves_weights: bool = False
    coasts: bool = False  # a velocity moves the weights, in closed form
    replay_range: tuple[float, float] = _NEVER  # a moving row with a sum of squares in it is replayed
    window: int = 0  # the steps after which a velocity is below rounding


def _steps_to_fall(factor: float, level: float) -> int:
    return math.ceil(math.log(min(level, _BELOW_ROUNDING)) / math.log(factor))


def idle_steps(rule: Coefficients) -> IdleSteps:
    penalised = bool(rule.l1 or rule.l2 or rule.in_step_l2)
    if not rule.momentum:
        moves_weights = penalised or rule.rule == "ftrl"
        return IdleSteps(moves_weights or rule.memory < 1, moves_weights)

    def coasting(decay: float, replay_range: tuple[float, float] = _NEVER) -> IdleSteps:
        return IdleSteps(True, True, True, replay_range, _steps_to_fall(decay, _BELOW_ROUNDING))

    def replayed(down_to: float) -> IdleSteps:
        return IdleSteps(True, True, False, _ALWAYS, _steps_to_fall(rule.momentum, down_to))

    if rule.rule == "adam":
        drift = math.log(rule.memory) / (2 * math.log(rule.momentum)) if rule.memory else math.inf
        if drift > _EXCESSIVE_DRIFT:
            return replayed(rule.epsilon * _BELOW_ROUNDING**1.5)
        near_epsilon = (rule.epsilon / _NEAR_EPSILON) ** 2, (rule.epsilon * _NEAR_EPSILON) ** 2
        decay = rule.momentum / math.sqrt(rule.memory)
        return coasting(decay, near_epsilon if drift > _NEGLIGIBLE_DRIFT else _NEVER)
    if rule.rule == "adamax":
        return (
            coasting(rule.momentum / rule.memory)
            if rule.momentum < rule.memory
            else replayed(_SMALLEST_FLOAT)
        )
    if rule.rule == "adagrad" and penalised:  # each element shrinks at its own rate while it moves
        return replayed(_BELOW_ROUNDING)
    return coasting(rule.momentum)
