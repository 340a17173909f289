"""The cost of metric learning: similar pairs should lie close, and the others beyond a margin."""

from collections.abc import Sequence

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.job import Layer
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, require_dense
from paddle_lite.nn.slots import check_label_type, dense, label_matrix, with_values


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place = f"layer {layer.name!r}"
    for source, given in zip(layer.inputs[:-1], inputs, strict=False):
        require_dense(place, source.layer, given)
    check_label_type(place, layer.inputs[-1].layer, inputs[-1], 1)
    return SlotType("dense", 1, inputs[0].depth)


@layer_type("pair_cost", output=_output, is_cost=True)
def pair_cost(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """y·d + (1 − y)·dissimilar_weight·max(margin − d, 0), where d is the squared distance.

    The inputs are two points, or their difference, and then y, which is 1 for a similar pair.
    """
    xp, margin, has_both = context.device.xp, node.layer.options["margin"], len(inputs) == 3
    difference = dense(inputs[0]) - dense(inputs[1]) if has_both else dense(inputs[0])
    distance = xp.einsum("rw,rw->r", difference, difference)[:, None]
    pull = label_matrix(xp, node.place, inputs[-1], 1, binary=True)
    push = (1 - pull) * node.layer.options["dissimilar_weight"] * (distance <= margin)

    def backward(d: Floats) -> list[Floats]:
        gradient = 2 * d * (pull - push) * difference
        return [gradient, -gradient] if has_both else [gradient]

    return with_values(inputs[0], pull * distance + push * (margin - distance)), backward
