"""Declaring layers, and which of them are the model's inputs and outputs."""

import inspect
import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from paddle_lite import job
from paddle_lite.compat import unsupported
from paddle_lite.compat.user_code import current_place
from paddle_lite.config.draft import LayerOutput, blaming, current
from paddle_lite.config.low_level.parameters import Bias, Input, declare_parameter
from paddle_lite.config.low_level.projections import FullMatrixProjection
from paddle_lite.config.low_level.settings import fraction
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import checks
from paddle_lite.nn.activations import ACTIVATIONS
from paddle_lite.nn.declaration import Declaration, DeclaredInput, SizeAndOptions
from paddle_lite.nn.layer import LAYER_TYPES, LayerType

__all__ = ["Inputs", "Layer", "LayerOutput", "Outputs"]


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
    """Declares a layer of any type, built in or your own. It is the low-level form of the layer helpers.

    A layer computes its linear part, adds the bias, applies the activation, then dropout.

    - `name` is unique, and holds no `@`.
    - `type` is the low-level name that each helper's description gives, such as `fc`.
    - `inputs` is one input or a list. Each is a layer, a layer's name, an `Input` or a projection. Inputs
      that meet in one layer need sequences of equal lengths in each sample.
    - `size` is the number of output values, where the inputs do not settle it.
    - `bias` is True, False or a `Bias`. By default `fc`, `mixed`, `addto`, `conv`, `batch_norm` and the
      recurrent layers have one.
    - `active_type` is `linear`, the default, or `tanh`, `relu`, `sigmoid`, `softmax`, `sequence_softmax`,
      `brelu`, `softrelu`, `stanh`, `abs`, `square`, `exponential` or `log`.
    - `drop_rate`, `error_clipping_threshold` and `device` are as in `ExtraAttr`.

    Other keywords belong to the type, such as a cost's `coeff`. Weights and biases start with a deviation of
    0.01.
    """
    draft = current()
    name = checks.text("a layer's name", name)
    with blaming(f"layer {name!r}"):
        if name in draft.layers or "@" in name:
            raise ConfigError("a layer's name must be unique, and hold no '@'")
        define, kind = _definition(type, own_keys), LAYER_TYPES[type]
        size = checks.whole("size", size or 0, least=0)
        activation = checks.one_of("activation", active_type or "linear", ACTIVATIONS)
        declaration = Declaration(
            name, type, _inputs(inputs, kind), size, activation, draft, declare_parameter
        )
        final_size, options = define(declaration, **checks.given(**own_keys))
        if declaration.size not in (0, final_size):
            raise ConfigError(f"size is {declaration.size}, but its inputs make it {final_size}")
        final_size = checks.whole("size", final_size, least=0 if options.get("keyed") else 1)
        drop_rate = fraction("drop_rate", drop_rate or 0)
        if (kind.is_cost or not kind.activates) and (declaration.activation != "linear" or drop_rate):
            raise ConfigError(f"a {type} layer takes no activation or dropout")
        if drop_rate and not ACTIVATIONS[activation].takes_dropout:
            raise ConfigError(f"dropout cannot follow {activation}; put it on the layer before")
        bias_name = _bias(declaration, kind, bias, final_size)
        draft.ignored += [
            f"{key} on input {connection.layer} of {name} (it has no weight)"
            for each, connection in zip(declaration.inputs, declaration.connections, strict=False)
            if connection.parameter is None
            for key in each.attributes
        ]
        draft.layers[name] = job.Layer(
            name=name,
            type=declaration.type,
            size=final_size,
            inputs=tuple(declaration.connections),
            bias=bias_name,
            activation=declaration.activation,
            drop_rate=drop_rate,
            error_clip=checks.non_negative("error_clipping_threshold", error_clipping_threshold or 0),
            options=json.loads(json.dumps(options)),  # Training sees them as a checkpoint will give them.
            parameters=declaration.parameters,
        )
    if device is not None:
        draft.ignored.append("device")
    return LayerOutput(name, final_size, options.get("keyed", False), options.get("fields", 0))


_signature = cache(inspect.signature)


def _definition(name: str, own_keys: dict[str, Any]) -> Callable[..., SizeAndOptions]:
    """The type's `define`, once it is known to take those keywords."""
    definitions = {key: kind.define for key, kind in LAYER_TYPES.items() if kind.define}
    if name in unsupported.LAYER_TYPES and name not in definitions:
        raise ConfigError(unsupported.refusal(f"the layer type {name!r}"))
    define = definitions[checks.one_of("layer type", name, definitions)]
    _, *known = _signature(define).parameters
    for key in own_keys:
        if key not in known:
            advice = did_you_mean(key, [*known, *inspect.signature(Layer).parameters])
            raise ConfigError(f"a {name} layer has no keyword {key!r}{advice}")
    return define


def _inputs(items: Any, kind: LayerType) -> list[DeclaredInput]:
    inputs = [item if isinstance(item, DeclaredInput) else Input(item) for item in checks.as_list(items)]
    checks.input_count(len(inputs), *kind.inputs)
    for each in inputs:
        if kind.takes_projections and not each.projection:
            raise ConfigError(f"its input {each.layer.name!r} must be wrapped in a projection")
        if each.projection and not kind.takes_projections:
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
    """Declares the bias. Returns its name if the network is to add it."""
    if not (kind.bias if bias is None else bias):
        return None
    if kind.bias is None:
        raise ConfigError(f"a {layer.type} layer takes no bias")
    attributes = {} if bias in (None, True) else checks.instance("bias", bias, Bias, "Bias()").attributes
    count = layer.bias_size or size
    rows, width = (count, 1) if layer.bias_lookup else (1, count)
    name = declare_parameter(f"_{layer.name}.wbias", rows, width, attributes)
    if layer.bias_lookup:
        layer.connections.append(replace(layer.bias_lookup, parameter=name))
    elif layer.applies_bias:
        layer.parameters["bias"] = name
    else:
        return name
    return None


def Inputs(*names: str | LayerOutput) -> None:
    """Lists data layers, in the order of a sample's slots. It is the low-level form of `inputs`.

    Each call appends to the list, and the layers may be declared later.
    """
    _append("Inputs", current().inputs, names)


def Outputs(*names: str | LayerOutput) -> None:
    """Lists the layers whose sum is the logged cost. It is the low-level form of `outputs`.

    Each call appends to the list, and the layers may be declared later.
    """
    _append("Outputs", current().outputs, names)


def _append(function: str, listed: list[str], layers: tuple[str | LayerOutput, ...]) -> None:
    for layer in layers:
        name = layer.name if isinstance(layer, LayerOutput) else checks.text("a layer's name", layer)
        if name in listed:
            raise ConfigError(f"{function} lists {name!r} twice")
        listed.append(name)
        current().places[f"{function} {name}"] = current_place()
