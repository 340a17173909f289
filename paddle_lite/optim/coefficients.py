"""An optimizer's settings in the terms that all rules share."""

from typing import NamedTuple

from paddle_lite.optim.optimizers import Momentum, Optimizer


class Coefficients(NamedTuple):
    rule: str
    nesterov: bool
    momentum: float  # μ or β1
    memory: float  # ρ or β2; 1 for a sum that never decays
    epsilon: float
    clip: float
    l1: float
    l2: float  # applied by shrinking, or by FTRL itself
    in_step_l2: float  # added to the gradient


def coefficients_of(optimizer: Optimizer) -> Coefficients:
    settings = vars(optimizer)
    in_step = isinstance(optimizer, Momentum) and not optimizer.l1
    return Coefficients(
        rule=optimizer.rule,
        nesterov=bool(settings.get("nesterov")),
        momentum=settings.get("momentum", settings.get("beta1", 0.0)),
        memory=settings.get("rho", settings.get("beta2", 1.0)),
        epsilon=settings.get("epsilon", 0.0),
        clip=optimizer.clip,
        l1=optimizer.l1,
        l2=0.0 if in_step else optimizer.l2,
        in_step_l2=optimizer.l2 if in_step else 0.0,
    )
