"""The hierarchical sigmoid: a class's probability is that of the turns which lead to it in a binary tree.

The tree is numbered as a heap. The root is node 1, node k has the children 2k and 2k + 1, and of C classes,
class c is the leaf C + c. Inner node k has row k − 1 of each weight, and of the bias.

The layer's inputs are its features, the label, and then the label again for each weight and for the bias. The
plan turns those last ones into lookups of the rows on each label's path, so the weights are tables.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer, LayerInput, checks
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, require_dense
from paddle_lite.nn.slots import class_ids, dense, from_ids, with_values

_LARGEST_SCORE = 40


def _depth(classes: int) -> int:
    return (classes - 1).bit_length()


def _ancestors(place: str, label: Slot, classes: int) -> Array:
    """For each row, its leaf and the nodes above it. Only a short path reaches the root, node 1."""
    return (class_ids(place, label, classes) + classes)[:, None] >> np.arange(_depth(classes))


def path_rows(place: str, label: Slot, classes: int) -> Array:
    """The weight's rows that decide each label, from its leaf up. A short path names the root twice."""
    parents: Array = np.maximum(_ancestors(place, label, classes).ravel() >> 1, 1)
    return parents - 1


def _turns(place: str, label: Slot, classes: int) -> Array:
    """At each of those rows, 1 for a turn to the left, −1 for one to the right, and 0 past the root."""
    nodes = _ancestors(place, label, classes)
    return np.where(nodes > 1, 1 - 2 * (nodes & 1), 0).astype(np.float32)


def _define(layer: Declaration, num_classes: int | None = None) -> SizeAndOptions:
    *features, label = layer.inputs
    classes = checks.whole("num_classes", label.layer.size if num_classes is None else num_classes, least=2)
    paths = LayerInput(label.layer.name, None, "path", {"classes": classes, "fields": _depth(classes)})
    for index, each in enumerate(features):
        name = layer.declare_parameter(
            f"_{layer.name}.w{index}", classes - 1, each.layer.size, each.attributes
        )
        layer.connections.append(replace(paths, parameter=name))
        # The attributes have gone to that weight, so the log must not call them unused.
        layer.inputs[index] = copy(each)
        layer.inputs[index].attributes = {}
    layer.bias_lookup, layer.bias_size = paths, classes - 1
    return 1, {"classes": classes, "features": len(features)}


def _output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place, count = f"layer {layer.name!r}", layer.options["features"]
    for source, given in zip(layer.inputs[:count], inputs, strict=False):
        require_dense(place, source.layer, given)
    if inputs[count].kind != "index":
        raise ConfigError(
            f"{place} needs a class id for each row, but {layer.inputs[count].layer!r} holds vectors"
        )
    return SlotType("dense", 1, inputs[0].depth)


def _as_classifier(layer: Layer) -> Layer:
    count = layer.options["features"]
    weights = [source.parameter for source in layer.inputs[count + 1 :]]
    sources = tuple(
        LayerInput(source.layer, name) for source, name in zip(layer.inputs[:count], weights, strict=False)
    )
    bias = {"bias": str(weights[-1])} if len(weights) > count else {}
    return Layer(
        layer.name,
        "hsigmoid_classes",
        layer.options["classes"],
        sources,
        activation="softmax",
        parameters=bias,
    )


@layer_type(
    "hsigmoid",
    define=_define,
    output=_output,
    inputs=(2, None),
    bias=True,
    is_cost=True,
    scored_as=_as_classifier,
)
def hsigmoid(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """Σ ln(1 + e^(turn·score)) along each label's path. Every array has a row for each node of each path."""
    device, xp, classes = context.device, context.device.xp, node.layer.options["classes"]
    count, depth = node.layer.options["features"], _depth(classes)
    features = [dense(slot) for slot in inputs[:count]]
    repeated = [device.join_columns([x] * depth).reshape(-1, x.shape[1]) for x in features]
    weights = [dense(slot).reshape(x.shape) for slot, x in zip(inputs[count + 1 :], repeated, strict=False)]
    biases = [dense(slot) for slot in inputs[2 * count + 1 :]]
    products = [
        (x * w).sum(axis=1, keepdims=True).reshape(-1, depth) for x, w in zip(repeated, weights, strict=True)
    ]
    scores = sum([*products[1:], *biases], products[0])
    turns = from_ids(xp, inputs[count], lambda label: _turns(node.place, label, classes))
    odds = xp.exp(xp.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE) * turns)

    def backward(d: Floats) -> list[Floats | None]:
        d_scores = d * turns * odds / (1 + odds)
        by_node = d_scores.reshape(-1, 1)
        d_features = [
            _sum_of_parts(context, (by_node * w).reshape(len(d), depth * w.shape[1]), depth)
            if wanted
            else None
            for w, wanted in zip(weights, node.wanted, strict=False)
        ]
        d_weights = [(by_node * x).reshape(len(d), depth * x.shape[1]) for x in repeated]
        return [*d_features, None, *d_weights, d_scores]

    return with_values(inputs[0], (xp.log1p(odds) * xp.abs(turns)).sum(axis=1, keepdims=True)), backward


def _sum_of_parts(context: Context, whole: Floats, count: int) -> Floats:
    total, *others = context.device.split_columns(whole, [whole.shape[1] // count] * count)
    for part in others:
        total += part
    return total


def scores_of_all_rows(context: Context, node: Node, inputs: Sequence[Slot]) -> Floats:
    """Σ xᵢ·wᵢ + bias, with a column for each row of the weights."""
    weights = [context.weights[str(source.parameter)] for source in node.layer.inputs]
    first, *others = (context.device.product(dense(x), w.T) for x, w in zip(inputs, weights, strict=True))
    biases = [context.weights[name].T for name in node.layer.parameters.values()]
    return sum([*others, *biases], first)


@layer_type("hsigmoid_classes", define=None)
def class_scores(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """The logarithm of every class's probability, for scoring."""
    xp, classes = context.device.xp, node.layer.size
    scores = xp.clip(scores_of_all_rows(context, node, inputs), -_LARGEST_SCORE, _LARGEST_SCORE)
    logarithms = xp.zeros((len(scores), 2 * classes), np.float32)  # by node
    for level in range(_depth(classes)):
        first, end = 1 << level, min(2 << level, classes)
        score = scores[:, first - 1 : end - 1]
        left = logarithms[:, first:end] - xp.log1p(xp.exp(score))
        logarithms[:, 2 * first : 2 * end : 2] = left
        logarithms[:, 2 * first + 1 : 2 * end : 2] = left + score
    return with_values(inputs[0], logarithms[:, classes:].copy()), lambda d: ()
