"""LSTM, GRU and plain recurrent layers. Their input holds the gates' projections side by side.

The bias belongs to the gates and not to the output, so it is a named parameter, if there is one.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, checks
from paddle_lite.nn.activations import ACTIVATIONS
from paddle_lite.nn.cell import PARTS, Cell
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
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

_CELL_ACTIVATIONS = [name for name, activation in ACTIVATIONS.items() if activation.in_cells]
_KINDS: dict[str, Any] = {"lstmemory": "lstm", "gated_recurrent": "gru", "recurrent": "plain"}


def _define_lstm(
    layer: Declaration,
    reversed: bool = False,
    active_gate_type: str = "sigmoid",
    active_state_type: str = "sigmoid",
) -> SizeAndOptions:
    size, options = _define_gated(layer, reversed, active_gate_type)
    layer.bias_size = 7 * size
    return size, options | {"state_activation": _activation(active_state_type)}


def _define_gated(
    layer: Declaration, reversed: bool = False, active_gate_type: str = "sigmoid"
) -> SizeAndOptions:
    size, options = _define(layer, reversed)
    return size, options | {"gate_activation": _activation(active_gate_type)}


def _define(layer: Declaration, reversed: bool = False) -> SizeAndOptions:
    source, parts = layer.inputs[0].layer, PARTS[_KINDS[layer.type]]
    if source.size % parts:
        raise ConfigError(
            f"its input {source.name!r} has size {source.size}, but must have {parts} times the layer's; "
            "put a linear fc or mixed layer before it"
        )
    size = source.size // parts
    layer.weight(0, size, source.size)
    options = {"reverse": checks.boolean("reversed", reversed), "activation": _activation(layer.activation)}
    layer.activation, layer.bias_size, layer.applies_bias = "linear", source.size, True
    return size, options


def _activation(name: str) -> str:
    if (name or "linear") not in _CELL_ACTIVATIONS:
        raise ConfigError(f"a recurrent layer's activations are {', '.join(_CELL_ACTIVATIONS)}, not {name!r}")
    return name or "linear"


def _cell_of(layer: Layer) -> Cell:
    return Cell(_KINDS[layer.type], layer.size, **layer.options)


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place, cell, output = f"layer {layer.name!r}", _cell_of(layer), row_by_row(layer, inputs)
    require_sequences(place, layer.inputs[0].layer, inputs[0])
    if inputs[0].dim != cell.input_size:
        raise ConfigError(f"{place} takes {cell.input_size} values a step, not {inputs[0].dim}")
    for name in (cell.activation, cell.gate_activation, cell.state_activation):
        _activation(name)
    return output


_recurrent_layer = partial(
    layer_type,
    output=_output,
    inputs=(1, 1),
    bias=True,
    runs_in_reverse=lambda layer: _cell_of(layer).reverse,
)


@_recurrent_layer("lstmemory", define=_define_lstm)
@_recurrent_layer("gated_recurrent", define=_define_gated)
@_recurrent_layer("recurrent", define=_define)
def recurrent(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Runs the cell over each sequence. The weight's gradient is one product over all the steps."""
    device, xp, cell = context.device, context.device.xp, _cell_of(node.layer)
    name, bias_name = str(node.layer.inputs[0].parameter), node.layer.parameters.get("bias")
    weight = xp.ascontiguousarray(context.weights[name])
    bias = context.weights[bias_name] if bias_name else xp.zeros((1, cell.bias_size), np.float32)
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
        if bias_name and bias_name in context.learned:
            accumulate(context.d_weights, bias_name, d_bias)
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
