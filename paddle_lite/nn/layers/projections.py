"""Layers that project each input, then add the results up or set them side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Layer, LayerInput
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.geometry import ImageShape
from paddle_lite.nn.layer import (
    Backward,
    Context,
    Node,
    accumulate,
    layer_type,
    require_sequences,
    row_by_row,
    type_of,
)
from paddle_lite.nn.slots import dense, owners, sample_starts, with_values
from paddle_lite.tables.bags import Bags

# A projection's backward function leaves the output's gradient alone, and is told whether the input's is
# wanted. In both directions it may return what it was given.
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


def _neighbours(context: Context, source: LayerInput, slot: Slot) -> tuple[Floats, _Back]:
    """Sets each step's neighbours side by side. The padding has the rows before a sequence, then after."""
    device, xp, x, starts = context.device, context.device.xp, dense(slot), sample_starts(slot)
    (rows, width), name = x.shape, source.parameter
    start, length = source.options["start"], source.options["length"]
    before, after = max(0, -start), max(0, start + length - 1)
    padding = context.weights[name] if name else xp.zeros((before + after, width), np.float32)
    padded = xp.concatenate([x, padding])

    sequence = owners(starts)[:, None]
    first, end = starts[sequence], starts[sequence + 1]
    wanted_rows = np.arange(rows)[:, None] + np.arange(start, start + length)
    nearest = np.clip(wanted_rows, first, end)
    inside = (wanted_rows >= first) & (wanted_rows < end)
    bags = Bags(np.where(inside, wanted_rows, rows + before + wanted_rows - nearest).ravel())

    def backward(d: Floats, wanted: bool) -> Floats | None:
        d_padded = device.sum_bags_backward(d.reshape(-1, width), bags, len(padded))
        if name and name in context.learned:
            accumulate(context.d_weights, name, d_padded[rows:])
        return d_padded[:rows] if wanted else None

    return device.sum_bags(padded, bags).reshape(rows, length * width), backward


PROJECTIONS: dict[str, _Projection] = {
    "fc": _matrix,
    "trans_fc": _matrix,
    "dot_mul": _elementwise,
    "scaling": _elementwise,
    "identity": _identity,
    "identity_offset": _columns,
    "context": _neighbours,
    "looked_up": _identity,  # of a lookup layer that the plan made for this input alone
}


def is_matrix_product(layer: Layer, source: LayerInput) -> bool:
    """Whether the layer multiplies that input by a matrix, or looks up the matrix's rows."""
    return (source.projection or type_of(layer).projection) in ("fc", "trans_fc", "table")


def _filters(layer: Layer, read: Callable[[str], Floats]) -> tuple[str, Floats] | None:
    if not is_matrix_product(layer, source := layer.inputs[0]):
        return None
    weight = read(str(source.parameter))
    return source.layer, weight if source.projection == "trans_fc" else weight.T


def _define_fc(layer: Declaration) -> SizeAndOptions:
    size = layer.required_size()
    for index, each in enumerate(layer.inputs):
        layer.weight(index, each.layer.size, size)
    return size, {}


def _define_addto(layer: Declaration) -> SizeAndOptions:
    if shapes := _image_shapes(layer):
        layer.model.images[layer.name] = shapes[0]
    return layer.common_size(), {}


def _define_concat(layer: Declaration) -> SizeAndOptions:
    shapes = _image_shapes(layer)
    if len(shapes) == len(layer.inputs) and len({shape[1:] for shape in shapes}) == 1:
        layer.model.images[layer.name] = sum(shape[0] for shape in shapes), *shapes[0][1:]
    return sum(each.layer.size for each in layer.inputs), {}


def _image_shapes(layer: Declaration) -> list[ImageShape]:
    return [shape for each in layer.inputs if (shape := layer.model.images.get(each.layer.name))]


def _define_mixed(layer: Declaration) -> SizeAndOptions:
    size = layer.size or next((each.size for each in layer.inputs if each.size), 0) or layer.required_size()
    for index, each in enumerate(layer.inputs):
        if each.size not in (0, size):
            raise ConfigError(
                f"its size is {size}, but the projection of {each.layer.name!r} gives {each.size}"
            )
        _connect(layer, index, size)
    return size, {}


def _define_concat2(layer: Declaration) -> SizeAndOptions:
    for index, each in enumerate(layer.inputs):
        if not each.size:
            raise ConfigError(f"the projection of {each.layer.name!r} needs a size")
        _connect(layer, index, each.size)
    return sum(each.size for each in layer.inputs), {}


def _connect(layer: Declaration, index: int, size: int) -> None:
    source = layer.inputs[index]
    if shape := source.weight_shape(size):
        layer.weight(index, *shape, source.projection, **source.options(size))
    else:
        layer.connections[index] = LayerInput(
            source.layer.name, None, source.projection, source.options(size)
        )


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


_projecting_layer = partial(layer_type, output=_output, projection="fc", passes_gradient_at_zero=True)


@_projecting_layer("fc", define=_define_fc, bias=True, takes_keys=True, filters=_filters)
@_projecting_layer("mixed", define=_define_mixed, bias=True, takes_projections=True, filters=_filters)
@_projecting_layer("addto", define=_define_addto, bias=True, projection="identity")
def add(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The sum of the inputs' projections."""
    parts = _project(context, node, inputs)
    total = parts[0][0]
    if node.layer.inputs[0].projection == "identity":
        total = total.copy()
    for part, _ in parts[1:]:
        total += part

    def backward(d: Floats) -> list[Floats | None]:
        gradients = [back(d, wanted) for (_, back), wanted in zip(parts, node.wanted, strict=True)]
        # Layers may overwrite their gradients, but lookups only read theirs, so they can all have one.
        copies: dict[int | None, Floats] = {}
        for index in [index for index, gradient in enumerate(gradients) if gradient is d]:
            holder = None if node.layer.inputs[index].projection == "looked_up" else index
            if holder not in copies:
                copies[holder] = d.copy() if copies else d
            gradients[index] = copies[holder]
        return gradients

    return with_values(inputs[0], total), backward


@_projecting_layer("concat", define=_define_concat, bias=False, projection="identity")
@_projecting_layer("concat2", define=_define_concat2, bias=False, takes_projections=True)
def concatenate(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The inputs' projections, side by side."""
    parts = _project(context, node, inputs)

    def backward(d: Floats) -> list[Floats | None]:
        d_parts = context.device.split_columns(d, [part.shape[1] for part, _ in parts])
        return [
            back(d_part, wanted)
            for (_, back), d_part, wanted in zip(parts, d_parts, node.wanted, strict=True)
        ]

    return with_values(inputs[0], context.device.join_columns([part for part, _ in parts])), backward
