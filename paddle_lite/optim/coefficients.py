"""An optimizer's settings in the terms that all rules share."""

from typing import NamedTuple

from paddle_lite.optim.idle import IdleSteps
from paddle_lite.optim.optimizers import Momentum, Optimizer


class Coefficients(NamedTuple):
    """What the kernels' `Rule` is filled from, by name."""

    rule: str
    nesterov: bool
    momentum: float  # μ or β1
    one_minus_momentum: float  # worked out here, because float32 would lose its last digits
    has_velocity: bool
    state_decay: float  # ρ or β2; 1 for a sum that never decays
    one_minus_state_decay: float
    state_decays: bool
    row_wise: bool
    epsilon: float
    clip: float
    l1: float
    l2: float  # applied by shrinking, or by FTRL itself
    in_step_l2: float  # added to the gradient
    shrinks_evenly: bool
    shrinks_by_rate: bool


def coefficients_of(optimizer: Optimizer) -> Coefficients:
    """A setting that the optimizer lacks gets the value at which it has no effect."""
    settings = vars(optimizer)
    momentum = settings.get("momentum", settings.get("beta1", 0.0))
    state_decay = settings.get("rho", settings.get("beta2", 1.0))
    in_step = isinstance(optimizer, Momentum) and not optimizer.l1
    shrinks = bool(optimizer.l1 or optimizer.l2) and not (in_step or optimizer.weights_follow_state)
    return Coefficients(
        rule=optimizer.rule,
        nesterov=bool(settings.get("nesterov")),
        momentum=momentum,
        one_minus_momentum=1 - momentum,
        has_velocity=momentum > 0,
        state_decay=state_decay,
        one_minus_state_decay=1 - state_decay,
        state_decays=state_decay < 1,
        row_wise=optimizer.row_wise,
        epsilon=settings.get("epsilon", 0.0),
        clip=optimizer.clip,
        l1=optimizer.l1,
        l2=0.0 if in_step else optimizer.l2,
        in_step_l2=optimizer.l2 if in_step else 0.0,
        shrinks_evenly=shrinks and not optimizer.shrinks_by_rate,
        shrinks_by_rate=shrinks and optimizer.shrinks_by_rate,
    )


def idle_steps(optimizer: Optimizer) -> IdleSteps:
    """What idle steps would do to a row if `lazy_mode` were off."""
    rule = coefficients_of(optimizer)
    if rule.has_velocity:
        return optimizer.velocity_catch_up()
    moves_weights = bool(optimizer.l1 or optimizer.l2) or optimizer.weights_follow_state
    return IdleSteps(moves_weights or rule.state_decays, moves_weights)
