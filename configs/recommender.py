"""Recommendation from views or purchases: rows of a user and an item, with no ratings and no negatives.

    paddle-lite train --config=recommender --train_data=views.csv --save_dir=model
    paddle-lite recommend --model=model --data=users.csv --top=10 --exclude=views.csv

Users and items are any text. Its config_args, in which lists have : between their names:

    user, item     the columns of their ids (user, item)
    weight         a column with each row's weight
    user_features  further columns that describe the user, such as age:country
    item_features  further columns that describe the item, by which a new one can be recommended
    history        a column with the user's earlier items, such as i3|i7
    columns        for a file with no header, its columns in order
    missing        the words that stand for no value in any column, such as NA (none)
    cost           softmax or pairwise (softmax)
    negatives      the items that each batch is set against (128 with cosine, and else 64)
    cosine         1 compares directions alone (1 for sparse data, and 0 for dense)
    width          the length of the vectors (256 for sparse data, and 64 for dense)
    l2             the penalty on them over a whole pass (0 with cosine, and else 6)
    learning_rate  row-wise Adagrad's (0.015 with cosine, and else 0.35)
    batch_size     (256)

Data is dense if it has 32 rows or more for each user and item together.
"""

from paddle_lite.config import *


def names(argument):
    return list(filter(None, get_config_arg(argument, str, "").split(":")))


user_column, item_column = get_config_arg("user", str, "user"), get_config_arg("item", str, "item")
history = get_config_arg("history", str, "")
if len({user_column, item_column, history}) < 3:
    raise ValueError("user, item and history must be different columns")
TrainData(CsvData(names=names("columns") or None, ids=[user_column, item_column], missing=names("missing")))

rows, distinct = found_counts(user_column, item_column)
rows_per_vector = rows / sum(distinct)
is_dense = rows_per_vector >= 32
# A few rows cannot settle a vector's length, and tell more in a wide one. Wide tables stay within 2 GiB.
cosine = get_config_arg("cosine", bool, not is_dense)
width = get_config_arg("width", int, 64 if is_dense else max(64, 256 >> (sum(distinct) >> 21)))
passes = max(3, min(20, round(500 / rows_per_vector), 200_000_000 // rows))
batch_size = get_config_arg("batch_size", int, 256)
l2 = get_config_arg("l2", float, 0 if cosine else 6) * min(batch_size / rows, 1)
settings(
    batch_size=batch_size,
    learning_method=RowWiseAdaGradOptimizer(),
    learning_rate=get_config_arg("learning_rate", float, 0.015 if cosine else 0.35),
    learning_rate_schedule="constant" if cosine else "pass_manual",
    learning_rate_args=None
    if cosine
    else ",".join(f"{done}:{1 - done / passes:.3f}" for done in range(passes)),
    num_passes=passes,
)


def keys_of(side, column):
    """The data layer of the id, and that of the id with its features."""
    ids = key_columns(column, name=side)
    if not (columns := names(f"{side}_features")):
        return ids, ids
    return ids, key_columns([column, *found_features(column, columns)], name=f"{side}_keys")


(user, user_keys), (item, item_keys) = keys_of("user", user_column), keys_of("item", item_column)
user_table, item_table = (ParamAttr(name=f"{side}_vectors", l2_rate=l2) for side in ("user", "item"))
users, items = (
    embedding_layer(user_keys, width, param_attr=user_table),
    embedding_layer(item_keys, width, param_attr=item_table),
)
if history:
    earlier = key_columns(multi_valued(history, space=item_column), combine="sqrt", name="history")
    users += embedding_layer(earlier, width, param_attr=item_table)
if cosine:
    users, items = 8 * row_l2_norm_layer(users), row_l2_norm_layer(items)
bias_table = ParamAttr(name="item_biases", initial_std=0, learning_rate=2 if cosine else 1)
biases = embedding_layer(item_keys, 1, param_attr=bias_table)
score = match_layer(users, items, user, item, biases, name="score")

costs = {"softmax": sampled_softmax_cost, "pairwise": pairwise_cost}
if (cost := get_config_arg("cost", str, "softmax")) not in costs:
    raise ValueError(f"cost must be softmax or pairwise, not {cost!r}")
weight = weight_column(column) if (column := get_config_arg("weight", str, "")) else None
negatives = get_config_arg("negatives", int, 128 if cosine else 64)
outputs(costs[cost](score, negatives, power=0.25, weight=weight, name="cost"))
retrieval_evaluator(score, top_k=10)
