"""Data layers. A reader fills them, so they have no arithmetic."""

from collections.abc import Sequence

from paddle_lite.data.batch import SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, checks
from paddle_lite.nn.activations import is_plain
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import LAYER_TYPES, LayerType


def _define(
    layer: Declaration,
    height: int | None = None,
    width: int | None = None,
    keyed: bool = False,
    fields: int = 0,
) -> SizeAndOptions:
    if checks.boolean("keyed", keyed):
        if layer.size or height or width:
            raise ConfigError("it takes any key, so it has no size, height or width")
        return 0, {"keyed": True, "fields": checks.whole("fields", fields, least=0)}
    if fields:
        raise ConfigError("fields needs keyed=True")
    size = layer.required_size()
    if height or width:
        height, width = checks.whole("height", height), checks.whole("width", width)
        if size % (height * width):
            raise ConfigError(f"its size {size} is not a whole number of channels of {height} x {width}")
        layer.model.images[layer.name] = size // (height * width), height, width
    return size, {}


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    (given,) = inputs  # A data layer's one input is what the reader gives it.
    if given.kind == "dense" and layer.options.get("keyed"):
        raise ConfigError(f"data layer {layer.name!r} takes keys, but its data has dense values")
    if given.kind == "dense" and given.dim != layer.size:
        raise ConfigError(
            f"data layer {layer.name!r} has size {layer.size}, but its data has {given.dim} values"
        )
    if not is_plain(layer):
        raise ConfigError(
            f"data layer {layer.name!r} takes no activation, dropout or clipping; put an addto layer after it"
        )
    return given


LAYER_TYPES["data"] = LayerType(define=_define, output=_output, inputs=(0, 0), activates=False)
