"""Layers that sum or join projections."""

from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.config.low_level.projections import Projection
from paddle_lite.errors import ConfigError
from paddle_lite.job import LayerInput


@layer_type("mixed", bias=True, takes_projections=True)
def mixed(layer: Declaration) -> SizeAndOptions:
    projections = _projections(layer)
    size = layer.size or next((each.size for each in projections if each.size), 0) or layer.required_size()
    for index, projection in enumerate(projections):
        if projection.size not in (0, size):
            raise ConfigError(
                f"its size is {size}, but the projection of {projection.layer.name!r} gives {projection.size}"
            )
        _connect(layer, index, projection, size)
    return size, {}


@layer_type("concat2", bias=False, takes_projections=True)
def concat_projections(layer: Declaration) -> SizeAndOptions:
    projections = _projections(layer)
    for index, projection in enumerate(projections):
        if not projection.size:
            raise ConfigError(f"the projection of {projection.layer.name!r} needs a size")
        _connect(layer, index, projection, projection.size)
    return sum(each.size for each in projections), {}


def _projections(layer: Declaration) -> list[Projection]:
    return [each for each in layer.inputs if isinstance(each, Projection)]


def _connect(layer: Declaration, index: int, projection: Projection, size: int) -> None:
    shape = projection.weight_shape(size)
    weight = layer.weight(index, *shape) if shape else None
    options = projection.options(size)
    layer.connections[index] = LayerInput(projection.layer.name, weight, projection.kind, options)
