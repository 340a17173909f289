"""What a layer type is, and what it is given to work with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer
from paddle_lite.nn.device import Device


@dataclass(slots=True)
class Context:
    """One batch's passage through the network."""

    device: Device
    weights: Mapping[str, Floats]
    pooled: Mapping[str, Floats]  # by lookup layer
    learned: frozenset[str]  # the parameters that are not static
    training: bool
    seed: int
    step: int
    first_sample: int
    trainers: int  # whose gradients a step sums
    carried: dict[str, Floats] | None  # by recurrent layer, the states that go from batch to batch
    before_error_clip: Callable[[Layer, Floats], None] | None
    d_statistics: dict[str, Floats] = field(default_factory=dict)  # the gradients that a forward pass gives
    d_weights: dict[str, Floats] = field(default_factory=dict)
    d_pooled: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Node:
    """A layer in its place in the graph."""

    layer: Layer
    type: "LayerType"
    inputs: tuple[str, ...]
    wanted: tuple[bool, ...]  # for each input: does something that learns lie behind it?
    learns: bool  # has this layer any gradient to compute?
    skips_activation: bool  # its first input's gradient is with respect to what that layer's activation got

    @property
    def place(self) -> str:
        return f"layer {self.layer.name!r}"


# Maps the output's gradient to those of the leading inputs, with None for any that is not wanted. Every
# array has one owner: `backward` may overwrite its argument, and gives up the arrays that it returns.
Backward: TypeAlias = Callable[[Floats], Sequence[Floats | None]]
# Computes a layer's linear part. It leaves its inputs alone and returns values that nothing else holds.
Forward: TypeAlias = Callable[[Context, Node, Sequence[Slot]], tuple[Slot, Backward]]
# Gives the type of a layer's output, or refuses its inputs.
OutputType: TypeAlias = Callable[[Layer, Sequence[SlotType]], SlotType]


@dataclass(frozen=True, slots=True)
class LayerType:
    forward: Forward
    output: OutputType
    is_cost: bool


LAYER_TYPES: dict[str, LayerType] = {}


def layer_type(*names: str, output: OutputType, is_cost: bool = False) -> Callable[[Forward], Forward]:
    def register(forward: Forward) -> Forward:
        LAYER_TYPES.update(dict.fromkeys(names, LayerType(forward, output, is_cost)))
        return forward

    return register


def accumulate(gradients: dict[str, Floats], name: str, gradient: Floats) -> None:
    """Adds to `gradients[name]`, taking `gradient` over if it is the first."""
    if name in gradients:
        gradients[name] += gradient
    else:
        gradients[name] = gradient


def require_dense(place: str, name: str, given: SlotType) -> None:
    if given.kind != "dense":
        held = "ids" if given.kind == "index" else "sparse vectors"
        raise ConfigError(
            f"{place} needs dense values, but {name!r} holds {held}; put an fc or embedding between them"
        )


def require_sequences(place: str, name: str, given: SlotType) -> None:
    if not given.depth:
        raise ConfigError(f"{place} needs sequences, but {name!r} holds none; give its data a _sequence type")


def row_by_row(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    """The output of a layer that turns each row of its dense inputs into one dense row."""
    for source, given in zip(layer.inputs, inputs, strict=True):
        require_dense(f"layer {layer.name!r}", source.layer, given)
    return SlotType("dense", layer.size, inputs[0].depth)
