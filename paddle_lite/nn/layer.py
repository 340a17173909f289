"""What a layer type is, and what it is given to work with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from hashlib import blake2b
from typing import Any, NoReturn, TypeAlias, cast

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Layer, checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.device import Device
from paddle_lite.records import mutable_record, record


class RandomKey(int):
    """A 64-bit key for a device's random numbers. It remembers what it is for, so a replay can ask again."""

    _purpose: tuple[object, ...]

    def __new__(cls, seed: int, step: int, *parts: object) -> "RandomKey":
        identity = " ".join(map(str, (seed, step, *parts))).encode()
        key = super().__new__(cls, int.from_bytes(blake2b(identity, digest_size=8).digest(), "little"))
        key._purpose = seed, *parts
        return key

    def at_step(self, step: int) -> int:
        """The key for the same purpose in another step."""
        seed, *parts = self._purpose
        return RandomKey(cast(int, seed), step, *parts)


@mutable_record(slots=True)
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
    threads: int  # for work that stays on the host
    d_statistics: dict[str, Floats] = field(default_factory=dict)  # the gradients that a forward pass gives
    d_weights: dict[str, Floats] = field(default_factory=dict)
    d_pooled: dict[str, Floats] = field(default_factory=dict)

    def random_key(self, *parts: object) -> int:
        """A 64-bit key for the device's random numbers, which depends on the seed, the step and `parts`."""
        return RandomKey(self.seed, self.step, *parts)


@record(slots=True)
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


def row_by_row(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    """The output of a layer that turns each row of its dense inputs into one dense row."""
    for source, given in zip(layer.inputs, inputs, strict=True):
        require_dense(f"layer {layer.name!r}", source.layer, given)
    return SlotType("dense", layer.size, inputs[0].depth)


def _plain_size(layer: Declaration) -> SizeAndOptions:
    return 1 if LAYER_TYPES[layer.type].is_cost else layer.common_size(), {}


def _not_computed(context: Context, node: Node, inputs: Sequence[Slot]) -> NoReturn:
    raise AssertionError(f"{node.place} has no arithmetic, so it belongs in no plan")


@record(slots=True)
class LayerType:
    """All that the rest of the program knows about one type of layer."""

    forward: Forward = _not_computed
    output: OutputType = row_by_row
    # Gets the Declaration and the type's own keywords. It checks the inputs, declares the parameters, and
    # returns the layer's size and options. A type with None cannot be named in a config.
    define: Callable[..., SizeAndOptions] | None = _plain_size

    # What a config may give it.
    inputs: tuple[int, int | None] = (1, None)  # the fewest and the most
    bias: bool | None = None  # whether it has one by default; with None, it takes none
    activates: bool = True  # whether it takes an activation and dropout, which a cost never does
    takes_projections: bool = False
    takes_keys: bool = False
    takes_images: bool = False

    # What it means as a cost.
    is_cost: bool = False
    # Behind this activation, it gives the gradient of the activation's input, which never vanishes.
    matching_activation: str | None = None
    is_main_cost: bool = False  # as in v1, `outputs` keeps only the costs if it finds one of these
    is_contrastive: bool = False  # it trains its own parameters by sampling, and nothing below it
    # Makes the layer that scoring computes in its place, if its first input is no prediction.
    scored_as: Callable[[Layer], Layer] | None = None

    # What it does with its inputs.
    aligned_inputs: int | None = None  # how many of the first meet row by row; with None, all do
    projection: str | None = None  # of an input that names none
    joins_lookup: bool = False  # the lookup of an embedding that it alone reads can do its pooling
    passes_gradient_at_zero: bool = False  # so the weights before it can learn from a start at 0
    scores_depend_on_batch: Callable[[Layer], bool] = lambda layer: False
    runs_in_reverse: Callable[[Layer], bool] = lambda layer: (
        False
    )  # so it cannot carry state to the next batch
    # Given a way to read parameters, returns the layer that it filters and one filter for each of its units.
    filters: Callable[[Layer, Callable[[str], Floats]], tuple[str, Array] | None] = lambda layer, read: None

    # The roles of some of its named parameters.
    statistics: tuple[str, ...] = ()  # the forward pass moves these, and the cost has no gradient for them
    per_trainer: tuple[str, ...] = ()  # these have a row for each sample of a cluster's joint batch
    biases: tuple[str, ...] = ()  # other programs' files hold these as vectors


LAYER_TYPES: dict[str, LayerType] = {}


def is_built_in(name: str) -> bool:
    """Whether paddle-lite itself declares the layer type of that name."""
    return name in LAYER_TYPES and LAYER_TYPES[name].forward.__module__.startswith("paddle_lite.")


def layer_type(*names: str, **traits: Any) -> Callable[[Forward], Forward]:
    """Declares a type of layer, with the decorated function as its `forward`.

    `traits` are the other fields of `LayerType`. A user's type may be declared again, as it is each time
    that its config runs, but a built-in one may not.
    """

    for name in names:
        if is_built_in(checks.text("a layer type's name", name)):
            raise ConfigError(f"the layer type {name!r} is built in; give yours another name")

    def register(forward: Forward) -> Forward:
        LAYER_TYPES.update(dict.fromkeys(names, LayerType(forward, **traits)))
        return forward

    return register


def _refuse_unknown(layer: Layer, inputs: Sequence[SlotType]) -> NoReturn:
    raise ConfigError(
        f"layer {layer.name!r} has the unknown type {layer.type!r}. If it is your own, name the config that "
        "declares or imports it, since nothing in a checkpoint is run: `paddle-lite predict --config=FILE` "
        f"or `paddle_lite.load(model, config=FILE)`{did_you_mean(layer.type, LAYER_TYPES)}"
    )


def type_of(layer: Layer) -> LayerType:
    """A saved layer's type may be undeclared. It then has the default traits, and no network accepts it."""
    return LAYER_TYPES.get(layer.type) or LayerType(output=_refuse_unknown)


def parameters_in_roles(layers: Iterable[Layer], roles: Callable[[LayerType], Sequence[str]]) -> set[str]:
    """The named parameters of these layers, in the roles that `roles` picks from each layer's type."""
    return {name for each in layers for role, name in each.parameters.items() if role in roles(type_of(each))}


def accumulate(gradients: dict[str, Floats], name: str, gradient: Floats) -> None:
    """Adds to `gradients[name]`, taking `gradient` over if it is the first."""
    if name in gradients:
        gradients[name] += gradient
    else:
        gradients[name] = gradient


def require_dense(place: str, name: str, given: SlotType) -> None:
    """Refuses an input that holds ids or sparse vectors. `place` starts the message."""
    if given.kind != "dense":
        held = "ids" if given.kind == "index" else "sparse vectors"
        raise ConfigError(
            f"{place} needs dense values, but {name!r} holds {held}; put an fc or embedding between them"
        )


def require_sequences(place: str, name: str, given: SlotType) -> None:
    """Refuses an input with one row a sample. `place` starts the message."""
    if not given.depth:
        raise ConfigError(f"{place} needs sequences, but {name!r} holds none; give its data a _sequence type")


def require_id_sequences(place: str, name: str, given: SlotType) -> None:
    """Refuses an input that is not one id for each step of a sequence. `place` starts the message."""
    if given.kind != "index" or not given.depth:
        raise ConfigError(f"{place} needs a sequence of ids in {name!r}, as integer_value_sequence gives")
