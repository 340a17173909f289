"""Cost layers, whose values are summed over the batch and minimised."""

from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.attributes import (
    BiasAttr,
    ExtraAttr,
    ParamAttr,
    helper_layer,
    weighted_inputs,
)
from paddle_lite.config.helpers.evaluators import classification_error_evaluator, without_absent_weight
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = [
    "classification_cost",
    "cross_entropy",
    "hsigmoid",
    "huber_classification_cost",
    "huber_cost",
    "logistic_cost",
    "mse_cost",
    "multi_binary_label_cross_entropy",
    "pair_cost",
    "rank_cost",
    "regression_cost",
    "square_error_cost",
    "sum_cost",
]


_BINARY = "multi_binary_label_cross_entropy"


def _cost(
    name: str | None, prefix: str, type: str, inputs: list[Any], coeff: float, attr: ExtraAttr | None
) -> LayerOutput:
    return helper_layer(name, prefix, type, without_absent_weight(inputs), coeff=coeff, layer_attr=attr)


def classification_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    evaluator: Any = classification_error_evaluator,
    layer_attr: ExtraAttr | None = None,
    coeff: float = 1.0,
    *,
    top_k: int | None = None,
) -> LayerOutput:
    """The cross-entropy of a softmax layer: −ln p[y] for each row. It also logs the classification error.

    - `input` must have `act=SoftmaxActivation()`, with a column for each class.
    - `label` holds class ids. It may also be a sparse or dense vector as wide as `input`, which gives −Σ y·ln
      p. An id outside the width is an error.
    - `weight` is a layer of size 1 that scales each row's cost and gradient.
    - `evaluator` is the evaluator function to log beside the cost, a list of them, or None. Each is given
      `top_k`, if there is one.
    - `coeff` scales the gradient, but not the logged cost.

    Like every cost, it is summed over the batch, and labels and weights get no gradient. The gradient p − y
    goes straight to the softmax's input, so a confident mistake still learns. The low-level type is
    `multi-class-cross-entropy`.
    """
    prediction = current().layer(input)
    if prediction.activation != "softmax":
        raise ConfigError(f"classification_cost needs act=SoftmaxActivation() on {prediction.name!r}")
    cost = _cost(name, "cost", "multi-class-cross-entropy", [input, label, weight], coeff, layer_attr)
    for each in checks.as_list(evaluator or []):
        each(input=input, label=label, weight=weight, name=each.__name__, **checks.given(top_k=top_k))
    return cost


def hsigmoid(
    input: Any,
    label: LayerOutput,
    num_classes: int | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr | list[ParamAttr] | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The hierarchical sigmoid: −ln p[y] over very many classes, at a cost of log₂(classes) rows a sample.

    The classes are the leaves of a balanced binary tree. Each inner node turns right with the probability
    sigmoid(Σ xᵢ·wᵢ + bias), where wᵢ is its row of input i's weight, and p[y] is the product along y's path.

    `input` is one dense layer or a list, and `num_classes` is by default the size of `label`. Each weight is
    `[num_classes − 1, its input's size]`. The weights and the bias are tables. Scoring gives the probability
    of each class, as for a softmax. The low-level type is `hsigmoid`, and its last input is the label.
    """
    return helper_layer(
        name,
        "hsigmoid",
        "hsigmoid",
        [*weighted_inputs("hsigmoid", input, param_attr), label],
        num_classes=num_classes,
        bias_attr=True if bias_attr is None else bias_attr,
        layer_attr=layer_attr,
    )


def logistic_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The log loss of two classes: −y·ln p − (1 − y)·ln(1 − p), for a label y of 0 or 1.

    `input` is p, the probability of the positive class. It must have size 1 and `act=SigmoidActivation()`,
    whose clamp caps a row's logged cost at 13 or 40. `weight` is a layer of size 1 that scales each row's
    cost, and `coeff` scales the gradient alone.
    """
    prediction = current().layer(input)
    if (prediction.activation, prediction.size) != ("sigmoid", 1):
        raise ConfigError(f"logistic_cost needs size 1 and act=SigmoidActivation() on {prediction.name!r}")
    return _cost(name, "logistic_cost", _BINARY, [input, label, weight], coeff, layer_attr)


def cross_entropy(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    weight: LayerOutput | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """−ln p[y] for each row, or −Σ y·ln p for a label that is a vector.

    It is `classification_cost` with no evaluator, and it takes probabilities from any layer. `weight` is a
    layer of size 1 that scales each row's cost, and `coeff` scales the gradient alone.
    """
    return _cost(
        name, "cross_entropy", "multi-class-cross-entropy", [input, label, weight], coeff, layer_attr
    )


def multi_binary_label_cross_entropy(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    weight: LayerOutput | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """−Σ[y·ln p + (1 − y)·ln(1 − p)] over the columns, for rows that may have several labels at once.

    `input` holds independent probabilities, usually from a sigmoid. In that case p − y goes straight to the
    sigmoid's input, so a confident mistake still learns. `label` is a sparse or dense vector as wide as
    `input`, or an id, which stands for a one-hot vector. With one column, the id is the target itself: 0 or
    1.

    `weight` is a layer of size 1 that scales each row's cost, and `coeff` scales the gradient alone. The
    low-level type has this name too, and `soft_binary_class_cross_entropy` computes the same.
    """
    return _cost(name, _BINARY, _BINARY, [input, label, weight], coeff, layer_attr)


def huber_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    weight: LayerOutput | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The modified Huber loss of two classes, for a score p of size 1 and a label y of 0 or 1.

    With z = (2y − 1)·p, a row costs −4z if z < −1, (1 − z)² if z < 1, and otherwise 0. This is not the Huber
    loss of regression. `weight` is a layer of size 1 that scales each row's cost, and `coeff` scales the
    gradient alone. The low-level type is `huber`.
    """
    return _cost(name, "huber_cost", "huber", [input, label, weight], coeff, layer_attr)


def huber_classification_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    weight: LayerOutput | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The same as `huber_cost`, under the name that later versions of v1 gave it."""
    return _cost(name, "huber_classification_cost", "huber", [input, label, weight], coeff, layer_attr)


def square_error_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Σ(p − y)² over each row's columns, with no ½ and no mean. It is the usual cost for regression.

    The `label` layer has the size of `input`. If it holds ids, each stands for a one-hot vector, or with one
    column for the target itself. `weight` is a layer of size 1 that scales each row's cost, and `coeff`
    scales the gradient alone. The low-level type is `square_error`.
    """
    return _cost(name, "square_error_cost", "square_error", [input, label, weight], coeff, layer_attr)


def regression_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The same as `square_error_cost`: Σ(p − y)² over each row's columns."""
    return _cost(name, "regression_cost", "square_error", [input, label, weight], coeff, layer_attr)


def mse_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The same as `square_error_cost`. In spite of its name, it sums (p − y)² and takes no mean."""
    return _cost(name, "mse_cost", "square_error", [input, label, weight], coeff, layer_attr)


def rank_cost(
    left: LayerOutput,
    right: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The pairwise ranking loss ln(1 + eᵈ) − y·d, where d = `left` − `right`, clamped to ±40.

    `left` and `right` are scores of size 1. The `label` y is 1 where `left` should rank higher, and 0 where
    `right` should. `weight` is a layer of size 1 that scales each row's cost. As in v1, `coeff` has no
    effect. The low-level type is `rank-cost`.
    """
    return _cost(name, "rank_cost", "rank-cost", [left, right, label, weight], coeff, layer_attr)


def sum_cost(input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None) -> LayerOutput:
    """Makes the sum of a layer's values a cost, so that any layer can be minimised. It takes no label."""
    return helper_layer(name, "sum_cost", "sum_cost", input, layer_attr=layer_attr)


def pair_cost(
    left: LayerOutput,
    right: LayerOutput | None,
    label: LayerOutput,
    margin: float = 1.0,
    dissimilar_weight: float = 1.0,
    name: str | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """The loss of metric learning, which pulls similar points together and pushes others apart.

    With d the squared distance between `left` and `right`, a pair with `label` 1 costs d. A pair with `label`
    0 costs `dissimilar_weight`·max(`margin` − d, 0).

    With `right=None`, `left` is the difference of the two points. `coeff` scales the gradient alone.
    """
    inputs = [left, label] if right is None else [left, right, label]
    keys: dict[str, Any] = {"margin": margin, "dissimilar_weight": dissimilar_weight, "coeff": coeff}
    return helper_layer(name, "pair_cost", "pair_cost", inputs, **keys)
