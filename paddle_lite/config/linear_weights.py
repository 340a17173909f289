"""Finds the weights of a model's linear part, which learn just as well from 0 as from random values."""

from collections.abc import Sequence

from paddle_lite.config.low_level.layer_types.costs import COST_TYPES
from paddle_lite.job import Layer, LayerInput

_PRODUCTS = ("fc", "mixed", "concat2")
_MATRIX_PROJECTIONS = (None, "fc", "trans_fc", "table")
# These pass a gradient back when their input is all zeros.
_TRANSPARENT_TYPES = {*_PRODUCTS, "addto", "concat", "average", "maxid", *COST_TYPES} - {"pair_cost", "rbm"}
_TRANSPARENT_ACTIVATIONS = (
    "linear",
    "sigmoid",
    "softmax",
    "sequence_softmax",
    "tanh",
    "stanh",
    "exponential",
)


def linear_weights(layers: Sequence[Layer]) -> set[str]:
    """Those with no other weight between them and the data, nor between them and a cost."""
    after_weights: set[str] = set()
    for layer in layers:
        if any(source.parameter or source.layer in after_weights for source in layer.inputs):
            after_weights.add(layer.name)

    hidden: set[str] = set()  # these layers need random values to break their symmetry, or to get a gradient
    linear: set[str] = set()
    others: set[str] = set()
    for layer in reversed(layers):
        is_open = (
            layer.name not in hidden
            and layer.type in _TRANSPARENT_TYPES
            and layer.activation in _TRANSPARENT_ACTIVATIONS
        )
        for source in layer.inputs:
            if source.parameter or not is_open:
                hidden.add(source.layer)
            if source.parameter:
                is_linear = (
                    is_open and _is_matrix_product(layer, source) and source.layer not in after_weights
                )
                (linear if is_linear else others).add(source.parameter)
    return linear - others


def _is_matrix_product(layer: Layer, source: LayerInput) -> bool:
    return layer.type in _PRODUCTS and source.projection in _MATRIX_PROJECTIONS
