"""Attention over a history of ids, by a query such as the candidate item's vector."""

from collections.abc import Sequence

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, LayerInput, checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, require_dense, require_sequences
from paddle_lite.nn.slots import dense, from_ids, sample_starts

_ABSENT = np.float32(-1e30)  # the score of a step that a short history lacks


def _define(layer: Declaration, steps: int | None = None) -> SizeAndOptions:
    history, query = (each.layer for each in layer.inputs)
    if not history.is_data:
        raise ConfigError(f"it looks up the vectors itself, so {history.name!r} must be a data layer of ids")
    if not (steps := steps or history.options.get("columns", {}).get("steps")):
        raise ConfigError(f"it needs steps=, the most of the latest ids in {history.name!r} to attend to")
    layer.weight(0, history.size, query.size, "steps", fields=checks.whole("steps", steps))
    layer.connections.append(LayerInput(history.name))  # This one gives the lengths.
    return query.size, {}


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place, (_, query, history) = f"layer {layer.name!r}", (each.layer for each in layer.inputs)
    require_dense(place, query, inputs[1])
    require_sequences(place, history, inputs[2])
    if inputs[1].depth or inputs[2].depth > 1 or inputs[2].kind == "dense":
        raise ConfigError(f"{place} needs one sequence of ids in {history!r}, and one vector in {query!r}")
    return SlotType("dense", layer.size)


@layer_type("attention", define=_define, output=_output, inputs=(2, 2), takes_keys=True, aligned_inputs=2)
def attention(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Σ aₜ·hₜ, where a = softmax(hₜ·q/√width). The lookup gives the hₜ side by side, padded with zeros."""
    device, history, scale = context.device, dense(inputs[0]), np.float32(node.layer.size**-0.5)
    query, steps = dense(inputs[1]) * scale, np.arange(history.shape[1] // node.layer.size)

    def padding(slot: Slot) -> Floats:
        return np.where(steps < np.diff(sample_starts(slot))[:, None], np.float32(0), _ABSENT)

    weights = device.sample_product("dots", history, query)
    weights += from_ids(device.xp, inputs[2], padding)
    device.activate(weights, None, "softmax")

    def backward(d: Floats) -> list[Floats | None]:
        d_scores = device.sample_product("dots", history, d)
        device.activate_backward(d_scores, weights, "softmax", False)
        d_history = device.sample_product("outer", weights, d)
        d_history += device.sample_product("outer", d_scores, query)
        return [d_history, device.sample_product("blend", d_scores, history) * scale]

    return Slot(device.sample_product("blend", weights, history)), backward
