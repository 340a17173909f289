"""What follows every layer's linear part: the bias, the activation, then dropout."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Layer
from paddle_lite.nn.device import Device
from paddle_lite.nn.layer import Context, accumulate
from paddle_lite.nn.slots import dense, owners, sample_starts, with_values
from paddle_lite.tables.bags import Bags

# Maps a layer's values to their activations, and to the function that takes a gradient back through those.
_Apply: TypeAlias = Callable[[Device, Slot], tuple[Slot, Callable[[Floats], Floats]]]


class ActivationType(NamedTuple):
    """All that the rest of the program knows about one activation."""

    apply: _Apply | None = None  # with None, each device has a kernel, which adds the bias in the same pass
    passes_gradient_at_zero: bool = False  # so the weights before it can learn from a start at 0
    in_cells: bool = False  # the kernels of recurrent layers have it
    takes_dropout: bool = True
    over_sequences: bool = False  # it needs a sequence with one value at each step


def _elementwise(
    function: Callable[[Any, Floats], Any], slope: Callable[[Any, Floats, Floats], Any]
) -> _Apply:
    """Makes an activation of the function f(xp, x), and its slope f'(xp, x, y) at y = f(x)."""

    def apply(device: Device, slot: Slot) -> tuple[Slot, Callable[[Floats], Floats]]:
        xp, x = device.xp, dense(slot)
        y = function(xp, x)
        return with_values(slot, y), lambda d: xp.multiply(d, slope(xp, x, y), out=d)

    return apply


def _sequence_softmax(device: Device, slot: Slot) -> tuple[Slot, Callable[[Floats], Floats]]:
    """The softmax over the steps of each innermost sequence."""
    xp, x = device.xp, dense(slot)
    starts = sample_starts(slot) if slot.sub_starts is None else slot.sub_starts
    sequence_of, steps = device.upload(owners(starts)), Bags(xp.arange(len(x)), starts)
    y = xp.exp(xp.maximum(x - device.sequence_max(x, starts)[0][sequence_of], -64))
    y /= device.sum_bags(y, steps)[sequence_of]
    return with_values(slot, y), lambda d: y * (d - device.sum_bags(d * y, steps)[sequence_of])


ACTIVATIONS = {
    "linear": ActivationType(passes_gradient_at_zero=True, in_cells=True),
    "sigmoid": ActivationType(passes_gradient_at_zero=True, in_cells=True),
    "tanh": ActivationType(passes_gradient_at_zero=True, in_cells=True),
    "relu": ActivationType(in_cells=True),
    "softmax": ActivationType(passes_gradient_at_zero=True, takes_dropout=False),
    "sequence_softmax": ActivationType(_sequence_softmax, passes_gradient_at_zero=True, over_sequences=True),
    "brelu": ActivationType(),
    "softrelu": ActivationType(
        _elementwise(lambda xp, x: xp.log1p(xp.exp(xp.clip(x, -40, 40))), lambda xp, x, y: -xp.expm1(-y))
    ),
    "stanh": ActivationType(passes_gradient_at_zero=True),
    "abs": ActivationType(_elementwise(lambda xp, x: xp.abs(x), lambda xp, x, y: xp.sign(x))),
    "square": ActivationType(_elementwise(lambda xp, x: x * x, lambda xp, x, y: 2 * x)),
    "exponential": ActivationType(
        _elementwise(lambda xp, x: xp.exp(x), lambda xp, x, y: y), passes_gradient_at_zero=True
    ),
    "log": ActivationType(_elementwise(lambda xp, x: xp.log(x), lambda xp, x, y: 1 / x)),
}
FUSED = frozenset(name for name, activation in ACTIVATIONS.items() if activation.apply is None)

# Maps the gradients of the output and of the activation's input, one of which may be None, to the gradient
# of the linear part.
FinishBackward: TypeAlias = Callable[[Floats | None, Floats | None], Floats]


def is_plain(layer: Layer) -> bool:
    """Is the layer its linear part and nothing more?"""
    return layer.activation == "linear" and not (layer.bias or layer.drop_rate or layer.error_clip)


def check_finish(layer: Layer, output: SlotType) -> None:
    """Refuses a bias, activation, dropout or clipping that does not suit the layer's output."""
    place, name = f"layer {layer.name!r}", layer.activation
    if name not in ACTIVATIONS:
        raise ConfigError(f"{place} has the unknown activation {name!r}{did_you_mean(name, ACTIVATIONS)}")
    if output.kind != "dense" and not is_plain(layer):
        raise ConfigError(
            f"{place} has no dense values, so it takes no bias, activation, dropout or clipping"
        )
    if ACTIVATIONS[name].over_sequences and (output.depth == 0 or output.dim != 1):
        raise ConfigError(f"{place}: {name} needs a sequence with one value at each step")


def finish(context: Context, layer: Layer, linear: Slot) -> tuple[Slot, FinishBackward]:
    """Applies the layer's bias, activation and dropout. It overwrites `linear`."""
    device, values = context.device, dense(linear)
    apply = ACTIVATIONS[layer.activation].apply
    fused = "linear" if apply else layer.activation
    bias = context.weights[layer.bias] if layer.bias else None
    sharers = 1 if bias is None else values.shape[1] // bias.shape[1]  # a channel's pixels may share a bias
    if layer.training_offset and context.training:
        device.xp.add(last := values[:, -1:], layer.training_offset, out=last)
    device.activate(values, bias if sharers == 1 else device.xp.repeat(bias, sharers, axis=1), fused)
    output, backwards = linear, []
    if apply:
        output, step_backward = apply(device, output)
        backwards.append(step_backward)
    if layer.drop_rate:
        drop = _dropout(context, layer, output)
        output = with_values(output, drop(dense(output)))
        backwards.append(drop)

    def backward(d: Floats | None, d_inner: Floats | None) -> Floats:
        remaining = fused
        if d is not None:
            if layer.error_clip:
                if context.before_error_clip:
                    context.before_error_clip(layer, d)
                device.xp.clip(d, -layer.error_clip, layer.error_clip, out=d)
            for step_backward in reversed(backwards):
                d = step_backward(d)
        if d_inner is not None:
            if d is not None:
                device.activate_backward(d, values, fused, False)
                d_inner += d
            d, remaining = d_inner, "linear"
        assert d is not None
        d_bias = device.activate_backward(d, values, remaining, layer.bias in context.learned)
        if layer.bias and d_bias is not None:
            if sharers > 1:
                d_bias = d_bias.reshape(1, -1, sharers).sum(axis=2)
            accumulate(context.d_weights, layer.bias, d_bias)
        return d

    return output, backward


def _dropout(context: Context, layer: Layer, slot: Slot) -> Callable[[Floats], Floats]:
    """A diagonal linear map, and so its own backward. It is not inverted: testing scales by 1 − rate."""
    if not context.training:
        return lambda values: context.device.xp.multiply(values, 1 - layer.drop_rate)
    key, starts = context.random_key(layer.name), sample_starts(slot)
    first = 0 if "like" in layer.options else context.first_sample  # All trainers have the same negatives.
    return lambda values: context.device.dropout(values, starts, layer.drop_rate, key, first)
