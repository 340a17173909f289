"""What follows every layer's linear part: the bias, the activation, then dropout."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any, TypeAlias

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Layer
from paddle_lite.nn.device import Device
from paddle_lite.nn.layer import Context, accumulate
from paddle_lite.nn.slots import dense, owners, sample_starts, with_values
from paddle_lite.tables.bags import Bags

# Each device has kernels for these, which handle the bias in the same pass.
FUSED = frozenset({"linear", "tanh", "stanh", "sigmoid", "relu", "brelu", "softmax"})

# The function f(xp, x), and its slope f'(xp, x, y) at y = f(x).
_ELEMENTWISE: dict[str, tuple[Callable[[Any, Floats], Any], Callable[[Any, Floats, Floats], Any]]] = {
    "softrelu": (lambda xp, x: xp.log1p(xp.exp(xp.clip(x, -40, 40))), lambda xp, x, y: -xp.expm1(-y)),
    "abs": (lambda xp, x: xp.abs(x), lambda xp, x, y: xp.sign(x)),
    "square": (lambda xp, x: x * x, lambda xp, x, y: 2 * x),
    "exponential": (lambda xp, x: xp.exp(x), lambda xp, x, y: y),
    "log": (lambda xp, x: xp.log(x), lambda xp, x, y: 1 / x),
}

ACTIVATIONS = frozenset({*FUSED, *_ELEMENTWISE, "sequence_softmax"})

# Maps the gradients of the output and of the activation's input, one of which may be None, to the gradient
# of the linear part.
FinishBackward: TypeAlias = Callable[[Floats | None, Floats | None], Floats]


def is_plain(layer: Layer) -> bool:
    """Is the layer its linear part and nothing more?"""
    return layer.activation == "linear" and not (layer.bias or layer.drop_rate or layer.error_clip)


def check_finish(layer: Layer, output: SlotType) -> None:
    place, name = f"layer {layer.name!r}", layer.activation
    if name not in ACTIVATIONS:
        raise ConfigError(f"{place} has the unknown activation {name!r}{did_you_mean(name, ACTIVATIONS)}")
    if output.kind != "dense" and not is_plain(layer):
        raise ConfigError(
            f"{place} has no dense values, so it takes no bias, activation, dropout or clipping"
        )
    if name == "sequence_softmax" and (output.depth == 0 or output.dim != 1):
        raise ConfigError(f"{place}: sequence_softmax needs a sequence with one value at each step")


def finish(context: Context, layer: Layer, linear: Slot) -> tuple[Slot, FinishBackward]:
    """Overwrites `linear`."""
    device, values = context.device, dense(linear)
    fused = layer.activation if layer.activation in FUSED else "linear"
    bias = context.weights[layer.bias] if layer.bias else None
    sharers = 1 if bias is None else values.shape[1] // bias.shape[1]  # a channel's pixels may share a bias
    device.activate(values, bias if sharers == 1 else device.xp.repeat(bias, sharers, axis=1), fused)
    output, ways_back = linear, []
    if fused != layer.activation:
        output, way_back = _array_activation(device, layer.activation, output)
        ways_back.append(way_back)
    if layer.drop_rate:
        drop = _dropout(context, layer, output)
        output = with_values(output, drop(dense(output)))
        ways_back.append(drop)

    def backward(d: Floats | None, d_inner: Floats | None) -> Floats:
        remaining = fused
        if d is not None:
            if layer.error_clip:
                if context.before_error_clip:
                    context.before_error_clip(layer, d)
                device.xp.clip(d, -layer.error_clip, layer.error_clip, out=d)
            for way_back in reversed(ways_back):
                d = way_back(d)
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


def _array_activation(device: Device, name: str, slot: Slot) -> tuple[Slot, Callable[[Floats], Floats]]:
    if name == "sequence_softmax":
        return _sequence_softmax(device, slot)
    function, slope = _ELEMENTWISE[name]
    xp, x = device.xp, dense(slot)
    y = function(xp, x)
    return with_values(slot, y), lambda d: xp.multiply(d, slope(xp, x, y), out=d)


def _sequence_softmax(device: Device, slot: Slot) -> tuple[Slot, Callable[[Floats], Floats]]:
    """Over each innermost sequence."""
    xp, x = device.xp, dense(slot)
    starts = sample_starts(slot) if slot.sub_starts is None else slot.sub_starts
    sequence_of, steps = device.upload(owners(starts)), Bags(xp.arange(len(x)), starts)
    y = xp.exp(xp.maximum(x - device.sequence_max(x, starts)[0][sequence_of], -64))
    y /= device.sum_bags(y, steps)[sequence_of]
    return with_values(slot, y), lambda d: y * (d - device.sum_bags(d * y, steps)[sequence_of])


def _dropout(context: Context, layer: Layer, slot: Slot) -> Callable[[Floats], Floats]:
    """A diagonal linear map, and so its own way back. It is not inverted: testing scales by 1 − rate."""
    if not context.training:
        return lambda values: context.device.xp.multiply(values, 1 - layer.drop_rate)
    identity = f"{context.seed} {context.step} {layer.name}".encode()
    key = int.from_bytes(blake2b(identity, digest_size=8).digest(), "little")
    starts = sample_starts(slot)
    return lambda values: context.device.dropout(values, starts, layer.drop_rate, key, context.first_sample)
