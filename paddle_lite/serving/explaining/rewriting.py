"""Rewrites a scoring job into one whose gradients explain it. Its scores are the same, before any sigmoid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.job import Init, Job, Layer, LayerInput, Parameter
from paddle_lite.nn.layer import Backward, Context, Node, layer_type
from paddle_lite.nn.slots import dense, holds_ids, row_count, with_values
from paddle_lite.optim import Momentum


class Read(NamedTuple):
    """What one table of the rewritten job stands for."""

    layer: str
    parameter: str | None  # None: the table is the data layer's dense values


class Rewritten(NamedTuple):
    """A job in which all data passes through lookups, and only those have gradients."""

    job: Job
    slots: dict[str, SlotType]
    reads: dict[str, Read]  # by table


def _numbered(layer: str) -> str:
    return f"{layer}@rows"


def rewritten(job: Job, slots: Mapping[str, SlotType]) -> Rewritten:
    """Each use of a weight by ids gets a table of its own, and dense values become a table of their rows."""
    parameters = {each.name: replace(each, optimizer=None) for each in job.parameters}
    types, reads = {name: kind for name, kind in slots.items() if kind.kind != "dense"}, {}

    def table_for(layer: str, like: Parameter, parameter: str | None) -> str:
        reads[name := f"{like.name}@{layer}"] = Read(layer, parameter)
        parameters[name] = replace(like, name=name, optimizer=Momentum())
        return name

    def redirected(source: LayerInput) -> LayerInput:
        if not (source.parameter and source.layer in types):
            return source
        return replace(
            source, parameter=table_for(source.layer, parameters[source.parameter], source.parameter)
        )

    layers, sizes = list[Layer](), {each.name: each.size for each in job.layers}
    for layer in job.layers:
        layer = replace(layer, inputs=tuple(map(redirected, layer.inputs)), error_clip=0.0)
        if layer.name in slots and slots[layer.name].kind == "dense":
            numbers = _numbered(layer.name)
            table = table_for(layer.name, Parameter("", 1, layer.size, Init(), None), None)
            types[numbers] = SlotType("index", 1, slots[layer.name].depth)
            layers.append(Layer(numbers, "data", 1))
            layer = Layer(layer.name, "fc", layer.size, (LayerInput(numbers, table),))
        elif layer.name in job.outputs and layer.activation in ("softmax", "sigmoid"):
            layer = replace(layer, activation="linear")
        layers += _with_lengths_held(layer, sizes)
    return Rewritten(replace(job, layers=tuple(layers), parameters=tuple(parameters.values())), types, reads)


def _with_lengths_held(layer: Layer, sizes: Mapping[str, int]) -> Iterator[Layer]:
    """A vector over its length stays the same as its features grow, so none would get a share."""
    if layer.type == "row_l2_norm":
        yield replace(layer, type="over_first_length")
    elif layer.type == "cos" and layer.size == 1:
        units = [
            Layer(f"{layer.name}@{side}", "over_first_length", sizes[source.layer], (source,))
            for side, source in enumerate(layer.inputs)
        ]
        product = Layer(
            f"{layer.name}@product", "dot_prod", 1, tuple(LayerInput(each.name) for each in units)
        )
        line = {"slope": layer.options.get("scale", 1.0), "intercept": 0.0}
        scaled = replace(layer, type="slope_intercept", inputs=(LayerInput(product.name),), options=line)
        yield from (*units, product, scaled)
    else:
        yield layer


@layer_type("over_first_length", define=None)
def over_first_length(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Divides each row by its length in the batch's first pass, which it keeps among the weights."""
    x, kept, name = dense(inputs[0]), cast(dict[str, Floats], context.weights), f"{node.layer.name}@inverse"
    if name not in kept:
        lengths = np.linalg.norm(x, axis=1, keepdims=True)
        kept[name] = np.divide(1, lengths, out=lengths, where=lengths > 0)
    return with_values(inputs[0], x * kept[name]), lambda d: [d * kept[name]]


def with_rows_numbered(batch: Batch, *, ids_too: bool) -> Batch:
    """The batch for a rewritten job. If ids become their places too, its lookups show where each one went."""
    slots = {}
    for name, slot in batch.slots.items():
        if slot.ids is None:
            slots[_numbered(name)] = replace(slot, values=None, ids=np.arange(row_count(slot)))
        elif ids_too:
            places = np.arange(len(slot.ids))
            slots[name] = replace(slot, ids=np.where(slot.ids < 0, -1, places) if holds_ids(slot) else places)
        else:
            slots[name] = slot
    return Batch(slots, batch.size)
