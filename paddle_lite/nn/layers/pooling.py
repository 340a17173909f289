"""Layers that reduce each sequence to one row. An empty sequence gives zeros."""

from collections.abc import Sequence

import numpy as np

from paddle_lite.arrays import Floats, Indices
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, row_by_row
from paddle_lite.nn.slots import bag_offsets, dense, sample_starts
from paddle_lite.tables.bags import Bags

# A sequence's sum is divided by its length to this power.
_LENGTH_POWERS = {"sum": 0.0, "squarerootn": 0.5, "average": 1.0}


def _pools_inner(layer: Layer) -> bool:
    return bool(layer.options.get("level") == "seq")


def pooled_depth(layer: Layer) -> int:
    return int(_pools_inner(layer))


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place, strategy = f"layer {layer.name!r}", layer.options.get("strategy", "average")
    if row_by_row(layer, inputs).depth <= pooled_depth(layer):
        needed, suffix = (
            ("nested sequences", "_sub_sequence") if _pools_inner(layer) else ("sequences", "_sequence")
        )
        raise ConfigError(
            f"{place} pools {needed}, but {layer.inputs[0].layer!r} holds none; give its data a "
            f"{suffix} type, or pool a bag with embedding_layer(pooling_type=)"
        )
    if strategy not in _LENGTH_POWERS:
        raise ConfigError(f"{place}: the strategy {strategy!r} is none of {', '.join(_LENGTH_POWERS)}")
    return SlotType("dense", layer.size, pooled_depth(layer))


def _starts(layer: Layer, slot: Slot) -> Indices:
    return slot.sub_starts if slot.sub_starts is not None and _pools_inner(layer) else sample_starts(slot)


def pooled_slot(layer: Layer, slot: Slot, values: Floats) -> Slot:
    """`values` has a row for each sequence that `layer` pools in `slot`."""
    if not _pools_inner(layer):
        return Slot(values)
    return Slot(values, starts=slot.sub_offsets)


def pool_bags(layer: Layer, slot: Slot, rows: Bags) -> Bags:
    """Merges the bag of each row of `slot` into one for each sequence, weighted by `layer`'s strategy."""
    starts = _starts(layer, slot)
    merged = Bags(rows.ids, starts if rows.offsets is None else rows.offsets[starts], rows.weights)
    return scale_bags(merged, starts, layer.options.get("strategy", "average"))


def scale_bags(bags: Bags, starts: Indices, strategy: str) -> Bags:
    """Turns sums into what `strategy` asks for, where bag b counts as starts[b + 1] − starts[b] long."""
    if not (power := _LENGTH_POWERS[strategy]):
        return bags
    scales = (np.maximum(np.diff(starts), 1) ** -power).astype(np.float32).repeat(np.diff(bag_offsets(bags)))
    return Bags(bags.ids, bags.offsets, scales if bags.weights is None else bags.weights * scales)


def _sum_rows(context: Context, node: Node, slot: Slot, bags: Bags) -> tuple[Slot, Backward]:
    device, x = context.device, dense(slot)
    output = pooled_slot(node.layer, slot, device.sum_bags(x, bags))
    return output, lambda d: [device.sum_bags_backward(d, bags, len(x))]


@layer_type("average", output=_output)
def average(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    (slot,) = inputs
    return _sum_rows(context, node, slot, pool_bags(node.layer, slot, Bags(np.arange(len(dense(slot))))))


@layer_type("seqfirstins", "seqlastins", output=_output)
def end_of_sequence(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    (slot,) = inputs
    starts = _starts(node.layer, slot)
    ends = starts[:-1] if node.layer.type == "seqfirstins" else starts[1:] - 1
    return _sum_rows(context, node, slot, single_bags(np.where(np.diff(starts) > 0, ends, -1)))


def single_bags(ids: Indices) -> Bags:
    """A bag for each id, which is empty where the id is -1."""
    if not ids.size or ids[ids.argmin()] >= 0:  # argmin starts up faster than min
        return Bags(ids)
    present = ids >= 0
    return Bags(ids[present], np.concatenate([[0], present.cumsum()]))


@layer_type("max", output=_output)
def maximum(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    (slot,) = inputs
    xp, (rows, width) = context.device.xp, dense(slot).shape
    maxima, winners = context.device.sequence_max(dense(slot), _starts(node.layer, slot))

    def backward(d: Floats) -> list[Floats]:
        d_x = xp.zeros((rows + 1, width), np.float32)  # the spare row takes the -1 of empty sequences
        d_x[winners, xp.arange(width)] = d
        return [d_x[:-1]]

    return pooled_slot(node.layer, slot, maxima), backward
