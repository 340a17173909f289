"""Layers that compare vectors, or the values within one."""

from collections.abc import Sequence
from dataclasses import replace

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, row_by_row
from paddle_lite.nn.slots import dense, with_values

_SHORTEST = 1e-30  # below the square root of any positive float32


def _define_cosine(layer: Declaration, cos_scale: float = 1) -> SizeAndOptions:
    layer.common_size()
    return 1, {"scale": checks.number("the scale", cos_scale)}


@layer_type("cos", define=_define_cosine, inputs=(2, 2))
def cosine(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """scale·a·b/(|a||b|), for each of the `size` vectors b in the second input. A zero vector gives 0."""
    xp, scale = context.device.xp, node.layer.options.get("scale", 1.0)
    rows, width = dense(inputs[0]).shape

    def normalise(vectors: Floats) -> tuple[Floats, Floats]:
        length = xp.sqrt((vectors * vectors).sum(axis=2, keepdims=True))
        inverse = xp.sign(length) / xp.maximum(length, _SHORTEST)
        return vectors * inverse, inverse

    a, a_inverse = normalise(dense(inputs[0])[:, None])
    b, b_inverse = normalise(dense(inputs[1]).reshape(rows, node.layer.size, width))
    cosines = (a * b).sum(axis=2, keepdims=True)

    def backward(d: Floats) -> list[Floats | None]:
        scaled = scale * d[:, :, None]
        d_a = None
        if node.wanted[0]:
            d_a = (scaled * a_inverse * (b - cosines * a)).sum(axis=1, keepdims=True)[:, 0]
        d_b = scaled * b_inverse * (a - cosines * b) if node.wanted[1] else None
        return [d_a, None if d_b is None else d_b.reshape(dense(inputs[1]).shape)]

    return with_values(inputs[0], scale * cosines[:, :, 0]), backward


def _define_dot_product(layer: Declaration) -> SizeAndOptions:
    layer.common_size()
    return 1, {}


@layer_type("dot_prod", define=_define_dot_product, inputs=(2, 2), bias=False)
def dot_product(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """a·b for each row of the two inputs."""
    a, b, product = dense(inputs[0]), dense(inputs[1]), context.device.sample_product

    def backward(d: Floats) -> list[Floats | None]:
        others = zip((b, a), node.wanted, strict=True)
        return [product("outer", d, other) if wanted else None for other, wanted in others]

    return with_values(inputs[0], product("dots", a, b)), backward


def _pair_sum(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    if (source := layer.inputs[0]).parameter:  # the plan has moved any other weight into a lookup
        raise ConfigError(
            f"layer {layer.name!r} needs sparse vectors or keys, but {source.layer!r} holds dense values"
        )
    return row_by_row(layer, inputs)


def _define_pair_sum(layer: Declaration, factor_size: int | None = None) -> SizeAndOptions:
    """A data layer's features get vectors of their own. Any other input is vectors side by side."""
    source, width = layer.inputs[0].layer, checks.whole("factor_size", factor_size)
    if source.is_data:
        # Two fields are two features even if they hold the same key.
        options = {} if source.options.get("fields") else {"fold_repeats": True}
        layer.weight(0, source.size, width, "each", **options)
    elif source.size % width or source.size == width:
        raise ConfigError(f"{source.name!r} has size {source.size}, which is not several vectors of {width}")
    return 1, {"factor_size": width}


@layer_type(
    "factorization_machine",
    define=_define_pair_sum,
    output=_pair_sum,
    inputs=(1, 1),
    bias=False,
    takes_keys=True,
)
def factorization_machine(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Σ vᵢ·vⱼ over i < j, for the vectors that lie side by side in a row, or that its offsets mark out."""
    (slot,), device, width = inputs, context.device, node.layer.options["factor_size"]
    x, starts = dense(slot), slot.offsets
    vectors = x.reshape(-1, width)
    if starts is None:
        starts = device.xp.arange(0, len(vectors) + 1, x.shape[1] // width)
    products, sums = device.pair_products(vectors, starts)

    def backward(d: Floats) -> list[Floats]:
        return [device.pair_products_backward(d, vectors, sums, starts).reshape(x.shape)]

    return with_values(slot, products), backward


def _ids(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    return SlotType("index", inputs[0].dim, row_by_row(layer, inputs).depth)


@layer_type(
    "maxid",
    define=lambda layer: (1, {}),
    output=_ids,
    inputs=(1, 1),
    activates=False,
    passes_gradient_at_zero=True,
)
def largest_column(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The index of each row's maximum, as ids on the host."""
    (slot,) = inputs
    ids = context.device.download(dense(slot).argmax(axis=1))
    return replace(slot, values=None, ids=ids), lambda d: ()
