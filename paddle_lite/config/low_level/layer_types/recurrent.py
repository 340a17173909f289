"""LSTM and GRU layers. Their input holds the gates' projections side by side."""

from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.errors import ConfigError
from paddle_lite.job import LayerInput, checks
from paddle_lite.nn.cell import CELL_ACTIVATIONS


@layer_type("lstmemory", inputs=(1, 1), bias=True)
def lstm(
    layer: Declaration,
    reversed: bool = False,
    active_gate_type: str = "sigmoid",
    active_state_type: str = "sigmoid",
) -> SizeAndOptions:
    size, options = _recurrent(layer, 4, reversed, active_gate_type)
    layer.bias_size = 7 * size
    return size, options | {"state_activation": _activation(active_state_type)}


@layer_type("gated_recurrent", inputs=(1, 1), bias=True)
def gru(layer: Declaration, reversed: bool = False, active_gate_type: str = "sigmoid") -> SizeAndOptions:
    return _recurrent(layer, 3, reversed, active_gate_type)


def _recurrent(layer: Declaration, parts: int, reverse: bool, gate_activation: str) -> SizeAndOptions:
    source = layer.inputs[0].layer
    if source.size % parts:
        raise ConfigError(
            f"its input {source.name!r} has size {source.size}, but must have {parts} times the layer's; "
            "put a linear fc or mixed layer before it"
        )
    size = source.size // parts
    layer.connections[0] = LayerInput(source.name, layer.weight(0, size, source.size))
    options = {
        "reverse": checks.boolean("reversed", reverse),
        "activation": _activation(layer.activation),
        "gate_activation": _activation(gate_activation),
    }
    layer.activation, layer.bias_size, layer.bias_is_input = "linear", source.size, True
    return size, options


def _activation(name: str) -> str:
    if (name or "linear") not in CELL_ACTIVATIONS:
        raise ConfigError(f"a recurrent layer's activations are {', '.join(CELL_ACTIVATIONS)}, not {name!r}")
    return name or "linear"
