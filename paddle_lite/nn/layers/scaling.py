"""Layers that multiply their input by a constant, or by a number for each row."""

from collections.abc import Sequence

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type
from paddle_lite.nn.slots import dense, with_values


def _define_line(layer: Declaration, slope: float = 1.0, intercept: float = 0.0) -> SizeAndOptions:
    line = {"slope": checks.number("slope", slope), "intercept": checks.number("intercept", intercept)}
    return layer.common_size(), line


@layer_type("slope_intercept", define=_define_line, inputs=(1, 1), passes_gradient_at_zero=True)
def slope_intercept(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """slope·x + intercept."""
    (slot,), xp = inputs, context.device.xp
    slope, intercept = (np.float32(node.layer.options[key]) for key in ("slope", "intercept"))
    values = dense(slot) * slope
    if intercept:
        values += intercept
    return with_values(slot, values), lambda d: [xp.multiply(d, slope, out=d)]


def _define_scaling(layer: Declaration) -> SizeAndOptions:
    weight, source = (each.layer for each in layer.inputs)
    if weight.size != 1:
        raise ConfigError(f"its weight {weight.name!r} must have size 1, not {weight.size}")
    return source.size, {}


@layer_type("scaling", define=_define_scaling, inputs=(2, 2))
def scaling(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Each row of the second input, times the one value of the first."""
    weight, x = map(dense, inputs)

    def backward(d: Floats) -> list[Floats | None]:
        d_weight = (d * x).sum(axis=1, keepdims=True) if node.wanted[0] else None
        return [d_weight, d * weight if node.wanted[1] else None]

    return with_values(inputs[1], x * weight), backward
