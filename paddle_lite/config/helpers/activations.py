"""Activation objects, passed as `act`."""

from typing import ClassVar

__all__ = [
    "AbsActivation",
    "BReluActivation",
    "BaseActivation",
    "ExpActivation",
    "IdentityActivation",
    "LinearActivation",
    "LogActivation",
    "ReluActivation",
    "STanhActivation",
    "SequenceSoftmaxActivation",
    "SigmoidActivation",
    "SoftReluActivation",
    "SoftmaxActivation",
    "SquareActivation",
    "TanhActivation",
]


class BaseActivation:
    """The base class of the objects that a layer takes as `act`. Pass an instance, such as
    `ReluActivation()`.
    """

    name: ClassVar[str]


class LinearActivation(BaseActivation):
    """f(x) = x, which leaves the values as they are. Its low-level name is `linear`."""

    name = "linear"


class IdentityActivation(BaseActivation):
    """f(x) = x. It is the same as `LinearActivation`."""

    name = "linear"


class TanhActivation(BaseActivation):
    """f(x) = tanh(x), which lies between −1 and 1. Its low-level name is `tanh`."""

    name = "tanh"


class ReluActivation(BaseActivation):
    """f(x) = max(x, 0). Its low-level name is `relu`."""

    name = "relu"


class SigmoidActivation(BaseActivation):
    """f(x) = 1/(1 + e⁻ˣ), with x clamped to [−40, 13]. Its low-level name is `sigmoid`."""

    name = "sigmoid"


class SoftmaxActivation(BaseActivation):
    """Turns each row into probabilities: f(x)ᵢ = exp(xᵢ)/Σ exp(xⱼ). Its low-level name is `softmax`.

    The row's maximum is subtracted first, and the difference is floored at −64. Dropout cannot follow it.
    """

    name = "softmax"


class SequenceSoftmaxActivation(BaseActivation):
    """The softmax over the steps of each innermost sequence, which must have one value a step.

    Its low-level name is `sequence_softmax`.
    """

    name = "sequence_softmax"


class BReluActivation(BaseActivation):
    """A bounded ReLU: f(x) = min(max(x, 0), 24). Its low-level name is `brelu`."""

    name = "brelu"


class SoftReluActivation(BaseActivation):
    """f(x) = ln(1 + eˣ), also called softplus, with x clamped to ±40. Its low-level name is `softrelu`."""

    name = "softrelu"


class STanhActivation(BaseActivation):
    """A scaled tanh: f(x) = 1.7159·tanh(2x/3). Its low-level name is `stanh`."""

    name = "stanh"


class AbsActivation(BaseActivation):
    """f(x) = |x|. Its low-level name is `abs`."""

    name = "abs"


class SquareActivation(BaseActivation):
    """f(x) = x². Its low-level name is `square`."""

    name = "square"


class ExpActivation(BaseActivation):
    """f(x) = eˣ. Its low-level name is `exponential`."""

    name = "exponential"


class LogActivation(BaseActivation):
    """f(x) = ln x, which needs x above 0. Its low-level name is `log`."""

    name = "log"
