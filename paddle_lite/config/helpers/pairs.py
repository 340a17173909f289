"""Metric learning from pairs."""

from paddle_lite.config.draft import LayerOutput
from paddle_lite.config.helpers.attributes import helper_layer
from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.job import checks

__all__ = ["pair_cost"]


@layer_type("pair_cost", inputs=(2, 3), activates=False)
def _pair_cost(
    layer: Declaration, margin: float = 1.0, dissimilar_weight: float = 1.0, coeff: float = 1.0
) -> SizeAndOptions:
    layer.common_size(len(layer.inputs) - 1)
    return 1, {
        "margin": checks.non_negative("margin", margin),
        "dissimilar_weight": checks.non_negative("dissimilar_weight", dissimilar_weight),
        "coeff": checks.number("coeff", coeff),
    }


def pair_cost(
    left: LayerOutput,
    right: LayerOutput | None,
    label: LayerOutput,
    margin: float = 1.0,
    dissimilar_weight: float = 1.0,
    name: str | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """The squared distance d of a pair with label 1, and dissimilar_weight·max(margin − d, 0) for label 0.

    With no `right`, `left` is the difference of the two points.
    """
    inputs = [left, label] if right is None else [left, right, label]
    return helper_layer(
        name,
        "pair_cost",
        "pair_cost",
        inputs,
        margin=margin,
        dissimilar_weight=dissimilar_weight,
        coeff=coeff,
    )
