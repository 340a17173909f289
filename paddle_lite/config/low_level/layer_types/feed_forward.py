"""Layers that work on each row alone."""

from paddle_lite.config.draft import ImageShape, current
from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.errors import ConfigError
from paddle_lite.job import LayerInput, checks


@layer_type("data", inputs=(0, 0), activates=False)
def data(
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
        current().images[layer.name] = size // (height * width), height, width
    return size, {}


@layer_type("fc", bias=True, takes_keys=True)
def fully_connected(layer: Declaration) -> SizeAndOptions:
    size = layer.required_size()
    for index, each in enumerate(layer.inputs):
        layer.connections[index] = LayerInput(each.layer.name, layer.weight(index, each.layer.size, size))
    return size, {}


@layer_type("addto", bias=True)
def addto(layer: Declaration) -> SizeAndOptions:
    if shapes := _image_shapes(layer):
        current().images[layer.name] = shapes[0]
    return layer.common_size(), {}


@layer_type("concat", bias=False)
def concat(layer: Declaration) -> SizeAndOptions:
    shapes = _image_shapes(layer)
    if len(shapes) == len(layer.inputs) and len({shape[1:] for shape in shapes}) == 1:
        current().images[layer.name] = sum(shape[0] for shape in shapes), *shapes[0][1:]
    return sum(each.layer.size for each in layer.inputs), {}


def _image_shapes(layer: Declaration) -> list[ImageShape]:
    return [shape for each in layer.inputs if (shape := current().images.get(each.layer.name))]


@layer_type("cos", inputs=(2, 2))
def cosine(layer: Declaration, cos_scale: float = 1) -> SizeAndOptions:
    layer.common_size()
    return 1, {"scale": checks.number("the scale", cos_scale)}


@layer_type("dot_prod", inputs=(2, 2), bias=False)
def dot_product(layer: Declaration) -> SizeAndOptions:
    layer.common_size()
    return 1, {}


@layer_type("factorization_machine", inputs=(1, 1), bias=False, takes_keys=True)
def factorization_machine(layer: Declaration, factor_size: int | None = None) -> SizeAndOptions:
    """A data layer's features get vectors of their own. Any other input is vectors side by side."""
    source, width = layer.inputs[0].layer, checks.whole("factor_size", factor_size)
    if source.type == "data":
        # Two fields are two features even if they hold the same key.
        options = {} if source.options.get("fields") else {"fold_repeats": True}
        layer.connections[0] = LayerInput(source.name, layer.weight(0, source.size, width), "each", options)
    elif source.size % width or source.size == width:
        raise ConfigError(f"{source.name!r} has size {source.size}, which is not several vectors of {width}")
    return 1, {"factor_size": width}


@layer_type("maxid", inputs=(1, 1), activates=False)
def max_id(layer: Declaration) -> SizeAndOptions:
    return 1, {}
