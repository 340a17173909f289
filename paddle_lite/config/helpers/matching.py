"""Matching users with items, training from positive pairs alone, and judging ranked lists."""

from typing import Any

from paddle_lite import job
from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.activations import BaseActivation, SigmoidActivation
from paddle_lite.config.helpers.attributes import (
    BiasAttr,
    ExtraAttr,
    ParamAttr,
    helper_layer,
    weighted_inputs,
)
from paddle_lite.config.helpers.evaluators import without_absent_weight
from paddle_lite.config.low_level.evaluators import Evaluator
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.job.matching import MATCH

__all__ = [
    "match_layer",
    "nce_layer",
    "ndcg_evaluator",
    "pairwise_cost",
    "retrieval_evaluator",
    "row_l2_norm_layer",
    "sampled_softmax_cost",
]


def match_layer(
    user_vectors: LayerOutput,
    item_vectors: LayerOutput,
    user: LayerOutput,
    item: LayerOutput,
    item_biases: LayerOutput | None = None,
    name: str | None = None,
) -> LayerOutput:
    """The score of a user and an item: the dot product of their vectors, plus the item's bias.

        user, item = key_columns("user", name="user"), key_columns("item", name="item")
        score = match_layer(embedding_layer(user, 32), embedding_layer(item, 32), user, item)
        outputs(sampled_softmax_cost(score))

    - `user` and `item` are data layers with one id or key a row.
    - The vectors can come from any layers, as long as no layer serves both sides. `item_biases` has size 1.

    A model with this layer keeps a list of its items, so `paddle-lite recommend` can rank them all. One scan
    of the training data finds them, and takes each item's other columns from its first row. The low-level
    type is `match`.
    """
    inputs = without_absent_weight([user_vectors, item_vectors, user, item, item_biases])
    return helper_layer(name, "match", MATCH, inputs)


def row_l2_norm_layer(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """Scales each row to the length 1, so that dot products are cosines. A row of zeros stays as it is.

    The low-level type is `row_l2_norm`.
    """
    return helper_layer(name, "row_l2_norm_layer", "row_l2_norm", input, layer_attr=layer_attr)


def sampled_softmax_cost(
    score: LayerOutput,
    negatives: int = 256,
    power: float = 0.5,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """Estimates −ln p(item | user), where p is the softmax of a `match_layer`'s scores over all items.

    Each batch shares `negatives` items, which are drawn with chances in proportion to (n + 1)^`power` for an
    item with n training rows. So 0 draws them evenly, and 1 by popularity. A row costs
    ln(1 + Σ e^(sⱼ − s)/mⱼ), where s is its score, sⱼ is that of negative j for its user, and mⱼ is how often
    a batch expects that negative. A negative that is the row's own item is left out.

    An item that is drawn takes the gradient of a whole batch, so draw at least one for every four rows.
    A step's work does not grow with the number of items. `weight` is a layer of size 1 that scales each
    row's cost, and `coeff` scales the gradient alone. The low-level type is `sampled_softmax`.
    """
    inputs = without_absent_weight([score, weight])
    keys: dict[str, Any] = {"negatives": negatives, "power": power, "coeff": coeff}
    return helper_layer(name, "sampled_softmax_cost", "sampled_softmax", inputs, **keys)


def pairwise_cost(
    score: LayerOutput,
    negatives: int = 32,
    power: float = 0.0,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """Bayesian personalised ranking: the mean of ln(1 + e^(sⱼ − s)) over sampled negatives.

    The arguments and the draws are those of `sampled_softmax_cost`, but the chances are not corrected for. A
    negative that is the row's own item adds 0. The low-level type is `pairwise`.
    """
    inputs = without_absent_weight([score, weight])
    keys: dict[str, Any] = {"negatives": negatives, "power": power, "coeff": coeff}
    return helper_layer(name, "pairwise_cost", "pairwise", inputs, **keys)


def nce_layer(
    input: Any,
    label: LayerOutput,
    num_classes: int | None = None,
    act: BaseActivation | None = None,
    weight: LayerOutput | None = None,
    num_neg_samples: int = 10,
    neg_distribution: Any = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: ExtraAttr | None = None,
    *,
    param_attr: ParamAttr | list[ParamAttr] | None = None,
) -> LayerOutput:
    """Noise-contrastive estimation over very many classes. Each row draws `num_neg_samples` noise classes.

    A class has the output o = `act`(Σ xᵢ·wᵢ + bias), where wᵢ is its row of input i's weight. With b as
    `num_neg_samples` times its chance as noise, a label costs −ln(o/(o + b)), and noise −ln(b/(o + b)).

    - `input` is one dense layer or a list. `label` is a data layer of class ids, or a sparse one for several.
    - `act` is a sigmoid by default. It can also be `ExpActivation()` or `SoftReluActivation()`.
    - `neg_distribution` lists the chance of each class. By default they are equal.
    - `weight` is a data layer of size 1 that scales each row's cost.

    The weights and the bias are tables. Scoring gives each class's share of Σo, as a softmax gives its
    probabilities. The low-level type is `nce`, and its last inputs are the label and any weight.
    """
    inputs = without_absent_weight([*weighted_inputs("nce_layer", input, param_attr), label, weight])
    return helper_layer(
        name,
        "nce_layer",
        "nce",
        inputs,
        act=act or SigmoidActivation(),
        bias_attr=True if bias_attr is None else bias_attr,
        layer_attr=layer_attr,
        num_classes=num_classes,
        num_neg_samples=num_neg_samples,
        neg_sampling_dist=neg_distribution,
    )


def retrieval_evaluator(score: LayerOutput, top_k: int = 10) -> None:
    """Logs `recall@k`, `hit_rate@k` and `ndcg@k` of the lists that `recommend` would give each test user.

    `score` is a `match_layer`. All items are ranked but those that the user has in the training data. Each
    figure is a mean over the users, of these:

    | Figure | For one user |
    |---|---|
    | `recall@k` | The share of the user's test items that are in the list |
    | `hit_rate@k` | 1 if any is |
    | `ndcg@k` | Σ 1/log2(rank + 1) over those that are, as a share of the most that it could be |

    A test pair that is also in the training data does not count, and an item that training never met is a
    miss. Of more than 131,072 training users, a hash chooses a half, a quarter or fewer. The figures are
    logged for test data and held-out samples only, and `--job=test` needs `--train_data` for them.
    """
    draft, top = current(), checks.whole("top_k", top_k)
    if (layer := draft.layer(score)).type != MATCH:
        raise ConfigError(f"retrieval_evaluator needs a match_layer, which {layer.name!r} is not")
    vectors, _, users, items, *_ = (each.layer for each in layer.inputs)
    name = f"retrieval@{top}"
    draft.evaluators[name] = job.Evaluator(name, "retrieval", (vectors, users, items), {"top_k": top})


def ndcg_evaluator(
    input: LayerOutput, label: LayerOutput, group: LayerOutput, top_k: int = 10, name: str | None = None
) -> None:
    """Logs the mean over groups, such as users or queries, of the NDCG of their `top_k` rows by `input`.

    The last column of `input` ranks the rows. A row gains its label, which is 0 or more, divided by
    log2(rank + 1). Rows that tie share their ranks equally. A group with no label above 0 does not count.

    `group` holds one id or key a row, as `group_column` gives, and a group's rows may lie anywhere in the
    data. When the groups' tops pass 524,288 rows, a hash chooses a half of the groups, a quarter or fewer.
    The low-level type is `ndcg`.
    """
    Evaluator(current().name_or_next(name, "ndcg_evaluator"), "ndcg", [input, label, group], top_k=top_k)
