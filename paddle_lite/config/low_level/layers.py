"""Declaring layers, and which of them are the model's inputs and outputs."""

import inspect
from typing import Any

from paddle_lite import job
from paddle_lite.compat import unsupported
from paddle_lite.compat.user_code import current_place
from paddle_lite.config.draft import LayerOutput, blaming, current
from paddle_lite.config.low_level.layer_types.registry import (
    LAYER_TYPES,
    Declaration,
    LayerType,
    check_input_count,
)
from paddle_lite.config.low_level.parameters import Bias, Input, declare_parameter
from paddle_lite.config.low_level.projections import FullMatrixProjection, Projection
from paddle_lite.config.low_level.settings import fraction
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import checks

__all__ = ["Inputs", "Layer", "LayerOutput", "Outputs"]

ACTIVATIONS = (
    *("linear", "tanh", "relu", "sigmoid", "softmax", "sequence_softmax", "brelu", "softrelu", "stanh"),
    *("abs", "square", "exponential", "log"),
)


def Layer(
    name: str,
    type: str,
    *,
    inputs: Any = (),
    size: int | None = None,
    bias: bool | Bias | None = None,
    active_type: str = "",
    drop_rate: float = 0.0,
    error_clipping_threshold: float = 0.0,
    device: int | None = None,
    **own_keys: Any,
) -> LayerOutput:
    draft = current()
    name = checks.text("a layer's name", name)
    with blaming(f"layer {name!r}"):
        if name in draft.layers or "@" in name:
            raise ConfigError("a layer's name must be unique, and hold no '@'")
        kind = _layer_type(type, own_keys)
        size = checks.whole("size", size or 0, least=0)
        activation = checks.one_of("activation", active_type or "linear", ACTIVATIONS)
        declaration = Declaration(name, type, _inputs(inputs, kind), size, activation)
        final_size, options = kind.define(declaration, **checks.given(**own_keys))
        if declaration.size not in (0, final_size):
            raise ConfigError(f"size is {declaration.size}, but its inputs make it {final_size}")
        drop_rate = fraction("drop_rate", drop_rate or 0)
        if not kind.activates and (activation != "linear" or drop_rate):
            raise ConfigError(f"a {type} layer takes no activation or dropout")
        if activation == "softmax" and drop_rate:
            raise ConfigError("dropout cannot follow softmax; put it on the layer before")
        bias_name = _bias(declaration, kind, bias, final_size)
        if bias_name and declaration.bias_is_input:
            declaration.further_inputs.append(job.LayerInput(declaration.inputs[0].layer.name, bias_name))
        draft.layers[name] = job.Layer(
            name=name,
            type=declaration.type,
            size=final_size,
            inputs=declaration.finished_inputs(),
            bias=None if declaration.bias_is_input else bias_name,
            activation=declaration.activation,
            drop_rate=drop_rate,
            error_clip=checks.non_negative("error_clipping_threshold", error_clipping_threshold or 0),
            options=options,
        )
    if device is not None:
        draft.ignored.append("device")
    return LayerOutput(name, final_size, options.get("keyed", False), options.get("fields", 0))


def _layer_type(name: str, own_keys: dict[str, Any]) -> LayerType:
    if name in unsupported.LAYER_TYPES:
        raise ConfigError(unsupported.refusal(f"the layer type {name!r}"))
    kind = LAYER_TYPES[checks.one_of("layer type", name, LAYER_TYPES)]
    _, *known = inspect.signature(kind.define).parameters
    for key in own_keys:
        if key not in known:
            advice = did_you_mean(key, [*known, *inspect.signature(Layer).parameters])
            raise ConfigError(f"a {name} layer has no keyword {key!r}{advice}")
    return kind


def _inputs(items: Any, kind: LayerType) -> list[Input]:
    inputs = [item if isinstance(item, Input) else Input(item) for item in checks.as_list(items)]
    check_input_count(len(inputs), kind.fewest_inputs, kind.most_inputs)
    for each in inputs:
        if kind.takes_projections and not isinstance(each, Projection):
            raise ConfigError(f"its input {each.layer.name!r} must be wrapped in a projection")
        if isinstance(each, Projection) and not kind.takes_projections:
            raise ConfigError(
                f"it takes no projection; pass {each.layer.name!r} itself, or use a mixed layer"
            )
        if each.geometry is not None and not kind.takes_images:
            raise ConfigError("its inputs take no conv, pool, norm or image")
        if each.layer.options.get("keyed") and not (
            kind.takes_keys or isinstance(each, FullMatrixProjection)
        ):
            raise ConfigError(
                f"its input {each.layer.name!r} holds keys; put an fc or embedding between them"
            )
    return inputs


def _bias(layer: Declaration, kind: LayerType, bias: bool | Bias | None, size: int) -> str | None:
    if not (kind.bias if bias is None else bias):
        return None
    if kind.bias is None:
        raise ConfigError(f"a {layer.type} layer takes no bias")
    attributes = {} if bias in (None, True) else checks.instance("bias", bias, Bias, "Bias()").attributes
    return declare_parameter(f"_{layer.name}.wbias", 1, layer.bias_size or size, attributes)


def Inputs(*names: str | LayerOutput) -> None:
    """Appends data layers, in the order of a sample's slots. They may be declared later."""
    _append("Inputs", current().inputs, names)


def Outputs(*names: str | LayerOutput) -> None:
    """Appends the layers whose values are summed as the cost, or printed in prediction."""
    _append("Outputs", current().outputs, names)


def _append(function: str, listed: list[str], layers: tuple[str | LayerOutput, ...]) -> None:
    for layer in layers:
        name = layer.name if isinstance(layer, LayerOutput) else checks.text("a layer's name", layer)
        if name in listed:
            raise ConfigError(f"{function} lists {name!r} twice")
        listed.append(name)
        current().places[f"{function} {name}"] = current_place()
