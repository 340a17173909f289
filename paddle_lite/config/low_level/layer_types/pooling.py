"""Layers that reduce a sequence to one row."""

from paddle_lite.compat import unsupported
from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.config.low_level.projections import STRATEGIES
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks


@layer_type("max", "seqlastins", "seqfirstins", inputs=(1, 1), bias=False)
def select(layer: Declaration, trans_type: str = "non-seq", stride: int = -1) -> SizeAndOptions:
    if stride != -1:
        raise ConfigError(unsupported.refusal("pooling with a stride"))
    return layer.common_size(), {"level": checks.one_of("pooling level", trans_type, ("non-seq", "seq"))}


@layer_type("average", inputs=(1, 1), bias=False)
def average(
    layer: Declaration, average_strategy: str = "average", trans_type: str = "non-seq", stride: int = -1
) -> SizeAndOptions:
    size, options = select(layer, trans_type, stride)
    strategy = checks.one_of("average_strategy", average_strategy, STRATEGIES)
    return size, {"strategy": strategy, **options}
