"""The score of a user and an item, and the costs that set it against those of sampled negatives.

A config gives such a cost the score and an optional weight. Once the job is whole, the item's layers are
copied for the negatives, and the cost's inputs become those of `_Inputs`.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from paddle_lite.arrays import Array, Floats
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.data.items import single_ids
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Layer, LayerInput, checks
from paddle_lite.job.columns import from_json
from paddle_lite.job.matching import MATCH, copy_for, drawn_name, layers_for, matching_of, with_inputs
from paddle_lite.nn.declaration import Declaration, SizeAndOptions
from paddle_lite.nn.layer import Backward, Context, Node, layer_type, require_dense, type_of
from paddle_lite.nn.layers.costs import TINY
from paddle_lite.nn.slots import check_label_type, dense, from_ids, label_matrix, with_values

_MOST_NEGATIVES = 1 << 16


def _define_match(layer: Declaration) -> SizeAndOptions:
    if other := next((each for each in layer.model.layers.values() if each.type == MATCH), None):
        raise ConfigError(f"a model has at most one match layer, and {other.name!r} is one")
    _, _, users, items, *biases = (each.layer for each in layer.inputs)
    for ids in (users, items):
        features = from_json(ids.options["columns"]).features if "columns" in ids.options else ()
        if not ids.is_data or [each.kind for each in features] not in ([], ["categorical"]):
            raise ConfigError(f"{ids.name!r} must be a data layer with one id a row, as key_columns('id') is")
    if biases and biases[0].size != 1:
        raise ConfigError(f"the items' biases {biases[0].name!r} must have size 1, not {biases[0].size}")
    layer.common_size(2)
    layer.model.finishers.append(_with_towers_checked)
    return 1, {}


def _with_towers_checked(job: Job) -> Job:
    """Every item is scored for every user from its vector alone, which cannot then depend on the user."""
    matching = matching_of(job)
    assert matching
    of_users = {layer.name for layer in layers_for(job, [matching.users, matching.user_vectors])}
    for layer in matching.item_layers(job):
        if layer.name in of_users:
            raise ConfigError(
                f"the users' vectors and the items' both come from layer {layer.name!r}; give each side its "
                "own data layers. They can still share a table, by the name in their ParamAttr"
            )
        if type_of(layer).statistics:
            raise ConfigError(
                f"layer {layer.name!r} keeps statistics of its batches, so items cannot pass through it"
            )
    return job


def _match_output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    place = f"layer {layer.name!r}"
    for index, (source, given) in enumerate(zip(layer.inputs, inputs, strict=True)):
        if given.depth:
            raise ConfigError(f"{place} needs one row a sample, but {source.layer!r} holds sequences")
        if index not in (2, 3):
            require_dense(place, source.layer, given)
        elif given.kind == "dense":
            raise ConfigError(f"{place} needs ids or keys in {source.layer!r}, which holds dense values")
    return SlotType("dense", 1)


@layer_type(
    MATCH, define=_define_match, output=_match_output, inputs=(4, 5), activates=False, takes_keys=True
)
def match(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """user·item, plus the item's bias. The two ids between them only say whose vectors these are."""
    users, items, multiply = dense(inputs[0]), dense(inputs[1]), context.device.sample_product
    scores = multiply("dots", users, items)
    if len(inputs) > 4:
        scores += dense(inputs[4])
    return Slot(scores), lambda d: [multiply("outer", d, items), multiply("outer", d, users), None, None, d]


@layer_type("row_l2_norm", inputs=(1, 1))
def unit_length(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """x/|x|. A row of zeros stays so, and passes no gradient."""
    x, xp, multiply = dense(inputs[0]), context.device.xp, context.device.sample_product
    length = xp.sqrt(multiply("dots", x, x))
    inverse = xp.sign(length) / xp.maximum(length, TINY)
    y = multiply("outer", inverse, x)

    def backward(d: Floats) -> list[Floats]:
        d -= multiply("outer", multiply("dots", d, y), y)
        return [multiply("outer", inverse, d)]

    return with_values(inputs[0], y), backward


class _Inputs(NamedTuple):
    """Those that every cost here has. The negatives' biases and the weight follow, if there are any."""

    scores: Slot
    users: Slot
    negatives: Slot
    item_ids: Slot
    negative_ids: Slot
    log_expected: Slot  # of the number of times that each negative is drawn for a batch


def _define_cost(layer: Declaration, negatives: int, power: float, coeff: float) -> SizeAndOptions:
    score, *weight = (each.layer for each in layer.inputs)
    if score.type != MATCH:
        raise ConfigError(f"its input {score.name!r} must be a match_layer")
    if weight and weight[0].size != 1:
        raise ConfigError(f"its weight {weight[0].name!r} must have size 1, not {weight[0].size}")
    if (count := checks.whole("negatives", negatives)) > _MOST_NEGATIVES:
        raise ConfigError(f"negatives must be at most {_MOST_NEGATIVES:,}, not {count}")
    if checks.non_negative("power", power) > 1:
        raise ConfigError(f"power must be from 0 to 1, not {power!r}")
    layer.model.finishers.append(partial(_with_negatives, name=layer.name, count=count, power=float(power)))
    return 1, {"coeff": checks.number("coeff", coeff), "biased": len(score.inputs) > 4}


def _with_negatives(job: Job, name: str, count: int, power: float) -> Job:
    matching, cost = matching_of(job), next(layer for layer in job.layers if layer.name == name)
    assert matching
    options = {"drawn_for": matching.items, "drawn_by": name, "kind": "dense", "count": count, "power": power}
    draws = Layer(drawn_name("", name), "data", 1, options=options)
    score, *weight = (each.layer for each in cost.inputs)
    ids, vectors, *biases = (drawn_name(each, name) for each in (matching.items, *matching.item_outputs))
    inputs = [score, matching.user_vectors, vectors, matching.items, ids, draws.name, *biases, *weight]
    copies = [copy_for(name, layer) for layer in matching.item_layers(job)]
    return with_inputs(job, name, [draws, *copies], map(LayerInput, inputs))


def _define_softmax(
    layer: Declaration, negatives: int = 256, power: float = 0.5, coeff: float = 1.0
) -> SizeAndOptions:
    return _define_cost(layer, negatives, power, coeff)


def _define_pairwise(
    layer: Declaration, negatives: int = 32, power: float = 0.0, coeff: float = 1.0
) -> SizeAndOptions:
    return _define_cost(layer, negatives, power, coeff)


def _cost_output(layer: Layer, inputs: Sequence[SlotType]) -> SlotType:
    first_weight = len(_Inputs._fields) + layer.options["biased"]
    for source, given in zip(layer.inputs[first_weight:], inputs[first_weight:], strict=True):
        check_label_type(f"layer {layer.name!r}", source.layer, given, 1)
    return SlotType("dense", 1)


_cost_type = partial(
    layer_type, output=_cost_output, inputs=(1, 2), aligned_inputs=2, is_cost=True, is_main_cost=True
)


@_cost_type("sampled_softmax", define=_define_softmax)
@_cost_type("pairwise", define=_define_pairwise)
def against_negatives(context: Context, node: Node, inputs: Sequence[Slot]) -> tuple[Slot, Backward]:
    """With a negative's lead over the row's own item: ln(1 + Σ e^lead), or the mean of ln(1 + e^lead).

    The softmax takes from each lead the log of its expected draws, so its sum estimates that of all items.
    """
    device, options, is_softmax = context.device, node.layer.options, node.layer.type == "sampled_softmax"
    given, optional = _Inputs(*inputs[: len(_Inputs._fields)]), list(inputs[len(_Inputs._fields) :])
    users, negatives, log_expected = dense(given.users), dense(given.negatives), dense(given.log_expected)
    offsets = -log_expected if is_softmax else device.xp.zeros_like(log_expected)
    if options["biased"]:
        offsets += dense(optional.pop(0))
    weight = label_matrix(device.xp, node.place, optional[0], 1) if optional else None

    def ids_of(slot: Slot) -> Array:
        return from_ids(device.xp, slot, partial(single_ids, node.inputs[3]))

    slopes = device.product(users, negatives.T)
    ids, negative_ids = ids_of(given.item_ids), ids_of(given.negative_ids).reshape(1, -1)
    costs, own_slopes = device.contrast(
        slopes, offsets.reshape(1, -1), ids, negative_ids, dense(given.scores), is_softmax
    )

    def backward(d: Floats) -> list[Floats | None]:
        d_own, d_scores = own_slopes, slopes
        if weight is not None or options["coeff"] != 1:  # Otherwise `d` is all ones.
            scale = d if weight is None else d * weight
            d_own, d_scores = d_own * scale, d_scores * scale
        d_users = device.product(d_scores, negatives) if node.wanted[1] else None
        d_negatives = device.product(d_scores.T, users) if node.wanted[2] else None
        sums = device.activate_backward(d_scores, d_scores, "linear", options["biased"])
        return [d_own, d_users, d_negatives, None, None, None, None if sums is None else sums.reshape(-1, 1)]

    return Slot(costs if weight is None else costs * weight), backward
