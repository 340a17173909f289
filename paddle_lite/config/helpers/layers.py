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
    weighted_inputs,
)
from paddle_lite.config.helpers.pooling import BasePoolingType
from paddle_lite.config.low_level.layers import Inputs, Outputs
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.config.low_level.projections import FieldsProjection, Projection, TableProjection
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.nn.layer import type_of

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
    """An input of the model, which the data source fills. For CSV, use `key_columns` and the like.

    - `size` is the length of a dense or sparse vector, or the number of different ids.
    - `height` and `width` say that the values are images of that shape, in channel, height, width order.
    - With `keyed=True` it holds bags of any 64-bit keys, and has no size. A weight that it feeds is a keyed
      table.
    - With `fields` too, each bag has exactly that many keys, in order.

    Ids, sparse vectors and keys can feed `fc_layer`, `embedding_layer` and full-matrix or table projections.
    Sparse vectors and keys can feed `factorization_machine`, and ids and sparse vectors can be labels. Any
    other use is refused before training starts.
    """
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
    """A fully connected layer: act(Σ xᵢ·Wᵢ + bias), over one input or a list of them.

    - Each input has a weight of `[its size, size]`. `param_attr` is one `ParamAttr` for all, or a list with
      one for each.
    - `act` is **tanh** by default. Pass `LinearActivation()` for none.
    - There is a bias, which starts at 0, unless `bias_attr=False`.

    For ids, sparse vectors or keys, x·W is the sum of the rows that they name, each times its value. A weight
    that is read only in this way, straight from data layers, is a table: a step reads and updates just the
    rows in the batch. A weight that also has another use, such as an embedding tied to an output layer, is
    dense, and a step costs its whole size.
    """
    return helper_layer(
        name,
        "fc_layer",
        "fc",
        weighted_inputs("fc_layer", input, param_attr),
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
    """Looks up a learned vector of `size` values for each id or key. It has no bias or activation.

    | `input` holds | Output |
    |---|---|
    | one id, or a sequence of ids | the vector of each id, and zeros for the id -1 |
    | a bag of keys, or a sparse vector | the sum of their vectors |
    | F fields | their vectors side by side: F·`size` values from one lookup |

    `pooling_type` pools a bag or fields into one vector instead. It is `SumPooling()`, `AvgPooling()` or
    `SquareRootNPooling()`. To pool a sequence, use `pooling_layer`.
    """
    attributes, size = weight_attributes(param_attr), checks.whole("size", size)
    table: Projection
    if pooling_type is not None:
        pooling = checks.instance("pooling_type", pooling_type, BasePoolingType, "AvgPooling()")
        if "average_strategy" not in pooling.keys:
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
    """Sets a list of layers, or a list of projections, side by side. Its size is the sum of theirs.

    It has no bias or activation by default. Images of one height and width are joined as channels. The
    low-level types are `concat` for layers and `concat2` for projections.
    """
    type = "concat2" if any(isinstance(each, Projection) for each in checks.as_list(input)) else "concat"
    return helper_layer(name, "concat", type, input, act=act, bias_attr=bias_attr, layer_attr=layer_attr)


def addto_layer(
    input: Any,
    act: BaseActivation | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Adds layers of one size, element by element. It has no weights, and by default no bias or activation.

    With one input, it applies a bias or an activation to a layer. The low-level type is `addto`.
    """
    return helper_layer(name, "addto", "addto", input, act=act, bias_attr=bias_attr, layer_attr=layer_attr)


def dropout_layer(input: LayerOutput, dropout_rate: float, name: str | None = None) -> LayerOutput:
    """Zeroes each value with probability `dropout_rate` in training, and scales by 1 − that in testing.

    `layer_attr=ExtraAttr(drop_rate=...)` on the layer before does the same with no further layer.
    """
    return helper_layer(name, "dropout", "addto", [input], drop_rate=dropout_rate)


def cos_sim(
    a: LayerOutput,
    b: LayerOutput,
    scale: float = 1,
    size: int = 1,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The cosine similarity of two layers of one size: `scale`·a·b/(|a||b|), and 0 if either is all zeros.

    `size` must be 1. The low-level type is `cos`, with the key `cos_scale`.
    """
    if size != 1:
        raise ConfigError(unsupported.refusal("cos_sim with a size other than 1"))
    return helper_layer(name, "cos_sim", "cos", [a, b], cos_scale=scale, layer_attr=layer_attr)


def dot_prod_layer(
    input1: LayerOutput, input2: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """The dot product of two layers of one size, row by row. Its low-level type is `dot_prod`."""
    return helper_layer(name, "dot_prod_layer", "dot_prod", [input1, input2], layer_attr=layer_attr)


def factorization_machine(
    input: LayerOutput,
    factor_size: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The pairwise term of a factorization machine: Σ vᵢ·vⱼ over all pairs i < j of a row's vectors.

    On a sparse or keyed data layer, each feature gets a learned vector of `factor_size` values, which the
    feature's value scales. An index that a bag repeats is one feature, with the sum of its values, but two
    fields always make a pair.

    Any other `input` holds the vectors side by side, as `embedding_layer` gives them for fields. The layer
    then has no weight, which lets a deep network share the vectors.

    The output has size 1. Add it to an `fc_layer` of size 1 for the model's linear term.
    """
    has_weight = param_attr is not None or current().layer(input).is_data
    source = Input(input, **weight_attributes(param_attr) if has_weight else {})
    type = "factorization_machine"
    return helper_layer(name, type, type, source, factor_size=factor_size, act=act, layer_attr=layer_attr)


def maxid_layer(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """The index of each row's largest column, such as the likeliest class. It has no gradient.

    The low-level type is `maxid`.
    """
    return helper_layer(name, "maxid_layer", "maxid", input, layer_attr=layer_attr)


def inputs(layers: Any, *more: LayerOutput) -> None:
    """Lists the data layers in the order of a sample's slots, for sources that fill them by position.

    Without it, the order is that of a **depth-first walk from the outputs**, and not the order of
    declaration. Other data layers in use follow.
    """
    Inputs(*checks.as_list(layers), *more)


def outputs(layers: Any, *more: LayerOutput) -> None:
    """Names the layers whose sum is the logged cost. Without it, every cost layer is an output.

    Scoring writes the outputs, with each cost replaced by the prediction that it judges. As in v1, every cost
    layer that has its data trains the model, whether or not it is an output.

    With no `inputs` before it, this also orders the slots. In that case, if a classification or squared-error
    cost lies at or behind the given layers, the costs alone become the outputs.
    """
    draft = current()
    names = [draft.layer(each).name for each in (*checks.as_list(layers), *more)]
    if not draft.inputs:
        draft.slot_order_roots += names
        costs = {each.name: each for each in layers_behind(draft, names) if type_of(each).is_cost}
        if any(type_of(each).is_main_cost for each in costs.values()):
            dropped = [name for name in names if name not in costs]
            draft.ignored += [f"output {name} (the costs are the outputs)" for name in dropped]
            names = list(costs)
    Outputs(*(name for name in dict.fromkeys(names) if name not in draft.outputs))
