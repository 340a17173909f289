"""The layer that repeats a row for each step of a sequence, which is the reverse of pooling."""

from collections.abc import Sequence

import numpy as np

from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Layer, checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, require_dense, require_sequences
from paddle_lite.nn.slots import dense, owners, row_count, sample_starts, with_values
from paddle_lite.tables.bags import Bags


def _define(layer: Declaration, trans_type: str = "non-seq") -> SizeAndOptions:
    return layer.common_size(1), {"level": checks.one_of("expand level", trans_type, ("non-seq", "seq"))}


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place, (source, pattern) = f"layer {layer.name!r}", (each.layer for each in layer.inputs)
    require_dense(place, source, inputs[0])
    require_sequences(place, pattern, inputs[1])
    if layer.options["level"] == "seq" and (inputs[0].depth, inputs[1].depth) != (1, 2):
        raise ConfigError(f"{place} needs sequences in {source!r}, and nested sequences in {pattern!r}")
    return SlotType("dense", layer.size, inputs[1].depth)


@layer_type(
    "expand",
    define=_define,
    output=_output,
    inputs=(2, 2),
    aligned_inputs=1,
    bias=False,
    takes_keys=True,
    passes_gradient_at_zero=True,
)
def expand(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Repeats each row of the first input along a sequence, or an inner sequence, of the second."""
    (source, pattern), device = inputs, context.device
    starts = sample_starts(pattern)
    expected = np.arange(len(starts))
    if node.layer.options["level"] == "seq":
        assert pattern.sub_starts is not None and pattern.sub_offsets is not None
        starts, expected = pattern.sub_starts, pattern.sub_offsets
    if not np.array_equal(sample_starts(source), expected):
        raise DataError(
            f"{node.place}: {node.inputs[0]!r} needs one row for each sequence that it is expanded to in "
            f"{node.inputs[1]!r}; pool it, or check expand_level"
        )
    values = device.sum_bags(dense(source), Bags(owners(starts)))
    steps = Bags(np.arange(row_count(pattern)), starts)
    return with_values(pattern, values), lambda d: [device.sum_bags(d, steps)]
