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
    name: ClassVar[str]


class LinearActivation(BaseActivation):
    name = "linear"


class IdentityActivation(BaseActivation):
    name = "linear"


class TanhActivation(BaseActivation):
    name = "tanh"


class ReluActivation(BaseActivation):
    name = "relu"


class SigmoidActivation(BaseActivation):
    name = "sigmoid"


class SoftmaxActivation(BaseActivation):
    name = "softmax"


class SequenceSoftmaxActivation(BaseActivation):
    name = "sequence_softmax"


class BReluActivation(BaseActivation):
    name = "brelu"


class SoftReluActivation(BaseActivation):
    name = "softrelu"


class STanhActivation(BaseActivation):
    name = "stanh"


class AbsActivation(BaseActivation):
    name = "abs"


class SquareActivation(BaseActivation):
    name = "square"


class ExpActivation(BaseActivation):
    name = "exponential"


class LogActivation(BaseActivation):
    name = "log"
