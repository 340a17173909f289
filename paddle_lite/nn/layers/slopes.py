"""A line through zero that may bend there: plain scaling, or a leaky ReLU."""

from collections.abc import Sequence

import numpy as np

from paddle_lite.data.batch import Slot
from paddle_lite.nn.layer import Backward, Context, Node, layer_type
from paddle_lite.nn.slots import dense, with_values


@layer_type("slopes", define=None)
def slopes(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """x times the option "above" where x > 0, and times "below" elsewhere."""
    (slot,), xp = inputs, context.device.xp
    above, below = (np.float32(node.layer.options[side]) for side in ("above", "below"))
    slope = above if above == below else xp.where(dense(slot) > 0, above, below)
    return with_values(slot, dense(slot) * slope), lambda d: [xp.multiply(d, slope, out=d)]
