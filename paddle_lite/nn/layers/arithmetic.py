"""Sums, differences and products of two layers, element by element."""

from collections.abc import Sequence

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot
from paddle_lite.errors import ConfigError
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type
from paddle_lite.nn.slots import dense, with_values


def _define(layer: Declaration) -> SizeAndOptions:
    a, b = (each.layer for each in layer.inputs)
    if a.size != b.size and min(a.size, b.size) > 1:
        raise ConfigError(
            f"its inputs must have the same size, or one of them size 1, but {a.name!r} has {a.size} and "
            f"{b.name!r} has {b.size}"
        )
    return max(a.size, b.size), {}


def _fitted(d: Floats, like: Floats) -> Floats:
    """The gradient of an input that may have been repeated across the columns."""
    return d if d.shape == like.shape else d.sum(axis=1, keepdims=True)


@layer_type("plus", "minus", define=_define, inputs=(2, 2), passes_gradient_at_zero=True)
def add_or_subtract(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """a + b, or a − b."""
    (a, b), subtracts = map(dense, inputs), node.layer.type == "minus"

    def backward(d: Floats) -> list[Floats | None]:
        d_b = _fitted(-d if subtracts else d.copy(), b) if node.wanted[1] else None
        return [_fitted(d, a) if node.wanted[0] else None, d_b]

    return with_values(inputs[0], a - b if subtracts else a + b), backward


@layer_type("times", define=_define, inputs=(2, 2))
def multiply(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """a·b."""
    a, b = map(dense, inputs)

    def backward(d: Floats) -> list[Floats | None]:
        sides = zip((a, b), (b, a), node.wanted, strict=True)
        return [_fitted(d * other, own) if wanted else None for own, other, wanted in sides]

    return with_values(inputs[0], a * b), backward
