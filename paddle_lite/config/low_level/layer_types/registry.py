"""What `Layer` asks of a layer type.

A type is a function. It gets the Declaration and the type's own keywords, checks the inputs, declares the
weights, and returns the layer's size and options.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from paddle_lite.config.draft import current
from paddle_lite.config.low_level.parameters import Input, declare_parameter
from paddle_lite.errors import ConfigError
from paddle_lite.job import LayerInput

SizeAndOptions = tuple[int, dict[str, Any]]
Define = TypeVar("Define", bound=Callable[..., SizeAndOptions])


@dataclass
class Declaration:
    name: str
    type: str  # a type with several names settles on one
    inputs: list[Input]
    size: int  # 0 if not given
    activation: str  # a type that applies it itself leaves "linear" here
    bias_size: int = 0  # 0: the layer's size
    bias_is_input: bool = False  # the type applies the bias itself, and gets it as a last input
    connections: dict[int, LayerInput] = field(default_factory=dict)  # by input; plain ones are left out
    further_inputs: list[LayerInput] = field(default_factory=list)  # they bring further parameters

    def weight(self, index: int, rows: int, width: int) -> str:
        return declare_parameter(f"_{self.name}.w{index}", rows, width, self.inputs[index].attributes)

    def required_size(self) -> int:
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

    def finished_inputs(self) -> tuple[LayerInput, ...]:
        finished = [
            self.connections.get(i, LayerInput(each.layer.name)) for i, each in enumerate(self.inputs)
        ]
        current().ignored += [
            f"{key} on input {connection.layer} of {self.name} (it has no weight)"
            for each, connection in zip(self.inputs, finished, strict=True)
            if connection.parameter is None
            for key in each.attributes
        ]
        return (*finished, *self.further_inputs)


@dataclass(frozen=True)
class LayerType:
    define: Callable[..., SizeAndOptions]
    fewest_inputs: int
    most_inputs: int | None
    bias: bool | None  # whether it has one by default; None: it takes no bias
    activates: bool  # whether it takes an activation and dropout
    takes_projections: bool
    takes_keys: bool
    takes_images: bool


LAYER_TYPES: dict[str, LayerType] = {}


def layer_type(
    *names: str,
    inputs: tuple[int, int | None] = (1, None),
    bias: bool | None = None,
    activates: bool = True,
    takes_projections: bool = False,
    takes_keys: bool = False,
    takes_images: bool = False,
) -> Callable[[Define], Define]:
    def register(define: Define) -> Define:
        LAYER_TYPES.update(
            dict.fromkeys(
                names,
                LayerType(define, *inputs, bias, activates, takes_projections, takes_keys, takes_images),
            )
        )
        return define

    return register


def check_input_count(count: int, fewest: int, most: int | None) -> None:
    if count < fewest or (most is not None and count > most):
        wanted = f"{fewest} or more" if most is None else " or ".join(map(str, range(fewest, most + 1)))
        raise ConfigError(f"the number of its inputs must be {wanted}, not {count}")
