"""Noise-contrastive estimation, as v1 has it: each row tells its labels from noise classes of its own.

The layer's inputs are its features, a drawn bag of each row's labels and noise, any weight, and then the bag
again for each weight and the bias. The plan turns those last ones into lookups, so the weights are tables.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Layer, LayerInput, checks
from paddle_lite.job.matching import drawn_name, with_inputs
from paddle_lite.nn.activations import finish
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, require_dense
from paddle_lite.nn.layers.costs import TINY
from paddle_lite.nn.layers.hsigmoid import scores_of_all_rows
from paddle_lite.nn.slots import check_label_type, dense, label_matrix, owners, with_values
from paddle_lite.tables.bags import Bags

_POSITIVE_ACTIVATIONS = ("sigmoid", "exponential", "softrelu")


def _define(
    layer: Declaration,
    num_classes: int | None = None,
    num_neg_samples: int = 10,
    neg_sampling_dist: Any = None,
    coeff: float = 1.0,
) -> SizeAndOptions:
    *features, label = layer.inputs
    # As in v1, a last input of size 1 is a weight if a data layer comes before it.
    is_weighted = len(features) > 1 and label.layer.size == 1 and features[-1].layer.is_data
    if is_weighted:
        label = features.pop()
    if not label.layer.is_data:
        raise ConfigError(f"its label {label.layer.name!r} must be a data layer")
    classes = checks.whole("num_classes", label.layer.size if num_classes is None else num_classes, least=2)
    activation = checks.one_of("its activation", layer.activation, _POSITIVE_ACTIVATIONS)
    bags = LayerInput(label.layer.name, None, "each")
    for index, each in enumerate(features):
        name = layer.declare_parameter(f"_{layer.name}.w{index}", classes, each.layer.size, each.attributes)
        layer.connections.append(replace(bags, parameter=name))
    layer.bias_lookup, layer.bias_size, layer.activation = bags, classes, "linear"
    count, noise = (
        checks.whole("num_neg_samples", num_neg_samples),
        _checked_noise(neg_sampling_dist, classes),
    )
    draws = {"drawn_for": label.layer.name, "drawn_by": layer.name, "count": count, "noise": noise}
    layer.model.finishers.append(partial(_with_noise, name=layer.name, draws=draws))
    options = {"classes": classes, "count": count, "features": len(features), "weighted": is_weighted}
    return 1, options | {"activation": activation, "coeff": checks.number("coeff", coeff)}


def _checked_noise(given: Any, classes: int) -> list[float] | None:
    if given is None:
        return None
    chances = [checks.non_negative("a class's chance", each) for each in given]
    if len(chances) != classes or abs(sum(chances) - 1) > 1e-5:
        raise ConfigError(
            f"the noise needs a chance for each of {classes} classes, and they must add up to 1; "
            f"it has {len(chances)} that add up to {sum(chances):g}"
        )
    return chances


def _with_noise(job: Job, name: str, draws: dict[str, Any]) -> Job:
    """Puts the drawn bags in the place of the label, wherever the layer reads that."""
    cost, label = next(layer for layer in job.layers if layer.name == name), draws["drawn_for"]
    classes = cost.options["classes"]
    expected = Layer(drawn_name("", name), "data", classes, options=draws | {"kind": "sparse_float"})
    bags = Layer(
        drawn_name(label, name), "data", classes, options={"drawn_for": label, "kind": "sparse_binary"}
    )
    inputs = [replace(each, layer=bags.name) if each.parameter else each for each in cost.inputs]
    inputs[cost.options["features"]] = LayerInput(expected.name)
    return with_inputs(job, name, [expected, bags], inputs)


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place, count = f"layer {layer.name!r}", layer.options["features"]
    for source, given in zip(layer.inputs[:count], inputs, strict=False):
        require_dense(place, source.layer, given)
    if layer.options["weighted"]:
        check_label_type(place, layer.inputs[count + 1].layer, inputs[count + 1], 1)
    return SlotType("dense", 1, inputs[0].depth)


def _activating(layer: Layer) -> Layer:
    return Layer(layer.name, layer.type, 1, activation=layer.options["activation"])


def _as_classifier(layer: Layer) -> Layer:
    count, names = layer.options["features"], [each.parameter for each in layer.inputs if each.parameter]
    sources = tuple(
        LayerInput(each.layer, name) for each, name in zip(layer.inputs[:count], names, strict=False)
    )
    bias = {"bias": names[-1]} if len(names) > count else {}
    size = layer.options["classes"]
    return replace(
        layer, type="nce_classes", size=size, inputs=sources, activation="softmax", parameters=bias
    )


@layer_type(
    "nce", define=_define, output=_output, inputs=(2, None), bias=True, is_cost=True, scored_as=_as_classifier
)
def nce(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """−ln(o/(o + b)) for each label, and −ln(b/(o + b)) for each noise class.

    o is the activation of the class's score, and b the number of times that a row expects it as noise.
    """
    device, xp, options = context.device, context.device.xp, node.layer.options
    count = options["features"]
    bags, looked_up = inputs[count], [dense(slot) for slot in inputs[count + 1 + options["weighted"] :]]
    assert bags.offsets is not None
    row_of = owners(bags.offsets)
    spread, summed = Bags(row_of), Bags(np.arange(len(row_of)), bags.offsets)
    is_label = device.upload(
        (bags.offsets[row_of + 1] - summed.ids > options["count"]).astype(np.float32)[:, None]
    )
    features = [device.sum_bags(dense(slot), spread) for slot in inputs[:count]]
    products = [(x * w).sum(axis=1, keepdims=True) for x, w in zip(features, looked_up, strict=False)]
    scores = sum([*products[1:], *looked_up[count:]], products[0])
    activated, activation_backward = finish(context, _activating(node.layer), Slot(scores))
    o, b = dense(activated), 1 if bags.values is None else device.upload(bags.values[:, None])
    costs = device.sum_bags(xp.log(o + b + TINY) - xp.log(is_label * o + (1 - is_label) * b + TINY), summed)
    weight = label_matrix(xp, node.place, inputs[count + 1], 1) if options["weighted"] else 1

    def backward(d: Floats) -> list[Floats | None]:
        slopes: Array = (1 - is_label * (1 + b / (o + TINY))) / (o + b + TINY)
        d_scores = activation_backward(device.sum_bags(d * weight, spread) * slopes, None)
        d_features = [device.sum_bags(d_scores * w, summed) for w in looked_up[:count]]
        return [*d_features, *[None] * (1 + options["weighted"]), *(d_scores * x for x in features), d_scores]

    return with_values(inputs[0], costs * weight), backward


@layer_type("nce_classes", define=None)
def class_scores(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The logarithm of every class's o, for scoring."""
    activated, _ = finish(context, _activating(node.layer), Slot(scores_of_all_rows(context, node, inputs)))
    return with_values(inputs[0], context.device.xp.log(dense(activated) + TINY)), lambda d: ()
