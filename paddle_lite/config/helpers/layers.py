"""Feed-forward layers, and the model's inputs and outputs."""

from typing import Any

from paddle_lite.compat import unsupported
from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.graph import layers_behind
from paddle_lite.config.helpers.activations import BaseActivation, TanhActivation
from paddle_lite.config.helpers.attributes import (
    BiasAttr,
    ExtraAttr,
    ParamAttr,
    helper_layer,
    weight_attributes,
)
from paddle_lite.config.helpers.pooling import BasePoolingType
from paddle_lite.config.low_level.layer_types.costs import COST_TYPES
from paddle_lite.config.low_level.layers import Inputs, Outputs
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.config.low_level.projections import FieldsProjection, Projection, TableProjection
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = [
    "addto_layer",
    "concat_layer",
    "cos_sim",
    "data_layer",
    "dot_prod_layer",
    "dropout_layer",
    "embedding_layer",
    "factorization_machine",
    "fc_layer",
    "inputs",
    "maxid_layer",
    "outputs",
]


def data_layer(
    name: str,
    size: int = 0,
    height: int | None = None,
    width: int | None = None,
    layer_attr: ExtraAttr | None = None,
    *,
    keyed: bool = False,
    fields: int = 0,
) -> LayerOutput:
    """A `keyed` layer holds bags of any 64-bit keys. With `fields`, each bag has exactly that many."""
    keys: dict[str, Any] = {"size": size, "height": height, "width": width, "keyed": keyed, "fields": fields}
    return helper_layer(name, "data", "data", [], layer_attr=layer_attr, **keys)


def fc_layer(
    input: Any,
    size: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | list[ParamAttr] | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    layers = checks.as_list(input)
    attrs = param_attr if isinstance(param_attr, list | tuple) else [param_attr] * len(layers)
    if len(attrs) != len(layers):
        raise ConfigError(f"fc_layer has {len(layers)} inputs, but param_attr lists {len(attrs)}")
    return helper_layer(
        name,
        "fc_layer",
        "fc",
        [Input(layer, **weight_attributes(attr)) for layer, attr in zip(layers, attrs, strict=True)],
        size=size,
        act=act or TanhActivation(),
        bias_attr=True if bias_attr is None else bias_attr,
        layer_attr=layer_attr,
    )


def embedding_layer(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
    *,
    pooling_type: BasePoolingType | None = None,
) -> LayerOutput:
    """Fields give their rows side by side, and other bags their sum. `pooling_type` pools either."""
    attributes, size = weight_attributes(param_attr), checks.whole("size", size)
    table: Projection
    if pooling_type is not None:
        pooling = checks.instance("pooling_type", pooling_type, BasePoolingType, "AvgPooling()")
        if pooling.layer_type != "average":
            raise ConfigError("a bag is pooled by SumPooling(), AvgPooling() or SquareRootNPooling()")
        table = TableProjection(input, size, pooling.keys["average_strategy"], **attributes)
    elif current().layer(input).options.get("fields"):
        table = FieldsProjection(input, size, **attributes)
    else:
        table = TableProjection(input, size, **attributes)
    return helper_layer(name, "embedding", "mixed", table, layer_attr=layer_attr)


def concat_layer(
    input: Any,
    act: BaseActivation | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
    bias_attr: BiasAttr = None,
) -> LayerOutput:
    type = "concat2" if any(isinstance(each, Projection) for each in checks.as_list(input)) else "concat"
    return helper_layer(name, "concat", type, input, act=act, bias_attr=bias_attr, layer_attr=layer_attr)


def addto_layer(
    input: Any,
    act: BaseActivation | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    return helper_layer(name, "addto", "addto", input, act=act, bias_attr=bias_attr, layer_attr=layer_attr)


def dropout_layer(input: LayerOutput, dropout_rate: float, name: str | None = None) -> LayerOutput:
    return helper_layer(name, "dropout", "addto", [input], drop_rate=dropout_rate)


def cos_sim(
    a: LayerOutput,
    b: LayerOutput,
    scale: float = 1,
    size: int = 1,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    if size != 1:
        raise ConfigError(unsupported.refusal("cos_sim with a size other than 1"))
    return helper_layer(name, "cos_sim", "cos", [a, b], cos_scale=scale, layer_attr=layer_attr)


def dot_prod_layer(
    input1: LayerOutput, input2: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    return helper_layer(name, "dot_prod_layer", "dot_prod", [input1, input2], layer_attr=layer_attr)


def factorization_machine(
    input: LayerOutput,
    factor_size: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The sum of the dot products of all pairs of vectors, each of `factor_size` values.

    Each feature of a sparse data layer gets one. Any other `input` holds them side by side.
    """
    has_weight = param_attr is not None or current().layer(input).type == "data"
    source, type = (
        Input(input, **weight_attributes(param_attr) if has_weight else {}),
        "factorization_machine",
    )
    return helper_layer(name, type, type, source, factor_size=factor_size, act=act, layer_attr=layer_attr)


def maxid_layer(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    return helper_layer(name, "maxid_layer", "maxid", input, layer_attr=layer_attr)


def inputs(layers: Any, *more: LayerOutput) -> None:
    """Fixes the order of a sample's slots."""
    Inputs(*checks.as_list(layers), *more)


def outputs(layers: Any, *more: LayerOutput) -> None:
    """Without an earlier `inputs`, it also orders the slots. Then, if a classification or squared-error cost
    lies at or behind the given layers, the costs alone become the outputs.
    """
    draft = current()
    names = [draft.layer(each).name for each in (*checks.as_list(layers), *more)]
    if not draft.inputs:
        draft.slot_order_roots += names
        costs = {each.name: each.type for each in layers_behind(draft, names) if each.type in COST_TYPES}
        if {"multi-class-cross-entropy", "square_error"} & set(costs.values()):
            dropped = [name for name in names if name not in costs]
            draft.ignored += [f"output {name} (the costs are the outputs)" for name in dropped]
            names = list(costs)
    Outputs(*(name for name in dict.fromkeys(names) if name not in draft.outputs))
