"""Cost layers. A row's cost is scaled by `weight`; `coeff` scales the gradient but not the logged cost."""

from collections.abc import Callable
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.attributes import ExtraAttr, helper_layer
from paddle_lite.config.helpers.evaluators import classification_error_evaluator, with_weight
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = [
    "classification_cost",
    "cross_entropy",
    "huber_classification_cost",
    "huber_cost",
    "logistic_cost",
    "mse_cost",
    "multi_binary_label_cross_entropy",
    "rank_cost",
    "regression_cost",
    "square_error_cost",
    "sum_cost",
]


def classification_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    evaluator: Any = classification_error_evaluator,
    layer_attr: ExtraAttr | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """Cross-entropy of a softmax layer. `evaluator` is an evaluator function, or a list of them."""
    prediction = current().layer(input)
    if prediction.activation != "softmax":
        raise ConfigError(f"classification_cost needs act=SoftmaxActivation() on {prediction.name!r}")
    inputs = with_weight([input, label], weight)
    cost = helper_layer(name, "cost", "multi-class-cross-entropy", inputs, coeff=coeff, layer_attr=layer_attr)
    for each in checks.as_list(evaluator or []):
        each(input=input, label=label, weight=weight, name=each.__name__)
    return cost


def logistic_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The log loss of two classes, where `input` is the probability of the positive one."""
    prediction = current().layer(input)
    if (prediction.activation, prediction.size) != ("sigmoid", 1):
        raise ConfigError(f"logistic_cost needs size 1 and act=SigmoidActivation() on {prediction.name!r}")
    cost = _labelled_cost("logistic_cost", "multi_binary_label_cross_entropy")
    return cost(input, label, name, coeff, weight, layer_attr)


def _labelled_cost(function_name: str, type: str) -> Callable[..., LayerOutput]:
    def cost(
        input: LayerOutput,
        label: LayerOutput,
        name: str | None = None,
        coeff: float = 1.0,
        weight: LayerOutput | None = None,
        layer_attr: ExtraAttr | None = None,
    ) -> LayerOutput:
        inputs = with_weight([input, label], weight)
        return helper_layer(name, function_name, type, inputs, coeff=coeff, layer_attr=layer_attr)

    cost.__qualname__ = function_name  # for Python's messages about wrong arguments
    return cost


def _squared_error(function_name: str) -> Callable[..., LayerOutput]:
    """As `_labelled_cost`, but with the weight as the third argument."""

    def cost(
        input: LayerOutput,
        label: LayerOutput,
        weight: LayerOutput | None = None,
        name: str | None = None,
        coeff: float = 1.0,
        layer_attr: ExtraAttr | None = None,
    ) -> LayerOutput:
        return _labelled_cost(function_name, "square_error")(input, label, name, coeff, weight, layer_attr)

    cost.__qualname__ = function_name
    return cost


cross_entropy = _labelled_cost("cross_entropy", "multi-class-cross-entropy")
multi_binary_label_cross_entropy = _labelled_cost(
    "multi_binary_label_cross_entropy", "multi_binary_label_cross_entropy"
)
huber_cost = _labelled_cost("huber_cost", "huber")
huber_classification_cost = _labelled_cost("huber_classification_cost", "huber")
regression_cost = _squared_error("regression_cost")
mse_cost = _squared_error("mse_cost")
square_error_cost = _squared_error("square_error_cost")


def rank_cost(
    left: LayerOutput,
    right: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    inputs = with_weight([left, right, label], weight)
    return helper_layer(name, "rank_cost", "rank-cost", inputs, coeff=coeff, layer_attr=layer_attr)


def sum_cost(input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None) -> LayerOutput:
    return helper_layer(name, "sum_cost", "sum_cost", input, layer_attr=layer_attr)
