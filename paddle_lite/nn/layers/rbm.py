"""A restricted Boltzmann machine, as a cost whose way back is contrastive divergence.

Its inputs, each with a parameter that it may lack:

    0  the hidden layer, which has computed p₀ from the visible one; their weight, with its projection
    1  the visible layer; the visible bias
    2  the hidden layer again; its bias
    3  only for persistent CD, the hidden layer once more; each chain's last hidden sample

The chains are a parameter that plain SGD moves at rate 1, so checkpoints and servers carry them.
"""

import math
from collections.abc import Sequence
from hashlib import blake2b
from itertools import count

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type, row_by_row
from paddle_lite.nn.slots import dense, with_values


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    if (output := row_by_row(layer, inputs)).depth:
        raise ConfigError(f"layer {layer.name!r}: an RBM takes no sequences; pool them first")
    return output


class _Gibbs:
    """One batch's walks between the two layers."""

    def __init__(self, context: Context, layer: Layer) -> None:
        self._context, self._layer, self._draws = context, layer, count()
        weight, self._visible_bias, self._hidden_bias = (
            context.weights[each.parameter] if each.parameter else None for each in layer.inputs[:3]
        )
        assert weight is not None
        self._weight = weight.T if layer.inputs[0].projection == "trans_fc" else weight
        self._gaussian: bool = layer.options["gaussian"]

    def visible_means(self, hidden: Floats) -> Floats:
        return self._means(hidden, self._weight.T, self._visible_bias, "sigmoid")

    def hidden_means(self, visible: Floats) -> Floats:
        return self._means(
            visible, self._weight, self._hidden_bias, "linear" if self._gaussian else "sigmoid"
        )

    def sample_visible(self, means: Floats) -> Floats:
        return self._coin_flips(means) if self._layer.options["sample_visible"] else means

    def sample_hidden(self, means: Floats) -> Floats:
        if not self._gaussian:
            return self._coin_flips(means)
        xp = self._context.device.xp  # Box and Muller's transform
        noise: Floats = xp.sqrt(-2 * xp.log(self._uniform(means))) * xp.cos(math.tau * self._uniform(means))
        return means + noise

    def _means(self, given: Floats, weight: Floats, bias: Floats | None, activation: str) -> Floats:
        means = self._context.device.product(given, weight)
        self._context.device.activate(means, bias, activation)
        return means

    def _coin_flips(self, chances: Floats) -> Floats:
        flips = self._uniform(chances)
        flips[...] = flips < chances
        return flips

    def _uniform(self, like: Floats) -> Floats:
        context = self._context
        identity = f"{context.seed} {context.step} {self._layer.name} {next(self._draws)}".encode()
        key = int.from_bytes(blake2b(identity, digest_size=8).digest(), "little")
        return context.device.uniform(len(like), like.shape[1], key, context.first_sample)


@layer_type("rbm", output=_output, is_cost=True)
def rbm(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The cost is the squared error of the first reconstruction. No gradient reaches the layers below."""
    layer, xp, gibbs = node.layer, context.device.xp, _Gibbs(context, node.layer)
    p_data, v_data = dense(inputs[0]), dense(inputs[1])
    reconstruction = gibbs.visible_means(gibbs.sample_hidden(p_data))
    chains = layer.inputs[3].parameter if len(layer.inputs) > 3 else None
    own_chains = slice(context.first_sample, context.first_sample + len(v_data))

    def backward(d: Floats) -> list[Floats]:
        start = gibbs.visible_means(context.weights[chains][own_chains]) if chains else reconstruction
        v = gibbs.sample_visible(start)
        p = gibbs.hidden_means(v)
        for _ in range(layer.options["k"] - 1):
            v = gibbs.sample_visible(gibbs.visible_means(gibbs.sample_hidden(p)))
            p = gibbs.hidden_means(v)
        if chains:
            moves = xp.zeros(context.weights[chains].shape, p.dtype)
            moves[own_chains] = context.weights[chains][own_chains] - gibbs.sample_hidden(p)
            accumulate(context.d_weights, chains, moves)
        _add_gradients(context, layer, xp.concatenate([v, v_data]), xp.concatenate([p, p_data]), d)
        return []

    error = v_data - reconstruction
    return with_values(inputs[0], xp.einsum("rw,rw->r", error, error)[:, None]), backward


def _add_gradients(context: Context, layer: Layer, visible: Floats, hidden: Floats, d: Floats) -> None:
    """The model's statistics minus the data's. Their rows are stacked, so one product gives both."""
    product, signs = context.device.product, context.device.xp.concatenate([d, -d])
    weight, visible_bias, hidden_bias = (each.parameter for each in layer.inputs[:3])
    for bias, units in ((visible_bias, visible), (hidden_bias, hidden)):
        if bias and bias in context.learned:
            accumulate(context.d_weights, bias, product(signs.T, units))
    if weight and weight in context.learned:
        visible *= signs
        transposed = layer.inputs[0].projection == "trans_fc"
        gradient = product(hidden.T, visible) if transposed else product(visible.T, hidden)
        accumulate(context.d_weights, weight, gradient)
