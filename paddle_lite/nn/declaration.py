"""What a layer type's `define` function works with while a config runs."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar, Protocol, TypeAlias

from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Layer, LayerInput, checks
from paddle_lite.nn.geometry import Conv, Image, ImageShape, Norm, Pool
from paddle_lite.records import mutable_record

SizeAndOptions: TypeAlias = tuple[int, dict[str, Any]]


class ModelSoFar(Protocol):
    """The parts of a running config that a layer type may read and add to."""

    layers: dict[str, Layer]
    images: dict[str, ImageShape]  # by layer, where it is known
    ignored: list[str]  # the settings that have no effect, which the log names
    finishers: list[Callable[[Job], Job]]  # these add what needs the whole Job


class DeclaredInput:
    """One input as a config gives it. The dialect's `Input` and projections derive from this class."""

    layer: Layer
    attributes: dict[str, Any]  # of its weight
    geometry: Conv | Pool | Norm | Image | None
    projection: ClassVar[str | None] = None
    size: int = 0  # of a projection's output; 0 leaves that to the layer

    # For an output of that size, these give the shape of a projection's weight and what the Job stores of it.
    def weight_shape(self, size: int) -> tuple[int, int] | None:
        return None

    def options(self, size: int) -> dict[str, Any]:
        return {}


@mutable_record
class Declaration:
    """A layer that a config is declaring. Its type's `define` checks the inputs and adds the parameters."""

    name: str
    type: str  # a type with several names may settle on one
    inputs: list[DeclaredInput]
    size: int  # 0 if the config gives none
    activation: str  # a type that applies it itself leaves "linear" here
    model: ModelSoFar
    # Maps a default name, rows, a width and attributes to the name of the parameter.
    declare_parameter: Callable[[str, int, int, dict[str, Any]], str]
    bias_size: int = 0  # 0 stands for the layer's size
    applies_bias: bool = False  # the type adds the bias itself, and finds it under the role "bias"
    # With this, the bias is a table of one column. It becomes the weight of this further input.
    bias_lookup: LayerInput | None = None
    parameters: dict[str, str] = field(default_factory=dict)  # by role

    def __post_init__(self) -> None:
        self.connections = [LayerInput(each.layer.name) for each in self.inputs]

    def weight(
        self, index: int, rows: int, width: int, projection: str | None = None, **options: Any
    ) -> None:
        """Gives that input the weight `_<layer>.w<index>`, with the attributes that the config gave it."""
        source = self.inputs[index]
        name = self.declare_parameter(f"_{self.name}.w{index}", rows, width, source.attributes)
        self.connections[index] = LayerInput(source.layer.name, name, projection, options)

    def parameter(self, role: str, rows: int, width: int, **attributes: Any) -> None:
        """Gives the layer the parameter `_<layer>.<role>`. The attributes are those that `Input` takes."""
        rows, width = (
            checks.whole(f"the rows of {role!r}", rows),
            checks.whole(f"the width of {role!r}", width),
        )
        self.parameters[role] = self.declare_parameter(f"_{self.name}.{role}", rows, width, attributes)

    def required_size(self) -> int:
        """The size that the config gave, which it may not leave out."""
        if not self.size:
            raise ConfigError("it needs a size")
        return self.size

    def common_size(self, count: int | None = None) -> int:
        """The one size that its inputs, or the first `count` of them, must have."""
        layers = [each.layer for each in self.inputs[:count]]
        if len({layer.size for layer in layers}) > 1:
            sizes = ", ".join(f"{layer.name!r} has {layer.size}" for layer in layers)
            raise ConfigError(f"its inputs must have the same size, but {sizes}")
        return layers[0].size
