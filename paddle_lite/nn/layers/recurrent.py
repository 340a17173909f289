"""LSTM and GRU layers.

The bias belongs to the gates, not to the output, so it is the parameter of a second input, if there is one.
"""

from collections.abc import Sequence

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer
from paddle_lite.nn.cell import CELL_ACTIVATIONS, Cell
from paddle_lite.nn.layer import (
    Backward,
    Context,
    Node,
    accumulate,
    layer_type,
    require_sequences,
    row_by_row,
)
from paddle_lite.nn.slots import dense, sample_starts, with_values

RECURRENT_TYPES = ("lstmemory", "gated_recurrent")


def cell_of(layer: Layer) -> Cell:
    return Cell("lstm" if layer.type == "lstmemory" else "gru", layer.size, **layer.options)


def check_carriable(layers: Sequence[Layer]) -> None:
    for layer in layers:
        if layer.type in RECURRENT_TYPES and cell_of(layer).reverse:
            raise ConfigError(
                f"--prev_batch_state cannot carry the state of {layer.name!r} forward, as it runs in reverse"
            )


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place, cell, output = f"layer {layer.name!r}", cell_of(layer), row_by_row(layer, inputs)
    require_sequences(place, layer.inputs[0].layer, inputs[0])
    width = layer.size * (4 if cell.kind == "lstm" else 3)
    if inputs[0].dim != width:
        raise ConfigError(f"{place} takes {width} values a step, not {inputs[0].dim}")
    for name in (cell.activation, cell.gate_activation, cell.state_activation):
        if name not in CELL_ACTIVATIONS:
            raise ConfigError(f"{place}: the activation {name!r} is none of {', '.join(CELL_ACTIVATIONS)}")
    return output


@layer_type(*RECURRENT_TYPES, output=_output)
def recurrent(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    device, xp, cell = context.device, context.device.xp, cell_of(node.layer)
    name, *bias_names = (str(source.parameter) for source in node.layer.inputs)
    weight = xp.ascontiguousarray(context.weights[name])
    bias = context.weights[bias_names[0]] if bias_names else xp.zeros((1, cell.bias_size), np.float32)
    x, starts = dense(inputs[0]), sample_starts(inputs[0])
    if weight.shape != (cell.size, x.shape[1]) or bias.shape != (1, cell.bias_size):
        raise ConfigError(f"{node.place}: its weight or bias does not fit its size")
    states = _first_states(context, node.layer, len(starts) - 1)
    output, trace = device.recur(cell, x, starts, weight, bias, states)

    def backward(d: Floats) -> list[Floats]:
        d_x, d_bias = device.recur_backward(cell, d, starts, weight, bias, trace)
        if name in context.learned:
            parts, column = [], 0
            for index, block in enumerate(cell.blocks(weight)):
                factor = trace[:, index * cell.size : (index + 1) * cell.size]
                parts.append(device.product(factor.T, d_x[:, column : column + block.shape[1]]).ravel())
                column += block.shape[1]
            accumulate(context.d_weights, name, xp.concatenate(parts).reshape(weight.shape))
        if bias_names and bias_names[0] in context.learned:
            accumulate(context.d_weights, bias_names[0], d_bias)
        return [d_x]

    return with_values(inputs[0], output), backward


def _first_states(context: Context, layer: Layer, sequences: int) -> Floats:
    """Zeros, or where state is carried, what the last batch's sequence at the same position ended with."""
    states: Floats = context.device.xp.zeros((sequences, 2 * layer.size), np.float32)
    if context.carried is not None:
        earlier = context.carried.get(layer.name, states)[:sequences]
        states[: len(earlier)] = context.device.upload(earlier)  # a checkpoint's are on the host
        context.carried[layer.name] = states
    return states
