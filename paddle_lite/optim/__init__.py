"""Optimizer settings. The arithmetic that they select lives in `_kernels/rules.py`."""

from paddle_lite.optim.averaging import ModelAverage
from paddle_lite.optim.optimizers import (
    OPTIMIZERS,
    AdaDelta,
    Adagrad,
    Adam,
    Adamax,
    DecayedAdagrad,
    Ftrl,
    Momentum,
    Optimizer,
    RMSProp,
    RowWiseAdagrad,
)
from paddle_lite.optim.schedules import Progress, Schedule

__all__ = [
    "OPTIMIZERS",
    "AdaDelta",
    "Adagrad",
    "Adam",
    "Adamax",
    "DecayedAdagrad",
    "Ftrl",
    "ModelAverage",
    "Momentum",
    "Optimizer",
    "Progress",
    "RMSProp",
    "RowWiseAdagrad",
    "Schedule",
]
