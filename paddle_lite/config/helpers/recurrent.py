"""Recurrent layers, and the ready-made networks around them."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.activations import BaseActivation, SigmoidActivation, TanhActivation
from paddle_lite.config.helpers.attributes import (
    BiasAttr,
    ExtraAttr,
    ParamAttr,
    helper_layer,
    weight_attributes,
)
from paddle_lite.config.helpers.layers import concat_layer
from paddle_lite.config.helpers.mixed import full_matrix_projection, mixed_layer
from paddle_lite.config.helpers.pooling import first_seq, last_seq
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import checks

__all__ = [
    "bidirectional_gru",
    "bidirectional_lstm",
    "grumemory",
    "lstmemory",
    "recurrent_layer",
    "simple_gru",
    "simple_gru2",
    "simple_lstm",
]


def _name_of(what: str, act: BaseActivation) -> str:
    return checks.instance(what, act, BaseActivation, "TanhActivation()").name


def _cell_keys(
    act: BaseActivation | None, gate_act: BaseActivation | None, bias_attr: BiasAttr
) -> dict[str, Any]:
    return {
        "act": act or TanhActivation(),
        "active_gate_type": _name_of("gate_act", gate_act or SigmoidActivation()),
        "bias_attr": True if bias_attr is None else bias_attr,
    }


def recurrent_layer(
    input: LayerOutput,
    act: BaseActivation | None = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr | None = None,
    name: str | None = None,
    reverse: bool = False,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A recurrent layer with no gates, of its input's size H: h′ = act(x + bias + h·W).

    W is `[H, H]`. `act` may be linear, sigmoid, ReLU or tanh, the default. Sequences and `reverse` work as in
    `lstmemory`. The low-level type is `recurrent`, with the key `reversed`.
    """
    return helper_layer(
        name,
        "recurrent_layer",
        "recurrent",
        Input(input, **weight_attributes(param_attr)),
        act=act or TanhActivation(),
        bias_attr=True if bias_attr is None else bias_attr,
        layer_attr=layer_attr,
        reversed=reverse,
    )


def lstmemory(
    input: LayerOutput,
    name: str | None = None,
    reverse: bool = False,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    size: int | None = None,
    state_act: BaseActivation | None = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """An LSTM with peepholes over a sequence. Its size H is a quarter of its input's.

    It does not project its input; `simple_lstm` adds that. The input x holds the candidate z and the gates i,
    f and o side by side. With h the last output and c the last cell, a step is:

        [z, i, f, o] = x + bias + h·W
        c′ = act(z)·gate_act(i + c·pᵢ) + c·gate_act(f + c·p_f)
        h′ = gate_act(o + c′·pₒ)·state_act(c′)

    W is `[H, 4H]`. The bias has 4H values for x, and then the peepholes pᵢ, p_f and pₒ. The activations may
    be linear, sigmoid, tanh or ReLU. By default `gate_act` is sigmoid and the others are tanh.

    Each sample starts from zero states, and a nested one runs as one sequence. With `reverse` it runs from
    the last step to the first, and leaves the rows in their order. Nothing is padded.

    The low-level type is `lstmemory`. Its keys are `reversed`, `active_type` (linear by default),
    `active_gate_type` and `active_state_type` (both sigmoid).
    """
    source, keys = Input(input, **weight_attributes(param_attr)), _cell_keys(act, gate_act, bias_attr)
    keys |= {"reversed": reverse, "active_state_type": _name_of("state_act", state_act or TanhActivation())}
    return helper_layer(name, "lstmemory", "lstmemory", source, size=size, layer_attr=layer_attr, **keys)


def grumemory(
    input: LayerOutput,
    name: str | None = None,
    reverse: bool = False,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    size: int | None = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A gated recurrent unit (GRU) over a sequence. Its size H is a third of its input's.

    It does not project its input; `simple_gru` adds that. The input holds the gates u and r and the candidate
    z side by side, and the bias of 3H values is added to it. With h the last output, a step is:

        [u, r] = gate_act([u, r] + h·Wg)
        h′ = (1 − u)·h + u·act(z + (r·h)·Wc)

    The weight holds all of Wg, `[H, 2H]`, and then all of Wc, `[H, H]`. The activations may be linear,
    sigmoid, tanh or ReLU. By default `gate_act` is sigmoid and `act` is tanh. Sequences and `reverse` work as
    in `lstmemory`.

    The low-level type is `gated_recurrent`. Its keys are `reversed`, `active_type` (linear by default) and
    `active_gate_type` (sigmoid).
    """
    source, keys = Input(input, **weight_attributes(param_attr)), _cell_keys(act, gate_act, bias_attr)
    keys |= {"reversed": reverse}
    return helper_layer(name, "gru", "gated_recurrent", source, size=size, layer_attr=layer_attr, **keys)


def simple_lstm(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mat_param_attr: ParamAttr | None = None,
    bias_param_attr: BiasAttr = None,
    inner_param_attr: ParamAttr | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    state_act: BaseActivation | None = None,
    mixed_layer_attr: ExtraAttr | None = None,
    lstm_cell_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """An LSTM of `size` units over a sequence of vectors of any size. It gives a row for each step.

    It is the linear projection `lstm_transform_<name>`, which takes `mat_param_attr` and `mixed_layer_attr`,
    and then `lstmemory`. For that layer, `inner_param_attr` is the weight's attribute, `bias_param_attr` the
    bias's, and `lstm_cell_attr` the `layer_attr`.
    """
    name = current().name_or_next(name, "lstm")
    projection = full_matrix_projection(input, 4 * checks.whole("size", size), mat_param_attr)
    gates = mixed_layer(input=projection, name=f"lstm_transform_{name}", layer_attr=mixed_layer_attr)
    attrs = bias_param_attr, inner_param_attr, lstm_cell_attr
    return lstmemory(gates, name, reverse, act, gate_act, size, state_act, *attrs)


def simple_gru2(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: ParamAttr | None = None,
    mixed_bias_attr: BiasAttr = None,
    gru_param_attr: ParamAttr | None = None,
    gru_bias_attr: BiasAttr = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    mixed_layer_attr: ExtraAttr | None = None,
    gru_cell_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A GRU of `size` units over a sequence of vectors of any size. It gives a row for each step.

    It is the linear projection `<name>_transform`, which takes the `mixed_` arguments, and then `grumemory`,
    which takes the others.
    """
    name = current().name_or_next(name, "simple_gru2")
    projection = full_matrix_projection(input, 3 * checks.whole("size", size), mixed_param_attr)
    gates = mixed_layer(
        0, projection, f"{name}_transform", bias_attr=mixed_bias_attr, layer_attr=mixed_layer_attr
    )
    return grumemory(gates, name, reverse, act, gate_act, size, gru_bias_attr, gru_param_attr, gru_cell_attr)


def simple_gru(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: ParamAttr | None = None,
    mixed_bias_param_attr: BiasAttr = None,
    mixed_layer_attr: ExtraAttr | None = None,
    gru_bias_attr: BiasAttr = None,
    gru_param_attr: ParamAttr | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    gru_layer_attr: ExtraAttr | None = None,
    naive: bool = False,
) -> LayerOutput:
    """The same network as `simple_gru2`, with the parameter names that v1 gave it, so that v1's models load.

    The GRU's parameters are `_<name>@<name>_recurrent_group.w0` and `.wbias`. `naive` has no effect.
    """
    if naive:
        current().ignored.append("naive")
    name = current().name_or_next(name, "simple_gru")
    stem = f"_{name}@{name}_recurrent_group"
    weight, bias = _named(gru_param_attr or ParamAttr(), f"{stem}.w0"), gru_bias_attr
    if bias is None or bias is True:
        bias = ParamAttr(initial_std=0)
    return simple_gru2(
        *(input, size, name, reverse, mixed_param_attr, mixed_bias_param_attr),
        *(weight, bias and _named(bias, f"{stem}.wbias"), act, gate_act, mixed_layer_attr, gru_layer_attr),
    )


def _named(attr: ParamAttr, default_name: str) -> ParamAttr:
    named = ParamAttr()
    named.attr = {"parameter_name": default_name, **weight_attributes(attr)}
    return named


def _bidirectional(function_name: str, one_way: Callable[..., LayerOutput]) -> Callable[..., LayerOutput]:
    passed_on = [
        key for key in signature(one_way).parameters if key not in ("input", "size", "name", "reverse")
    ]
    known = [f"{side}_{key}" for side in ("fwd", "bwd") for key in passed_on]

    def network(
        input: LayerOutput,
        size: int,
        name: str | None = None,
        return_seq: bool = False,
        *,
        last_seq_attr: ExtraAttr | None = None,
        first_seq_attr: ExtraAttr | None = None,
        concat_attr: ExtraAttr | None = None,
        concat_act: BaseActivation | None = None,
        **sides: Any,
    ) -> LayerOutput:
        """Runs over a sequence in both directions, and sets the two results side by side: 2·`size` values.

        The directions are `<name>_fw` and the reversed `<name>_bw`. Each is a `simple_lstm` in
        `bidirectional_lstm`, and a `simple_gru2` in `bidirectional_gru`. That function's keywords go to one
        direction if they start with `fwd_` or `bwd_`, as in `fwd_act`.

        The output is one row for each sequence, from the step that each direction runs last. With
        `return_seq` it has a row for every step.
        """
        for key in sides:
            if key not in known:
                raise ConfigError(f"{function_name}() has no keyword {key!r}{did_you_mean(key, known)}")
        name = current().name_or_next(name, function_name)
        forward, backward = (
            one_way(
                input, size, f"{name}_{suffix}", reverse, **{key: sides.get(side + key) for key in passed_on}
            )
            for suffix, side, reverse in (("fw", "fwd_", False), ("bw", "bwd_", True))
        )
        if not return_seq:
            forward = last_seq(forward, f"{name}_fw_last", layer_attr=last_seq_attr)
            backward = first_seq(backward, f"{name}_bw_last", layer_attr=first_seq_attr)
        return concat_layer([forward, backward], concat_act, name, concat_attr)

    network.__qualname__ = function_name  # for Python's messages about wrong arguments
    return network


bidirectional_lstm = _bidirectional("bidirectional_lstm", simple_lstm)
bidirectional_gru = _bidirectional("bidirectional_gru", simple_gru2)
