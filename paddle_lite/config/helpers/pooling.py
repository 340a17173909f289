"""Layers that reduce a sequence to one row."""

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
    "MaxPooling",
    "SquareRootNPooling",
    "SumPooling",
    "first_seq",
    "last_seq",
    "pooling_layer",
]


class AggregateLevel:
    """Whether a nested sequence gives one row, or one for each inner sequence."""

    TO_NO_SEQUENCE = EACH_TIMESTEP = "non-seq"
    TO_SEQUENCE = EACH_SEQUENCE = "seq"


@dataclass(frozen=True)
class BasePoolingType:
    layer_type: str
    keys: dict[str, Any]


def MaxPooling(output_max_index: bool | None = None) -> BasePoolingType:
    if output_max_index:
        raise ConfigError(unsupported.refusal("output_max_index"))
    return BasePoolingType("max", {})


def AvgPooling(strategy: str = "average") -> BasePoolingType:
    return BasePoolingType("average", {"average_strategy": strategy})


def SumPooling() -> BasePoolingType:
    return AvgPooling("sum")


def SquareRootNPooling() -> BasePoolingType:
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
    return helper_layer(
        name, "first_seq", "seqfirstins", input, trans_type=agg_level, stride=stride, layer_attr=layer_attr
    )
