"""The product of ids or sparse vectors with a weight.

Configs have no such layer: the plan makes one of each such projection. With a "strategy" among its options,
it also does the work of the `average` layer that followed it.

    fc, table   each bag's sum, or what the projection's own "strategy" makes of it
    fields      the rows of a bag's ids, side by side. With "pooled", each field is the mean of n ids,
                which have the weight 1/n
    steps       the rows of the last "fields" steps of a sequence, side by side, then zeros
    path        the rows on a class's path through a hierarchical sigmoid's tree, side by side
    each        a row for each id; the output keeps the bags' offsets. With "fold_repeats", the first row
                of an id that a bag repeats stands for all of them, and the others are zeros
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from paddle_lite._kernels.gather import gather_rows, offsets_of_means
from paddle_lite._kernels.tables import fold_repeats
from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Layer, LayerInput, Parameter
from paddle_lite.nn.activations import is_plain
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type, type_of
from paddle_lite.nn.layers.hsigmoid import path_rows
from paddle_lite.nn.layers.pooling import pool_bags, pooled_depth, pooled_slot, scale_bags, single_bags
from paddle_lite.nn.slots import FedSlot, bag_offsets, row_count, sample_starts, with_values
from paddle_lite.tables.bags import Bags, Lookup

_SIDE_BY_SIDE = ("fields", "steps", "path")


def split_off_lookups(
    layer: Layer, types: Mapping[str, SlotType], parameters: Mapping[str, Parameter]
) -> Iterator[Layer]:
    """A lookup layer for each matrix projection of ids or sparse vectors, then what is left of `layer`."""
    default = type_of(layer).projection
    sources = [replace(source, projection=source.projection or default) for source in layer.inputs]
    for index, source in enumerate(sources):
        given = types[source.layer]
        if source.projection not in ("fc", "table", *_SIDE_BY_SIDE, "each") or given.kind == "dense":
            continue
        weight = parameters[str(source.parameter)]
        _check_lookup(f"layer {layer.name!r}", source, given, weight)
        if len(sources) == 1 and default:
            yield replace(layer, type="lookup", inputs=(source,), options={})
            return
        name = f"{source.layer}@{layer.name}.{index}"
        yield Layer(name, "lookup", weight.width * source.options.get("fields", 1), (source,))
        sources[index] = LayerInput(name, projection="looked_up")
    yield replace(layer, inputs=tuple(sources))


def pool_in_lookups(layers: Sequence[Layer], watched: set[str]) -> list[Layer]:
    """Makes one lookup of an embedding and the average that alone reads it, so no row per id exists."""
    readers = Counter([*watched, *(source.layer for layer in layers for source in layer.inputs)])
    kept: dict[str, Layer] = {}
    for layer in layers:
        before = kept.get(layer.inputs[0].layer) if type_of(layer).joins_lookup else None
        is_embedding = before and before.type == "lookup" and is_plain(before) and not _is_pooled(before)
        if before and is_embedding and readers[before.name] == 1 and before.inputs[0].projection != "fields":
            del kept[before.name]
            options = {"strategy": "average", **layer.options}
            layer = replace(layer, type="lookup", inputs=before.inputs, options=options)
        kept[layer.name] = layer
    return list(kept.values())


def table_readers(layers: Sequence[Layer], data: Mapping[str, SlotType], keyed: set[str]) -> dict[str, Layer]:
    """The lookups that the store answers, by name.

    Their weights are tables: either keyed, or read only by lookups of data layers.
    """
    lookups = [layer for layer in layers if layer.type == "lookup"]
    direct = {layer.name for layer in lookups if layer.inputs[0].layer in data}
    read_whole = {layer.bias for layer in lookups}.union(
        *(layer.parameter_names for layer in layers if layer.name not in direct)
    )
    return {each.name: each for each in lookups if each.inputs[0].parameter not in read_whole - keyed}


def table_read(layer: Layer, slots: Mapping[str, Slot]) -> Lookup:
    """What a lookup layer asks the store for, given a batch's data."""
    (source,) = layer.inputs
    return Lookup(str(source.parameter), _bags_of(layer, slots[source.layer]))


def _check_lookup(place: str, source: LayerInput, given: SlotType, weight: Parameter) -> None:
    name = source.layer
    if not weight.keyed and not given.dim:
        raise ConfigError(f"{place}: the data of {name!r} is keys; declare that layer with keyed=True")
    if not weight.keyed and given.dim > weight.rows and source.projection != "path":
        raise ConfigError(
            f"{place}: {name!r} has {given.dim} different ids, but the weight "
            f"{weight.name!r} has {weight.rows} rows; give {name!r} the size {given.dim}"
        )
    if given.kind == "index" and (source.projection in ("fields", "each") or "strategy" in source.options):
        raise ConfigError(
            f"{place} needs a bag of ids a row, but {name!r} holds single ids; give its data a sparse type, "
            "or pool a sequence with pooling_layer"
        )


def _is_pooled(layer: Layer) -> bool:
    return "strategy" in layer.options


def _bags_of(layer: Layer, slot: Slot) -> Bags:
    rows = _row_bags(layer.inputs[0], slot)
    return pool_bags(layer, slot, rows) if _is_pooled(layer) else rows


def _row_bags(source: LayerInput, slot: Slot) -> Bags:
    assert slot.ids is not None
    if source.projection == "path":
        return Bags(path_rows(f"layer {source.layer!r}", slot, source.options["classes"]))
    if source.projection == "steps":
        return _last_steps(
            _row_bags(replace(source, projection="table"), slot), slot, source.options["fields"]
        )
    if slot.offsets is None:
        return single_bags(slot.ids)
    if source.projection in ("fc", "table"):
        bags = Bags(slot.ids, slot.offsets, slot.values)
        return scale_bags(bags, slot.offsets, source.options.get("strategy", "sum"))
    if source.options.get("pooled") and slot.values is not None:
        return Bags(slot.ids, offsets_of_means(slot.values), slot.values)
    if source.projection == "fields":
        lengths, fields = slot.offsets[1:] - slot.offsets[:-1], source.options["fields"]
        if (wrong := lengths[lengths != fields]).size:
            raise DataError(f"{source.layer!r} has {fields} fields, but a sample gives it {wrong[0]} keys")
    if source.options.get("fold_repeats"):
        return Bags(slot.ids, None, _folded_values(Bags(slot.ids, slot.offsets, slot.values)))
    return Bags(slot.ids, None, slot.values)


def _last_steps(rows: Bags, slot: Slot, steps: int) -> Bags:
    """That many bags for each sequence: those of its last rows, then empty ones."""
    starts, offsets = sample_starts(slot), bag_offsets(rows)
    ends, firsts = starts[1:, None], np.maximum(starts[:-1], starts[1:] - steps)
    chosen = firsts[:, None] + np.arange(steps)
    padded, chosen = np.append(offsets, offsets[-1]), np.where(chosen < ends, chosen, len(rows))
    offsets, ids, weights = gather_rows(padded, rows.ids, rows.weights, chosen.ravel())
    return Bags(ids, offsets, weights)


def _folded_values(bags: Bags) -> Floats | None:
    bags.check_size()
    folded = fold_repeats(bags)
    return bags.weights if folded is None else folded


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    if layer.inputs[0].projection == "steps":
        return SlotType("dense", layer.size)
    return SlotType("dense", layer.size, pooled_depth(layer) if _is_pooled(layer) else inputs[0].depth)


@layer_type("lookup", define=None, output=_output)
def lookup(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Takes its rows from the store's answer if the weight is a table, and otherwise sums them itself."""
    (slot,), layer = inputs, node.layer
    if layer.name in context.pooled:
        values, backward = _from_table(context, layer)
    else:
        values, backward = _from_dense_weight(context, str(layer.inputs[0].parameter), _bags_of(layer, slot))
    if (projection := layer.inputs[0].projection) in _SIDE_BY_SIDE:
        joined = values.reshape(-1, layer.size)
        output = Slot(joined) if projection == "steps" else with_values(slot, joined)
        return output, lambda d: backward(d.reshape(values.shape))
    if projection == "each" and isinstance(slot, FedSlot):
        return Slot(values.reshape(row_count(slot), -1)), lambda d: backward(d.reshape(values.shape))
    if projection == "each":
        return replace(slot, values=values, ids=None), backward
    return pooled_slot(layer, slot, values) if _is_pooled(layer) else with_values(slot, values), backward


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
