"""The settings of each update rule.

In the formulas g is the gradient summed over the batch and over repeated rows, η the scheduled rate and t
the step, from 1. State starts at 0. A row that a step does not touch takes that step with g = 0.
"""

import math
from dataclasses import dataclass, fields
from typing import ClassVar

from paddle_lite.errors import ConfigError
from paddle_lite.optim.averaging import ModelAverage
from paddle_lite.optim.idle import BELOW_ROUNDING, IdleSteps, closed_form, replayed
from paddle_lite.optim.ranges import check_fraction, check_non_negative, check_positive
from paddle_lite.optim.schedules import Progress, Schedule

_CHECKS = {
    **dict.fromkeys(["learning_rate", "rate_scale", "l1", "l2", "clip"], check_non_negative),
    **dict.fromkeys(["momentum", "rho", "beta1", "beta2"], check_fraction),
    "epsilon": check_positive,
}
_SMALLEST_FLOAT = 2.0**-150

# Adam's closed form treats √v + ε as if it decayed at one rate. Its relative error is about drift²/6 where
# √v is near ε, and falls away on both sides; drift is how far √v decays during the life of a velocity.
_NEGLIGIBLE_DRIFT = 0.01
_EXCESSIVE_DRIFT = 0.3
_NEAR_EPSILON = 1e4


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """What every rule takes. A step runs in this order: clip, rule, shrink, average.

    Shrinking is the exact flow of both penalties over one step. With x = r·l2·η:

        |w| ← max(|w| + (|w| + l1/l2)·expm1(−x), 0)        for l2 = 0:  |w| ← max(|w| − r·l1·η, 0)

    r is 1, except in the two Adagrad rules.

    η is the `schedule`'s rate from `learning_rate`, times `rate_scale`. A `clip` above 0 clamps each element
    of g to ±`clip`. `lazy_mode` freezes the rows that a step does not touch, which trains a different model.
    """

    # What the kernels need to know of a rule. docs/contributing/optimizers.md explains each of these.
    rule: ClassVar[str]
    state: ClassVar[dict[str, str]]  # the slots m, a and b that it uses, with their names in checkpoints
    row_wise: ClassVar[bool] = False  # slot `a` holds one number for the whole row
    shrinks_by_rate: ClassVar[bool] = False
    weights_follow_state: ClassVar[bool] = False

    learning_rate: float = 0.01
    schedule: Schedule = Schedule()  # noqa: RUF009 (immutable)
    rate_scale: float = 1.0  # multiplies the scheduled rate
    l1: float = 0.0
    l2: float = 0.0
    clip: float = 0.0  # above 0, clamps each element of g to ±clip
    lazy_mode: bool = False  # freezes untouched rows, which departs from the dense result
    average: ModelAverage | None = None

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if field.name in _CHECKS):
            _CHECKS[name](name, getattr(self, name))
            object.__setattr__(self, name, float(getattr(self, name)))
        if not isinstance(self.schedule, Schedule):
            raise ConfigError(f"schedule must be a Schedule, not {self.schedule!r}")
        if not isinstance(self.average, ModelAverage | None):
            raise ConfigError(f"average must be a ModelAverage or None, not {self.average!r}")

    def rate(self, step: int, progress: Progress) -> float:
        """The scheduled rate η of that step."""
        if self.schedule.in_steps:
            progress = progress._replace(samples=max(step - 1 - self.schedule.first_step, 0))
        return self.schedule.rate(self.learning_rate, progress) * self.rate_scale

    def velocity_catch_up(self) -> IdleSteps:
        """How idle steps are made up for when the rule's momentum or β1 is above 0."""
        return closed_form(vars(self)["momentum"])


@dataclass(frozen=True, kw_only=True)
class Momentum(Optimizer):
    """SGD with an optional velocity. Without L1, L2 joins the gradient in place of shrinking.

        m ← μ·m − η·(g + l2·w);   w ← w + m,  or with `nesterov`,  w ← w + μ·m − η·(g + l2·w)

    With `dampened`, η is multiplied by 1 − μ after the first step.
    """

    rule = "momentum"
    state: ClassVar = {}

    momentum: float = 0.0
    nesterov: bool = False
    dampened: bool = False  # v1's torch_momentum: η is multiplied by 1 − μ after the first step

    def rate(self, step: int, progress: Progress) -> float:
        return super().rate(step, progress) * (1 - self.momentum if self.dampened and step > 1 else 1)


@dataclass(frozen=True, kw_only=True)
class Adagrad(Optimizer):
    """Duchi et al., 2011. ε is inside the root; PyTorch and FBGEMM have it outside.

        A ← A + g²;   r = 1/√(A + ε);   m ← μ·m − η·r·g;   w ← w + m

    Penalties are scaled by r, and spare a weight while its A is 0.
    """

    rule = "adagrad"
    state: ClassVar = {"a": "squares"}
    shrinks_by_rate = True

    epsilon: float = 1e-6
    momentum: float = 0.0
    state_dtype: str = "float32"  # of A; "float16" rounds stochastically

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.state_dtype not in ("float32", "float16"):
            raise ConfigError(f"state_dtype must be 'float32' or 'float16', not {self.state_dtype!r}")

    def velocity_catch_up(self) -> IdleSteps:
        # With a penalty, each weight shrinks at its own rate while it moves.
        return replayed(self.momentum) if self.l1 or self.l2 else closed_form(self.momentum)


@dataclass(frozen=True, kw_only=True)
class RowWiseAdagrad(Optimizer):
    """Adagrad with one accumulator for each row, as in Caffe2 and FBGEMM. ε is outside the root.

        A ← A + mean(g²);   r = 1/(√A + ε);   w ← w − η·r·g

    Penalties are scaled by r, and spare a row while its A is 0.
    """

    rule = "rowwise_adagrad"
    state: ClassVar = {"a": "squares"}
    row_wise = shrinks_by_rate = True

    epsilon: float = 1e-6


@dataclass(frozen=True, kw_only=True)
class _Decaying(Optimizer):
    rho: float = 0.95
    epsilon: float = 1e-6
    momentum: float = 0.0


@dataclass(frozen=True, kw_only=True)
class DecayedAdagrad(_Decaying):
    """Uncentred RMSProp.

    A ← ρ·A + (1 − ρ)·g²  (A = g² at t = 1);   m ← μ·m − η·g/√(A + ε);   w ← w + m
    """

    rule = "decayed_adagrad"
    state: ClassVar = {"a": "squares"}


@dataclass(frozen=True, kw_only=True)
class RMSProp(_Decaying):
    """The centred form of Graves, 2013.

    A as in DecayedAdagrad;   F ← ρ·F + (1 − ρ)·g;   m ← μ·m − η·g/√(max(A − F², 0) + ε);   w ← w + m
    """

    rule = "rmsprop"
    state: ClassVar = {"a": "squares", "b": "mean"}


@dataclass(frozen=True, kw_only=True)
class AdaDelta(_Decaying):
    """Zeiler, 2012, scaled by η.

    A ← ρ·A + (1 − ρ)·g²;   r = √((D + ε)/(A + ε));   D ← ρ·D + (1 − ρ)·(r·g)²;   m ← μ·m − η·r·g;   w ← w + m
    """

    rule = "adadelta"
    state: ClassVar = {"a": "squares", "b": "squared_moves"}

    learning_rate: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    """Kingma and Ba, 2015. ε is not bias-corrected, as in TensorFlow and PyTorch's SparseAdam.

    m ← β1·m + (1 − β1)·g;   v ← β2·v + (1 − β2)·g²;   w ← w − η·√(1 − β2^t)/(1 − β1^t)·m/(√v + ε)
    """

    rule = "adam"
    state: ClassVar = {"m": "mean", "a": "squares"}

    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def velocity_catch_up(self) -> IdleSteps:
        drift = math.log(self.beta2) / (2 * math.log(self.beta1)) if self.beta2 else math.inf
        if drift > _EXCESSIVE_DRIFT:
            return replayed(self.beta1, self.epsilon * BELOW_ROUNDING**1.5)
        decay = self.beta1 / math.sqrt(self.beta2)
        if drift > _NEGLIGIBLE_DRIFT:
            return closed_form(
                decay, (self.epsilon / _NEAR_EPSILON) ** 2, (self.epsilon * _NEAR_EPSILON) ** 2
            )
        return closed_form(decay)


@dataclass(frozen=True, kw_only=True)
class Adamax(Optimizer):
    """Kingma and Ba, 2015, with no ε. Where u is 0, so is m/u.

    m ← β1·m + (1 − β1)·g;   u ← max(β2·u, |g|);   w ← w − η/(1 − β1^t)·m/u
    """

    rule = "adamax"
    state: ClassVar = {"m": "mean", "a": "peak"}

    learning_rate: float = 0.002
    beta1: float = 0.9
    beta2: float = 0.999

    def velocity_catch_up(self) -> IdleSteps:
        if self.beta1 < self.beta2:
            return closed_form(self.beta1 / self.beta2)
        return replayed(self.beta1, _SMALLEST_FLOAT)


@dataclass(frozen=True, kw_only=True)
class Ftrl(Optimizer):
    """FTRL-Proximal (McMahan et al., 2013) with α = η and β = 1. It holds the penalties itself.

        z ← z + g − w·(√(n + g²) − √n)/η;   n ← n + g²
        w ← −sign(z)·max(|z| − l1, 0) / ((1 + √n)/η + l2)

    z starts at the value that gives the initial w. A step with η = 0 changes nothing.
    """

    rule = "ftrl"
    state: ClassVar = {"a": "z", "b": "squares"}
    weights_follow_state = True

    learning_rate: float = 0.1


# Each class above that names a rule, by that name.
OPTIMIZERS: dict[str, type[Optimizer]] = {
    vars(kind)["rule"]: kind for kind in globals().values() if isinstance(kind, type) and "rule" in vars(kind)
}
