"""Layers that reduce a sequence to one row, or repeat a row along a sequence."""

from dataclasses import dataclass
from typing import Any

from paddle_lite.compat import unsupported
from paddle_lite.config.draft import LayerOutput
from paddle_lite.config.helpers.attributes import BiasAttr, ExtraAttr, helper_layer
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = [
    "AggregateLevel",
    "AvgPooling",
    "BasePoolingType",
    "ExpandLevel",
    "MaxPooling",
    "SquareRootNPooling",
    "SumPooling",
    "expand_layer",
    "first_seq",
    "last_seq",
    "pooling_layer",
]


class AggregateLevel:
    """The values of `agg_level`, which says how a nested sequence is pooled.

    - `TO_NO_SEQUENCE`, also named `EACH_TIMESTEP`, pools the whole sample into one row. Its low-level name is
      `non-seq`.
    - `TO_SEQUENCE`, also named `EACH_SEQUENCE`, pools each inner sequence and leaves a sequence. Its
      low-level name is `seq`.
    """

    TO_NO_SEQUENCE = EACH_TIMESTEP = "non-seq"
    TO_SEQUENCE = EACH_SEQUENCE = "seq"


class ExpandLevel:
    """The values of `expand_level`, which says what `expand_layer` repeats.

    - `FROM_NO_SEQUENCE`, also named `FROM_TIMESTEP`, repeats a sample's one row for all its steps.
    - `FROM_SEQUENCE` repeats each step of a sequence along the matching inner sequence of a nested one.
    """

    FROM_NO_SEQUENCE = FROM_TIMESTEP = AggregateLevel.TO_NO_SEQUENCE
    FROM_SEQUENCE = AggregateLevel.TO_SEQUENCE


@dataclass(frozen=True)
class BasePoolingType:
    """What `MaxPooling()`, `AvgPooling()`, `SumPooling()` and `SquareRootNPooling()` return."""

    layer_type: str
    keys: dict[str, Any]


def MaxPooling(output_max_index: bool | None = None) -> BasePoolingType:
    """Pools a sequence or an image's window by each column's maximum. `output_max_index` is not supported."""
    if output_max_index:
        raise ConfigError(unsupported.refusal("output_max_index"))
    return BasePoolingType("max", {})


def AvgPooling(strategy: str = "average") -> BasePoolingType:
    """Pools a sequence, a bag or an image's window by its mean.

    For a sequence or a bag, `strategy` may also be `"sum"` or `"squarerootn"`.
    """
    return BasePoolingType("average", {"average_strategy": strategy})


def SumPooling() -> BasePoolingType:
    """Pools a sequence or a bag by its sum."""
    return AvgPooling("sum")


def SquareRootNPooling() -> BasePoolingType:
    """Pools a sequence or a bag of n rows by its sum divided by √n."""
    return AvgPooling("squarerootn")


def pooling_layer(
    input: LayerOutput,
    pooling_type: BasePoolingType | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Reduces each sequence to one row. An empty sequence gives zeros.

    - `pooling_type` is `MaxPooling()`, the default, `AvgPooling()`, `SumPooling()` or `SquareRootNPooling()`.
    - `agg_level` is an `AggregateLevel`, for nested sequences.
    - A `stride` is not supported.

    An embedding that feeds only a mean or a sum is pooled inside the lookup, which is faster. For that it
    must have no bias, activation, dropout or error clipping, and must not be an output.

    The low-level types are `max` and `average`, with the keys `trans_type` and `average_strategy`.
    """
    pooling = checks.instance("pooling_type", pooling_type or MaxPooling(), BasePoolingType, "AvgPooling()")
    keys = {"trans_type": agg_level, "stride": stride, **pooling.keys}
    return helper_layer(
        name, "seq_pooling", pooling.layer_type, input, bias_attr=bias_attr, layer_attr=layer_attr, **keys
    )


def last_seq(
    input: LayerOutput,
    name: str | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The last row of each sequence, or zeros if it is empty. Its low-level type is `seqlastins`.

    `agg_level` is an `AggregateLevel`, for nested sequences. A `stride` is not supported.
    """
    return helper_layer(
        name, "last_seq", "seqlastins", input, trans_type=agg_level, stride=stride, layer_attr=layer_attr
    )


def first_seq(
    input: LayerOutput,
    name: str | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The first row of each sequence, or zeros if it is empty. Its low-level type is `seqfirstins`.

    `agg_level` is an `AggregateLevel`, for nested sequences. A `stride` is not supported.
    """
    return helper_layer(
        name, "first_seq", "seqfirstins", input, trans_type=agg_level, stride=stride, layer_attr=layer_attr
    )


def expand_layer(
    input: LayerOutput,
    expand_as: LayerOutput,
    name: str | None = None,
    bias_attr: BiasAttr = False,
    expand_level: str = ExpandLevel.FROM_NO_SEQUENCE,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Repeats each row of `input` for every step of a sequence of `expand_as`, whose values it does not read.

    `expand_level` is an `ExpandLevel`, for nested sequences. The low-level type is `expand`, with the key
    `trans_type`.
    """
    keys: dict[str, Any] = {"trans_type": expand_level, "bias_attr": bias_attr, "layer_attr": layer_attr}
    return helper_layer(name, "expand_layer", "expand", [input, expand_as], **keys)
