"""The product of ids or sparse vectors with a weight.

Configs have no such layer: the plan makes one of each such projection. With a "strategy" among its options,
it also does the work of the `average` layer that followed it.

    fc, table   each bag's sum, or what the projection's own "strategy" makes of it
    fields      the rows of a bag's ids, side by side
    each        a row for each id; the output keeps the bags' offsets. With "fold_repeats", the first row
                of an id that a bag repeats stands for all of them, and the others are zeros
"""

from collections.abc import Sequence
from dataclasses import replace

from paddle_lite._kernels.tables import fold_repeats
from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Layer, LayerInput, Parameter
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type
from paddle_lite.nn.layers.pooling import pool_bags, pooled_depth, pooled_slot, scale_bags, single_bags
from paddle_lite.nn.slots import with_values
from paddle_lite.tables.bags import Bags

LOOKUP_PROJECTIONS = ("fc", "table", "fields", "each")


def check_lookup(place: str, source: LayerInput, given: SlotType, weight: Parameter) -> None:
    name = source.layer
    if not weight.keyed and not given.dim:
        raise ConfigError(f"{place}: the data of {name!r} is keys; declare that layer with keyed=True")
    if not weight.keyed and given.dim > weight.rows:
        raise ConfigError(
            f"{place}: {name!r} has {given.dim} different ids, but the weight "
            f"{weight.name!r} has {weight.rows} rows; give {name!r} the size {given.dim}"
        )
    if given.kind == "index" and (source.projection in ("fields", "each") or "strategy" in source.options):
        raise ConfigError(
            f"{place} needs a bag of ids a row, but {name!r} holds single ids; give its data a sparse type, "
            "or pool a sequence with pooling_layer"
        )


def is_pooled(layer: Layer) -> bool:
    return "strategy" in layer.options


def bags_of(layer: Layer, slot: Slot) -> Bags:
    rows = _row_bags(layer.inputs[0], slot)
    return pool_bags(layer, slot, rows) if is_pooled(layer) else rows


def _row_bags(source: LayerInput, slot: Slot) -> Bags:
    assert slot.ids is not None
    if slot.offsets is None:
        return single_bags(slot.ids)
    if source.projection in ("fc", "table"):
        bags = Bags(slot.ids, slot.offsets, slot.values)
        return scale_bags(bags, slot.offsets, source.options.get("strategy", "sum"))
    if source.projection == "fields":
        lengths, fields = slot.offsets[1:] - slot.offsets[:-1], source.options["fields"]
        if (wrong := lengths[lengths != fields]).size:
            raise DataError(f"{source.layer!r} has {fields} fields, but a sample gives it {wrong[0]} keys")
    if source.options.get("fold_repeats"):
        return Bags(slot.ids, None, _folded_values(Bags(slot.ids, slot.offsets, slot.values)))
    return Bags(slot.ids, None, slot.values)


def _folded_values(bags: Bags) -> Floats | None:
    bags.check_size()
    folded = fold_repeats(bags)
    return bags.weights if folded is None else folded


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    return SlotType("dense", layer.size, pooled_depth(layer) if is_pooled(layer) else inputs[0].depth)


@layer_type("lookup", output=_output)
def lookup(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    (slot,), layer = inputs, node.layer
    if layer.name in context.pooled:
        values, backward = _from_table(context, layer)
    else:
        values, backward = _from_dense_weight(context, str(layer.inputs[0].parameter), bags_of(layer, slot))
    if layer.inputs[0].projection == "fields":
        return with_values(slot, values.reshape(-1, layer.size)), lambda d: backward(d.reshape(values.shape))
    if layer.inputs[0].projection == "each":
        return replace(slot, values=values, ids=None), backward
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
