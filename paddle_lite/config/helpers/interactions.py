"""Layers in which features meet: arithmetic between layers, crossing, and attention."""

from numbers import Real
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.activations import LinearActivation
from paddle_lite.config.helpers.attributes import ExtraAttr, ParamAttr, helper_layer, weight_attributes
from paddle_lite.config.helpers.layers import fc_layer
from paddle_lite.config.helpers.scaling import slope_intercept_layer
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = ["attention_layer", "cross_layer"]


def arithmetic(type: str, left: Any, right: Any) -> LayerOutput:
    """The layer that `+`, `-` or `*` stands for. `type` is "plus", "minus" or "times"."""
    if isinstance(left, LayerOutput) and isinstance(right, LayerOutput):
        return helper_layer(None, type, type, [left, right])
    layer, number = (left, right) if isinstance(left, LayerOutput) else (right, left)
    if not isinstance(number, Real):
        raise ConfigError(f"+, - and * combine a layer with a layer or a number, not with {number!r:.60}")
    if type == "times":
        return slope_intercept_layer(layer, slope=float(number))
    left_sign, right_sign = (1, -1) if type == "minus" else (1, 1)
    slope, sign = (left_sign, right_sign) if layer is left else (right_sign, left_sign)
    return slope_intercept_layer(layer, slope=slope, intercept=sign * float(number))


def cross_layer(
    first: LayerOutput,
    input: LayerOutput,
    rank: int | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """One layer of DCN-V2's cross network (Wang and others, 2021): `first` ⊙ (x·W + bias) + x.

    `first` is the network's input, such as the fields' vectors, and `input` is x. So each further layer adds
    interactions of one more order:

        crossed = vectors
        for _ in range(3):
            crossed = cross_layer(vectors, crossed)

    With `rank`, W is the product of two matrices of that rank, which is far cheaper for wide inputs. Both
    take `param_attr`, so it should then give no name.
    """
    name, linear = current().name_or_next(name, "cross_layer"), LinearActivation()
    inner = input
    if rank is not None:
        inner = fc_layer(input, checks.whole("rank", rank), linear, f"{name}_down", param_attr, False)
    gate = fc_layer(inner, current().layer(input).size, linear, f"{name}_gate", param_attr)
    product = helper_layer(f"{name}_product", "", "times", [first, gate])
    return helper_layer(name, "", "plus", [product, input], layer_attr=layer_attr)


def attention_layer(
    input: LayerOutput,
    query: LayerOutput,
    steps: int | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Pools the vectors of a history, and gives most weight to those that are most like `query`.

        items = ParamAttr(name="items")
        candidate = embedding_layer(key_columns("item", name="item"), 16, param_attr=items)
        interest = attention_layer(sequence_column("history", space="item"), candidate, param_attr=items)

    `input` is a `sequence_column`, or a data layer with a sequence of ids. The layer looks up a vector hₜ of
    the query's size for each of the last `steps` ids, and gives Σ aₜ·hₜ with a = softmax(hₜ·q/√size). An
    empty history gives zeros. `steps` is the column's `longest` by default.

    Put an `fc_layer` on the query to learn what counts as alike. The low-level type is `attention`.
    """
    sources = [Input(input, **weight_attributes(param_attr)), query]
    return helper_layer(name, "attention_layer", "attention", sources, steps=steps, layer_attr=layer_attr)
