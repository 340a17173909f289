"""A restricted Boltzmann machine, as a cost whose backward pass is contrastive divergence.

Its inputs are the hidden layer, which has computed p₀ from the visible one, and then the visible layer. Its
parameters are their "weight", and any of "visible_bias", "hidden_bias" and "chains". The last holds each
persistent chain's last hidden sample. Plain SGD moves it at rate 1, so checkpoints and servers carry it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Init, Job, Layer, LayerInput, Parameter, checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, accumulate, layer_type, row_by_row
from paddle_lite.nn.slots import dense, with_values
from paddle_lite.optim import Momentum


def rbm_layer(name: str, hidden: Layer, visible_bias: str | None, k: int, sample_visible: bool) -> Layer:
    """The cost that trains the fully connected layer `hidden` and its input as an RBM."""
    (source,) = hidden.inputs
    options = {
        "k": k,
        "gaussian": hidden.activation == "linear",
        "sample_visible": sample_visible,
        "transposed": source.projection == "trans_fc",
    }
    parameters = checks.given(weight=source.parameter, visible_bias=visible_bias, hidden_bias=hidden.bias)
    inputs = LayerInput(hidden.name), LayerInput(source.layer)
    return Layer(name, "rbm", 1, inputs, options=options, parameters=parameters)


def with_chains(job: Job, name: str) -> Job:
    """Makes that layer's contrastive divergence persistent, with a chain for each sample of a batch."""
    layers = {layer.name: layer for layer in job.layers}
    own, width = layers[name].parameters, layers[layers[name].prediction].size
    chains = Parameter(f"_{own['weight']}.chains", job.batch_size, width, Init(), Momentum(learning_rate=1))
    layers[name] = replace(layers[name], parameters=own | {"chains": chains.name})
    return replace(job, layers=tuple(layers.values()), parameters=(*job.parameters, chains))


def _define(
    layer: Declaration, k: int = 1, persistent: bool = False, sample_visible: bool = False, coeff: float = 1.0
) -> SizeAndOptions:
    """A config gives one input: the hidden layer, with the attributes of the visible bias."""
    source = layer.inputs.pop()
    hidden = source.layer
    is_plain_fc = hidden.type == "fc" and len(hidden.inputs) == 1 and not hidden.drop_rate
    if not is_plain_fc or hidden.activation not in ("sigmoid", "linear"):
        raise ConfigError(
            f"its hidden layer {hidden.name!r} must be an fc layer with one input and no dropout: "
            "sigmoid for binary units, or linear for Gaussian ones"
        )
    visible = layer.model.layers[hidden.inputs[0].layer]
    if not visible.size:
        raise ConfigError(f"its visible layer {visible.name!r} holds keys; an RBM needs dense values")
    zeros = {"initial_mean": 0.0, "initial_std": 0.0, "initial_smart": False}
    bias = layer.declare_parameter(f"_{layer.name}.wbias", 1, visible.size, zeros | source.attributes)
    if checks.boolean("persistent", persistent):
        layer.model.finishers.append(partial(with_chains, name=layer.name))
    sample_visible = checks.boolean("sample_visible", sample_visible)
    made = rbm_layer(layer.name, hidden, bias, checks.whole("k", k), sample_visible)
    layer.connections, layer.parameters = list(made.inputs), made.parameters
    return 1, made.options | {"coeff": checks.number("coeff", coeff)}


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    if (output := row_by_row(layer, inputs)).depth:
        raise ConfigError(f"layer {layer.name!r}: an RBM takes no sequences; pool them first")
    return output


class _Gibbs:
    """One batch's walks between the two layers."""

    def __init__(self, context: Context, layer: Layer) -> None:
        self._context, self._layer, self._draws = context, layer, count()
        own = {role: context.weights[name] for role, name in layer.parameters.items()}
        self._visible_bias, self._hidden_bias = own.get("visible_bias"), own.get("hidden_bias")
        self._weight = own["weight"].T if layer.options["transposed"] else own["weight"]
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
        key = self._context.random_key(self._layer.name, next(self._draws))
        return self._context.device.uniform(len(like), like.shape[1], key, self._context.first_sample)


@layer_type(
    "rbm",
    define=_define,
    output=_output,
    inputs=(1, 1),
    is_cost=True,
    is_contrastive=True,
    # Even a test draws by each sample's place in its batch.
    scores_depend_on_batch=lambda layer: True,
    per_trainer=("chains",),
    biases=("visible_bias", "hidden_bias"),
)
def rbm(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The cost is the squared error of the first reconstruction. No gradient reaches the layers below."""
    layer, xp, gibbs = node.layer, context.device.xp, _Gibbs(context, node.layer)
    p_data, v_data = dense(inputs[0]), dense(inputs[1])
    reconstruction = gibbs.visible_means(gibbs.sample_hidden(p_data))
    chains = layer.parameters.get("chains")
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
    for role, units in (("visible_bias", visible), ("hidden_bias", hidden)):
        if (bias := layer.parameters.get(role)) and bias in context.learned:
            accumulate(context.d_weights, bias, product(signs.T, units))
    if (weight := layer.parameters["weight"]) in context.learned:
        visible *= signs
        gradient = product(hidden.T, visible) if layer.options["transposed"] else product(visible.T, hidden)
        accumulate(context.d_weights, weight, gradient)
