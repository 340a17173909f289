"""Layers that reduce each sequence to one row. An empty sequence gives zeros."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from paddle_lite.arrays import Floats, Indices
from paddle_lite.compat import unsupported
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, row_by_row
from paddle_lite.nn.slots import bag_offsets, dense, sample_starts
from paddle_lite.tables.bags import Bags

# Each strategy divides a sequence's sum by its length to this power.
STRATEGIES = {"average": 1.0, "sum": 0.0, "squarerootn": 0.5}


def _define(layer: Declaration, trans_type: str = "non-seq", stride: int = -1) -> SizeAndOptions:
    if stride != -1:
        raise ConfigError(unsupported.refusal("pooling with a stride"))
    return layer.common_size(), {"level": checks.one_of("pooling level", trans_type, ("non-seq", "seq"))}


def _define_average(
    layer: Declaration, average_strategy: str = "average", trans_type: str = "non-seq", stride: int = -1
) -> SizeAndOptions:
    size, options = _define(layer, trans_type, stride)
    strategy = checks.one_of("average_strategy", average_strategy, STRATEGIES)
    return size, {"strategy": strategy, **options}


def _pools_inner(layer: Layer) -> bool:
    return bool(layer.options.get("level") == "seq")


def pooled_depth(layer: Layer) -> int:
    """1 if the layer pools inner sequences and so leaves a sequence, and otherwise 0."""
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
    if strategy not in STRATEGIES:
        raise ConfigError(f"{place}: the strategy {strategy!r} is none of {', '.join(STRATEGIES)}")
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
    if not (power := STRATEGIES[strategy]):
        return bags
    scales = (np.maximum(np.diff(starts), 1) ** -power).astype(np.float32).repeat(np.diff(bag_offsets(bags)))
    return Bags(bags.ids, bags.offsets, scales if bags.weights is None else bags.weights * scales)


def _sum_rows(context: Context, node: Node, slot: Slot, bags: Bags) -> tuple[Slot, Backward]:
    device, x = context.device, dense(slot)
    output = pooled_slot(node.layer, slot, device.sum_bags(x, bags))
    return output, lambda d: [device.sum_bags_backward(d, bags, len(x))]


_pooling_layer = partial(layer_type, define=_define, output=_output, inputs=(1, 1), bias=False)


@_pooling_layer("average", define=_define_average, joins_lookup=True, passes_gradient_at_zero=True)
def average(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Each sequence's sum, divided by the power of its length that the option "strategy" names."""
    (slot,) = inputs
    return _sum_rows(context, node, slot, pool_bags(node.layer, slot, Bags(np.arange(len(dense(slot))))))


@_pooling_layer("seqfirstins", "seqlastins")
def end_of_sequence(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Each sequence's first or last row."""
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


@_pooling_layer("max")
def maximum(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Each sequence's column maxima. A gradient goes to the first row that holds one."""
    (slot,) = inputs
    xp, (rows, width) = context.device.xp, dense(slot).shape
    maxima, winners = context.device.sequence_max(dense(slot), _starts(node.layer, slot))

    def backward(d: Floats) -> list[Floats]:
        d_x = xp.zeros((rows + 1, width), np.float32)  # the spare row takes the -1 of empty sequences
        d_x[winners, xp.arange(width)] = d
        return [d_x[:-1]]

    return pooled_slot(node.layer, slot, maxima), backward
