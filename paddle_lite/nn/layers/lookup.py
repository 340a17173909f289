"""The product of ids or sparse vectors with a weight.

Configs have no such layer: the plan makes one of each such projection. With a "strategy" among its options,
it also does the work of the `average` layer that followed it.
"""

from collections.abc import Sequence

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.job import Layer
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type
from paddle_lite.nn.layers.pooling import pool_bags, pooled_depth, pooled_slot, single_bags
from paddle_lite.nn.slots import with_values
from paddle_lite.tables.bags import Bags


def is_pooled(layer: Layer) -> bool:
    return "strategy" in layer.options


def bags_of(layer: Layer, slot: Slot) -> Bags:
    assert slot.ids is not None
    rows = single_bags(slot.ids) if slot.offsets is None else Bags(slot.ids, slot.offsets, slot.values)
    return pool_bags(layer, slot, rows) if is_pooled(layer) else rows


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    return SlotType("dense", layer.size, pooled_depth(layer) if is_pooled(layer) else inputs[0].depth)


@layer_type("lookup", output=_output)
def lookup(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    (slot,), layer = inputs, node.layer
    if layer.name in context.pooled:
        values, backward = _from_table(context, layer)
    else:
        values, backward = _from_dense_weight(context, str(layer.inputs[0].parameter), bags_of(layer, slot))
    return pooled_slot(layer, slot, values) if is_pooled(layer) else with_values(slot, values), backward


def _from_table(context: Context, layer: Layer) -> tuple[Floats, Backward]:
    def backward(d: Floats) -> tuple[()]:
        if layer.inputs[0].parameter in context.learned:
            context.d_pooled[layer.name] = d
        return ()

    return context.pooled[layer.name], backward


def _from_dense_weight(context: Context, name: str, bags: Bags) -> tuple[Floats, Backward]:
    weight = context.weights[name]

    def backward(d: Floats) -> tuple[()]:
        if name in context.learned:
            accumulate(context.d_weights, name, context.device.sum_bags_backward(d, bags, len(weight)))
        return ()

    return context.device.sum_bags(weight, bags), backward
