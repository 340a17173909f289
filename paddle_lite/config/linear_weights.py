"""Finds the weights of a model's linear part, which learn just as well from 0 as from random values."""

from collections.abc import Sequence

from paddle_lite.job import Layer
from paddle_lite.nn.activations import ACTIVATIONS
from paddle_lite.nn.layer import type_of
from paddle_lite.nn.layers.projections import is_matrix_product


def linear_weights(layers: Sequence[Layer]) -> set[str]:
    """The weights with no other weight between them and the data, nor between them and a cost."""
    after_weights: set[str] = set()
    for layer in layers:
        if layer.parameters or any(
            source.parameter or source.layer in after_weights for source in layer.inputs
        ):
            after_weights.add(layer.name)

    hidden: set[str] = set()  # these layers need random values to break their symmetry, or to get a gradient
    linear: set[str] = set()
    others = {name for layer in layers for name in layer.parameters.values()}
    for layer in reversed(layers):
        is_open = (
            layer.name not in hidden
            and type_of(layer).passes_gradient_at_zero
            and ACTIVATIONS[layer.activation].passes_gradient_at_zero
        )
        for source in layer.inputs:
            if source.parameter or not is_open:
                hidden.add(source.layer)
            if source.parameter:
                is_linear = is_open and is_matrix_product(layer, source) and source.layer not in after_weights
                (linear if is_linear else others).add(source.parameter)
    return linear - others
