"""Optimizer settings. The rules that they select are in `_kernels/portable/rules.pxi`."""

from paddle_lite.optim.averaging import ModelAverage as ModelAverage
from paddle_lite.optim.optimizers import *  # noqa: F403
from paddle_lite.optim.schedules import Progress as Progress
from paddle_lite.optim.schedules import Schedule as Schedule
