"""Layers that project each input, then add the results up or set them side by side."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Layer, LayerInput
from paddle_lite.nn.layer import (
    Backward,
    Context,
    Node,
    accumulate,
    layer_type,
    require_sequences,
    row_by_row,
)
from paddle_lite.nn.layers.context import neighbours
from paddle_lite.nn.slots import dense, with_values

# A projection's way back leaves the output's gradient alone, and is told whether the input's is wanted.
# In both directions it may return what it was given.
_Back: TypeAlias = Callable[[Floats, bool], Floats | None]
_Projection: TypeAlias = Callable[[Context, LayerInput, Slot], tuple[Floats, _Back]]


def _matrix(context: Context, source: LayerInput, slot: Slot) -> tuple[Floats, _Back]:
    product, x, name = context.device.product, dense(slot), str(source.parameter)
    transposed = source.projection == "trans_fc"
    weight = context.weights[name].T if transposed else context.weights[name]

    def backward(d: Floats, wanted: bool) -> Floats | None:
        if name in context.learned:
            accumulate(context.d_weights, name, product(d.T, x) if transposed else product(x.T, d))
        return product(d, weight.T) if wanted else None

    return product(x, weight), backward


def _elementwise(context: Context, source: LayerInput, slot: Slot) -> tuple[Floats, _Back]:
    """The weight is one row, or one number."""
    x, name = dense(slot), str(source.parameter)
    weight = context.weights[name]

    def backward(d: Floats, wanted: bool) -> Floats | None:
        if name in context.learned:
            d_weight = (d * x).sum(axis=None if weight.size == 1 else 0, keepdims=True)
            accumulate(context.d_weights, name, d_weight)
        return d * weight if wanted else None

    return x * weight, backward


def _identity(context: Context, source: LayerInput, slot: Slot) -> tuple[Floats, _Back]:
    return dense(slot), lambda d, wanted: d if wanted else None


def _columns(context: Context, source: LayerInput, slot: Slot) -> tuple[Floats, _Back]:
    x, offset = dense(slot), source.options["offset"]
    columns = slice(offset, offset + source.options["size"])

    def backward(d: Floats, wanted: bool) -> Floats | None:
        if not wanted:
            return None
        d_x: Floats = context.device.xp.zeros_like(x)
        d_x[:, columns] = d
        return d_x

    return x[:, columns].copy(), backward


PROJECTIONS: dict[str, _Projection] = {
    "fc": _matrix,
    "trans_fc": _matrix,
    "dot_mul": _elementwise,
    "scaling": _elementwise,
    "identity": _identity,
    "identity_offset": _columns,
    "context": neighbours,
    "looked_up": _identity,  # of a lookup layer that the plan made for this input alone
}
# The layer types that have projections, and what an input that names none gets.
DEFAULT_PROJECTIONS = {
    "fc": "fc",
    "mixed": "fc",
    "concat2": "fc",
    "addto": "identity",
    "concat": "identity",
}


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    for source, given in zip(layer.inputs, inputs, strict=True):
        name, place = str(source.projection), f"layer {layer.name!r}"
        if name in ("table", "fields"):
            raise ConfigError(
                f"{place}: a table projection needs ids, but {source.layer!r} holds dense values"
            )
        if name == "context":
            require_sequences(place, source.layer, given)
        if name not in PROJECTIONS:
            raise ConfigError(f"{place} has the unknown projection {name!r}{did_you_mean(name, PROJECTIONS)}")
    return row_by_row(layer, inputs)


def _project(context: Context, node: Node, inputs: Sequence[Slot]) -> list[tuple[Floats, _Back]]:
    sources = zip(node.layer.inputs, inputs, strict=True)
    return [PROJECTIONS[str(source.projection)](context, source, slot) for source, slot in sources]


@layer_type("fc", "mixed", "addto", output=_output)
def add(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    parts = _project(context, node, inputs)
    total = parts[0][0]
    if node.layer.inputs[0].projection == "identity":
        total = total.copy()
    for part, _ in parts[1:]:
        total += part

    def backward(d: Floats) -> list[Floats | None]:
        gradients = [back(d, wanted) for (_, back), wanted in zip(parts, node.wanted, strict=True)]
        for index in [index for index, gradient in enumerate(gradients) if gradient is d][1:]:
            gradients[index] = d.copy()
        return gradients

    return with_values(inputs[0], total), backward


@layer_type("concat", "concat2", output=_output)
def concatenate(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    parts = _project(context, node, inputs)

    def backward(d: Floats) -> list[Floats | None]:
        d_parts = context.device.split_columns(d, [part.shape[1] for part, _ in parts])
        return [
            back(d_part, wanted)
            for (_, back), d_part, wanted in zip(parts, d_parts, node.wanted, strict=True)
        ]

    return with_values(inputs[0], context.device.join_columns([part for part, _ in parts])), backward
