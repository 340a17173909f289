"""The context projection, which sets each step's neighbours side by side."""

from collections.abc import Callable

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot
from paddle_lite.job import LayerInput
from paddle_lite.nn.layer import Context, accumulate
from paddle_lite.nn.slots import dense, owners, sample_starts
from paddle_lite.tables.bags import Bags


def neighbours(
    context: Context, source: LayerInput, slot: Slot
) -> tuple[Floats, Callable[[Floats, bool], Floats | None]]:
    """The padding has a row for each position before a sequence, then for each after it."""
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
