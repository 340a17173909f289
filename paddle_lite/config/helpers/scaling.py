"""Layers that multiply their input by a constant, or by a number for each row."""

from paddle_lite.config.draft import LayerOutput
from paddle_lite.config.helpers.attributes import ExtraAttr, helper_layer

__all__ = ["scaling_layer", "slope_intercept_layer"]


def slope_intercept_layer(
    input: LayerOutput,
    name: str | None = None,
    slope: float = 1.0,
    intercept: float = 0.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """`slope`·x + `intercept`, for two numbers that are not learned.

    The low-level type is `slope_intercept`, with the same keys.
    """
    prefix, type = "slope_intercept_layer", "slope_intercept"
    return helper_layer(name, prefix, type, input, slope=slope, intercept=intercept, layer_attr=layer_attr)


def scaling_layer(
    input: LayerOutput, weight: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """Multiplies each row of `input` by that row's value of `weight`, which is a layer of size 1.

    Both get a gradient, so `weight` can be a gate or an attention score. The low-level type is `scaling`, and
    its first input is the weight.
    """
    return helper_layer(name, "scaling_layer", "scaling", [weight, input], layer_attr=layer_attr)
