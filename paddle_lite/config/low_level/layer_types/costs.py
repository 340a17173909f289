"""Cost layers. Their inputs are the prediction (two for rank-cost), the label and an optional weight."""

from collections.abc import Sequence

from paddle_lite.config.draft import current
from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

_CLASS_COSTS = ("multi-class-cross-entropy", "multi_binary_label_cross_entropy")
_VALUE_COSTS = ("square_error", "soft_binary_class_cross_entropy")
COST_TYPES = (*_CLASS_COSTS, *_VALUE_COSTS, "huber", "rank-cost", "sum_cost", "pair_cost", "rbm")


@layer_type(*_CLASS_COSTS, inputs=(2, 3), activates=False)
def class_cost(layer: Declaration, coeff: float = 1.0) -> SizeAndOptions:
    # The label may be an id, and old configs give such a layer any size.
    return _cost(coeff, single_columns=layer.inputs[2:])


@layer_type(*_VALUE_COSTS, inputs=(2, 3), activates=False)
def value_cost(layer: Declaration, coeff: float = 1.0) -> SizeAndOptions:
    layer.common_size(2)
    return _cost(coeff, single_columns=layer.inputs[2:])


@layer_type("huber", inputs=(2, 3), activates=False)
def huber(layer: Declaration, coeff: float = 1.0) -> SizeAndOptions:
    return _cost(coeff, single_columns=layer.inputs[::2])


@layer_type("rank-cost", inputs=(3, 4), activates=False)
def rank_cost(layer: Declaration, coeff: float = 1.0) -> SizeAndOptions:
    if coeff != 1:
        current().ignored.append(f"coeff of {layer.name} (rank-cost does not read it)")
    return _cost(1.0, single_columns=layer.inputs[:2] + layer.inputs[3:])


@layer_type("sum_cost", inputs=(1, 1), activates=False)
def sum_cost(layer: Declaration, coeff: float = 1.0) -> SizeAndOptions:
    return _cost(coeff, single_columns=[])


def _cost(coeff: float, single_columns: Sequence[Input]) -> SizeAndOptions:
    for each in single_columns:
        if each.layer.size != 1:
            raise ConfigError(f"its input {each.layer.name!r} must have size 1, not {each.layer.size}")
    return 1, {"coeff": checks.number("coeff", coeff)}
