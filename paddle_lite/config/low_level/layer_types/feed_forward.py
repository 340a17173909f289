"""Layers that work on each row alone."""

from paddle_lite.config import checks
from paddle_lite.config.draft import current
from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.job import LayerInput


@layer_type("data", inputs=(0, 0), activates=False)
def data(layer: Declaration, height: int | None = None, width: int | None = None) -> SizeAndOptions:
    current().ignored += [f"{key} of {layer.name}" for key in checks.given(height=height, width=width)]
    return layer.required_size(), {}


@layer_type("fc", bias=True)
def fully_connected(layer: Declaration) -> SizeAndOptions:
    size = layer.required_size()
    for index, each in enumerate(layer.inputs):
        layer.connections[index] = LayerInput(each.layer.name, layer.weight(index, each.layer.size, size))
    return size, {}


@layer_type("addto", bias=True)
def addto(layer: Declaration) -> SizeAndOptions:
    return layer.common_size(), {}


@layer_type("concat", bias=False)
def concat(layer: Declaration) -> SizeAndOptions:
    return sum(each.layer.size for each in layer.inputs), {}


@layer_type("cos", inputs=(2, 2))
def cosine(layer: Declaration, cos_scale: float = 1) -> SizeAndOptions:
    layer.common_size()
    return 1, {"scale": checks.number("the scale", cos_scale)}


@layer_type("maxid", inputs=(1, 1), activates=False)
def max_id(layer: Declaration) -> SizeAndOptions:
    return 1, {}
