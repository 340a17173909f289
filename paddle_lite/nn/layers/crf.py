"""A linear-chain conditional random field (CRF), and its decoding.

Each step waits for the one before and holds little work, so the chain runs on the host on any device.
"""

from collections.abc import Sequence
from dataclasses import field, replace

import numpy as np

from paddle_lite._kernels.crf import Sequences
from paddle_lite.arrays import Floats, Indices
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, checks
from paddle_lite.machine import safe_threads
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import (
    Backward,
    Context,
    Node,
    accumulate,
    layer_type,
    require_dense,
    require_id_sequences,
    require_sequences,
)
from paddle_lite.nn.slots import check_label_type, class_ids, dense, label_matrix, sample_starts
from paddle_lite.records import record


@record(slots=True)
class JudgedPath(Slot):
    """Its values are 1 at the steps where `path` is wrong, and 0 elsewhere."""

    path: Indices = field(kw_only=True)


def _define_decoding(layer: Declaration) -> SizeAndOptions:
    """As in v1, the size that a config gives is the number of tags."""
    scores = layer.inputs[0].layer
    if layer.size not in (0, scores.size):
        raise ConfigError(f"its size is {layer.size} tags, but {scores.name!r} has scores for {scores.size}")
    layer.weight(0, scores.size + 2, scores.size)
    layer.size = 0
    return 1, {}


def _define_cost(layer: Declaration, coeff: float = 1.0) -> SizeAndOptions:
    size, _ = _define_decoding(layer)
    return size, {"coeff": checks.number("coeff", coeff)}


def _check_inputs(layer: Layer, inputs: Sequence[SlotType]) -> None:
    place, names = f"layer {layer.name!r}", [source.layer for source in layer.inputs]
    require_dense(place, names[0], inputs[0])
    require_sequences(place, names[0], inputs[0])
    if len(inputs) > 1:
        require_id_sequences(place, names[1], inputs[1])
    if len(inputs) > 2:
        check_label_type(place, names[2], inputs[2], 1)
        if inputs[2].depth:
            raise ConfigError(f"{place} takes one weight for each sequence, but {names[2]!r} has steps")


def _cost_output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    _check_inputs(layer, inputs)
    return SlotType("dense", 1)


def _decoding_output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    _check_inputs(layer, inputs)
    return replace(inputs[0], kind="index") if len(inputs) == 1 else replace(inputs[0], dim=1)


def _sequences(context: Context, node: Node, scores: Slot) -> Sequences:
    x, weight = dense(scores), context.weights[str(node.layer.inputs[0].parameter)]
    if weight.shape != (x.shape[1] + 2, x.shape[1]):
        raise ConfigError(f"{node.place}: its weight does not fit its number of tags")
    x, weight = (np.ascontiguousarray(context.device.download(each)) for each in (x, weight))
    return Sequences(x, sample_starts(scores), weight, safe_threads(context.threads))


@layer_type(
    "crf",
    define=_define_cost,
    output=_cost_output,
    inputs=(2, 3),
    aligned_inputs=2,
    is_cost=True,
    passes_gradient_at_zero=True,
)
def crf(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """−ln P(tags) for each sequence, times its weight if there is one."""
    device, name = context.device, str(node.layer.inputs[0].parameter)
    sequences = _sequences(context, node, inputs[0])
    costs = device.upload(sequences.costs(class_ids(node.place, inputs[1], dense(inputs[0]).shape[1])))
    weights = label_matrix(device.xp, node.place, inputs[2], 1) if len(inputs) > 2 else np.float32(1)

    def backward(d: Floats) -> list[Floats | None]:
        d_x, d_weight = sequences.gradients(device.download(d * weights))
        if name in context.learned:
            accumulate(context.d_weights, name, device.upload(d_weight))
        return [device.upload(d_x) if node.wanted[0] else None]

    return Slot(costs * weights), backward


@layer_type("crf_decoding", define=_define_decoding, output=_decoding_output, inputs=(1, 2), activates=False)
def crf_decoding(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The tags of each sequence's best path, as ids on the host. Given the true tags, it is a JudgedPath."""
    scores = inputs[0]
    path = _sequences(context, node, scores).best_paths()
    if len(inputs) == 1:
        return replace(scores, values=None, ids=path), lambda d: ()
    errors = context.device.upload((path != inputs[1].ids).astype(np.float32)[:, None])
    steps = scores.starts, scores.sub_starts, scores.sub_offsets
    return JudgedPath(errors, None, None, *steps, path=path), lambda d: ()
