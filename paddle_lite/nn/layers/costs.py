"""Cost layers. Each gives one value a row, and sends a gradient to its predictions alone."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, require_dense
from paddle_lite.nn.slots import (
    check_label_type,
    class_ids,
    dense,
    from_ids,
    holds_ids,
    label_matrix,
    row_count,
    with_values,
)

TINY = 1e-35  # keeps the logarithm of 0 finite, and lies below anything that softmax or sigmoid gives

# Maps (xp, node, inputs) to the unweighted [rows, 1] costs and their backward function.
_Cost: TypeAlias = Callable[[Any, Node, Sequence[Slot]], tuple[Array, Backward]]


def _cost(
    name: str,
    *,
    predictions: int = 1,
    labelled: bool = True,
    one_column: bool = False,
    same_size: bool = False,
    reads_coeff: bool = True,
    **traits: Any,
) -> Callable[[_Cost], _Cost]:
    """Declares a cost whose inputs are the predictions, the label, then an optional weight for each row.

    With `same_size`, the label's layer must be as wide as the prediction. Any other label may be an id, and
    old configs give such a layer any size.
    """
    required = predictions + labelled
    traits = {"inputs": (required, required + 1), "passes_gradient_at_zero": True} | traits

    def define(layer: Declaration, coeff: float = 1.0) -> SizeAndOptions:
        if same_size:
            layer.common_size(required)
        for each in layer.inputs[: predictions if one_column else 0] + layer.inputs[required:]:
            if each.layer.size != 1:
                raise ConfigError(f"its input {each.layer.name!r} must have size 1, not {each.layer.size}")
        if coeff != 1 and not reads_coeff:
            layer.model.ignored.append(f"coeff of {layer.name} ({name} does not read it)")
        return 1, {"coeff": checks.number("coeff", coeff) if reads_coeff else 1.0}

    def output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
        place, sources = f"layer {layer.name!r}", [source.layer for source in layer.inputs]
        if len(inputs) not in (required, required + 1):
            raise ConfigError(f"{place} takes {required} input(s) and an optional weight, not {len(inputs)}")
        for index, (source, given) in enumerate(zip(sources, inputs, strict=True)):
            if index >= predictions:
                check_label_type(place, source, given, inputs[0].dim if index < required else 1)
                continue
            require_dense(place, source, given)
            if one_column and given.dim != 1:
                raise ConfigError(f"{place} needs one value a row, but {source!r} has {given.dim}")
        return SlotType("dense", 1, inputs[0].depth)

    def register(cost: _Cost) -> _Cost:
        @layer_type(name, define=define, output=output, is_cost=True, **traits)
        def forward(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
            costs, backward = cost(context.device.xp, node, inputs)
            if len(inputs) == required:
                return with_values(inputs[0], costs), backward
            weight = label_matrix(context.device.xp, node.place, inputs[-1], 1)
            return with_values(inputs[0], costs * weight), lambda d: backward(d * weight)

        return cost

    return register


@_cost("multi-class-cross-entropy", matching_activation="softmax", is_main_cost=True)
def cross_entropy(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """−ln p[y]."""
    if not holds_ids(inputs[1]):
        return _soft_cross_entropy(xp, node, inputs)
    p = dense(inputs[0])
    width = p.shape[1]
    positions = from_ids(
        xp, inputs[1], lambda y: np.arange(0, row_count(y) * width, width) + class_ids(node.place, y, width)
    )
    chosen = p.take(positions)[:, None]

    def backward(d: Floats) -> list[Floats]:
        d_p = p * d if node.skips_activation else xp.zeros_like(p)
        d_p.put(positions, d * (chosen - 1) if node.skips_activation else -d / (chosen + TINY))
        return [d_p]

    return -xp.log(chosen + TINY), backward


def _soft_cross_entropy(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """−Σ y·ln p, for a label that is a vector."""
    p = dense(inputs[0])
    y = label_matrix(xp, node.place, inputs[1], p.shape[1])

    def backward(d: Floats) -> list[Array]:
        return [d * (p * y.sum(axis=1, keepdims=True) - y) if node.skips_activation else -d * y / (p + TINY)]

    return -(y * xp.log(p + TINY)).sum(axis=1, keepdims=True), backward


@_cost("square_error", same_size=True, is_main_cost=True)
def square_error(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """Σ(p − y)²."""
    p = dense(inputs[0])
    error = p - label_matrix(xp, node.place, inputs[1], p.shape[1])
    return (error * error).sum(axis=1, keepdims=True), lambda d: [2 * d * error]


def binary_log_loss(xp: Any, p: Floats, y: Floats, *, certain: bool) -> Array:
    """Each row's −Σ[y·ln p + (1 − y)·ln(1 − p)], as [rows, 1]. With `certain`, every y is 0 or 1."""
    if certain:
        losses: Array = -xp.log(xp.abs(y - 1 + p) + TINY)
    else:
        losses = (y - 1) * xp.log(1 - p + TINY) - y * xp.log(p + TINY)
    return losses if p.shape[1] == 1 else losses.sum(axis=1, keepdims=True)


@_cost("multi_binary_label_cross_entropy", matching_activation="sigmoid")
@_cost("soft_binary_class_cross_entropy", matching_activation="sigmoid", same_size=True)
def binary_cross_entropy(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """−Σ[y·ln p + (1 − y)·ln(1 − p)]."""
    p = dense(inputs[0])
    y = label_matrix(xp, node.place, inputs[1], p.shape[1], binary=True)

    def backward(d: Floats) -> list[Array]:
        return [d * (p - y) if node.skips_activation else d * ((1 - y) / (1 - p + TINY) - y / (p + TINY))]

    return binary_log_loss(xp, p, y, certain=holds_ids(inputs[1])), backward


@_cost("rank-cost", predictions=2, one_column=True, reads_coeff=False)
def rank(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """ln(1 + e^lead) − y·lead, where lead = left − right, clamped to ±40."""
    lead = xp.clip(dense(inputs[0]) - dense(inputs[1]), -40, 40)
    y = label_matrix(xp, node.place, inputs[2], 1, binary=True)

    def backward(d: Floats) -> list[Floats]:
        d_left = d * (1 / (1 + xp.exp(-lead)) - y)
        return [d_left, -d_left]

    return xp.log1p(xp.exp(lead)) - y * lead, backward


@_cost("huber", one_column=True)
def huber(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """With z = (2y − 1)·p: −4z below −1, then (1 − z)² up to 1, then 0."""
    sign = 2 * label_matrix(xp, node.place, inputs[1], 1, binary=True) - 1
    z = sign * dense(inputs[0])
    shortfall = xp.clip(1 - z, 0, 2)
    return shortfall * shortfall + 4 * xp.maximum(-1 - z, 0), lambda d: [-2 * d * sign * shortfall]


@_cost("sum_cost", labelled=False, inputs=(1, 1))
def total(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """Σp, which makes any layer a cost."""
    p = dense(inputs[0])
    return p.sum(axis=1, keepdims=True), lambda d: [xp.zeros_like(p) + d]


def _pair_output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place = f"layer {layer.name!r}"
    for source, given in zip(layer.inputs[:-1], inputs, strict=False):
        require_dense(place, source.layer, given)
    check_label_type(place, layer.inputs[-1].layer, inputs[-1], 1)
    return SlotType("dense", 1, inputs[0].depth)


def _define_pair_cost(
    layer: Declaration, margin: float = 1.0, dissimilar_weight: float = 1.0, coeff: float = 1.0
) -> SizeAndOptions:
    layer.common_size(len(layer.inputs) - 1)
    return 1, {
        "margin": checks.non_negative("margin", margin),
        "dissimilar_weight": checks.non_negative("dissimilar_weight", dissimilar_weight),
        "coeff": checks.number("coeff", coeff),
    }


@layer_type("pair_cost", define=_define_pair_cost, output=_pair_output, inputs=(2, 3), is_cost=True)
def pair_cost(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """y·d + (1 − y)·dissimilar_weight·max(margin − d, 0), where d is the squared distance.

    The inputs are two points, or their difference, and then y, which is 1 for a similar pair.
    """
    xp, margin, has_both = context.device.xp, node.layer.options["margin"], len(inputs) == 3
    difference = dense(inputs[0]) - dense(inputs[1]) if has_both else dense(inputs[0])
    distance = (difference * difference).sum(axis=1, keepdims=True)
    pull = label_matrix(xp, node.place, inputs[-1], 1, binary=True)
    # This is `distance <= margin`, in a form that can be recorded.
    is_near = xp.minimum(xp.sign(margin - distance) + 1, 1)
    push = (1 - pull) * node.layer.options["dissimilar_weight"] * is_near

    def backward(d: Floats) -> list[Floats]:
        gradient = 2 * d * (pull - push) * difference
        return [gradient, -gradient] if has_both else [gradient]

    return with_values(inputs[0], pull * distance + push * (margin - distance)), backward
