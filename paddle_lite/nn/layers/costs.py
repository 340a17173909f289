"""Cost layers. Each gives one value a row, and sends a gradient to its predictions alone."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, require_dense
from paddle_lite.nn.log_loss import TINY, binary_log_loss
from paddle_lite.nn.slots import check_label_type, class_ids, dense, holds_ids, label_matrix, with_values

_CROSS_ENTROPY = "multi-class-cross-entropy"
_BINARY_CROSS_ENTROPIES = ("multi_binary_label_cross_entropy", "soft_binary_class_cross_entropy")
# Behind this activation, a cost gives the gradient p − y of the activation's input, which never vanishes.
MATCHING_ACTIVATIONS = {_CROSS_ENTROPY: "softmax", **dict.fromkeys(_BINARY_CROSS_ENTROPIES, "sigmoid")}

# Maps (xp, node, inputs) to the unweighted [rows, 1] costs and the way back from them.
_Cost: TypeAlias = Callable[[Any, Node, Sequence[Slot]], tuple[Array, Backward]]


def _cost(
    *names: str, predictions: int = 1, labelled: bool = True, one_column: bool = False
) -> Callable[[_Cost], _Cost]:
    """Registers a cost whose inputs are the predictions, the label, then an optional weight for each row."""
    required = predictions + labelled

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
        @layer_type(*names, output=output, is_cost=True)
        def forward(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
            costs, backward = cost(context.device.xp, node, inputs)
            if len(inputs) == required:
                return with_values(inputs[0], costs), backward
            weight = label_matrix(context.device.xp, node.place, inputs[-1], 1)
            return with_values(inputs[0], costs * weight), lambda d: backward(d * weight)

        return cost

    return register


@_cost(_CROSS_ENTROPY)
def cross_entropy(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """−ln p[y]."""
    if not holds_ids(inputs[1]):
        return _soft_cross_entropy(xp, node, inputs)
    p = dense(inputs[0])
    positions = xp.arange(0, p.size, p.shape[1]) + xp.asarray(class_ids(node.place, inputs[1], p.shape[1]))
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


@_cost("square_error")
def square_error(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """Σ(p − y)²."""
    p = dense(inputs[0])
    error = p - label_matrix(xp, node.place, inputs[1], p.shape[1])
    return xp.einsum("rw,rw->r", error, error)[:, None], lambda d: [2 * d * error]


@_cost(*_BINARY_CROSS_ENTROPIES)
def binary_cross_entropy(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    """−Σ[y·ln p + (1 − y)·ln(1 − p)]."""
    p = dense(inputs[0])
    y = label_matrix(xp, node.place, inputs[1], p.shape[1], binary=True)

    def backward(d: Floats) -> list[Array]:
        return [d * (p - y) if node.skips_activation else d * ((1 - y) / (1 - p + TINY) - y / (p + TINY))]

    return binary_log_loss(xp, p, y, certain=holds_ids(inputs[1])), backward


@_cost("rank-cost", predictions=2, one_column=True)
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
    return xp.where(z < -1, -4 * z, shortfall * shortfall), lambda d: [-2 * d * sign * shortfall]


@_cost("sum_cost", labelled=False)
def total(xp: Any, node: Node, inputs: Sequence[Slot]) -> tuple[Array, Backward]:
    p = dense(inputs[0])
    return p.sum(axis=1, keepdims=True), lambda d: [xp.repeat(d, p.shape[1], axis=1)]
