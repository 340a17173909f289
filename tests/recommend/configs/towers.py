"""Two towers over the made-up views, with each part that the sampled costs must cope with."""

from paddle_lite.config import *

width, deep = get_config_arg("width", int, 5), get_config_arg("deep", bool, False)
settings(
    batch_size=get_config_arg("batch_size", int, 24),
    learning_method=get_config_arg("optimizer", str, "adagrad"),
    learning_rate=get_config_arg("learning_rate", float, 0.1),
    num_passes=2,
)
Settings(
    ada_epsilon=0.1
)  # A tiny gradient would otherwise take a whole step, in a direction that rounding picks.
TrainData(CsvData(shuffle=get_config_arg("shuffle", bool, True)))


def weights(name=None):
    return ParamAttr(name=name, initial_std=0.3)


user, item, table = (
    key_columns("user", name="user"),
    key_columns("item", name="item"),
    weights("items"),
)
users = embedding_layer(user, width, param_attr=weights("users"))
items = embedding_layer(item, width, param_attr=table)
if deep:
    history = key_columns(multi_valued("history", space="item"), combine="mean", name="history")
    users += embedding_layer(history, width, param_attr=table)
    features = [items, key_columns(multi_valued("genre"), name="genres"), numeric_columns("price")]
    items = row_l2_norm_layer(
        fc_layer(features, width, param_attr=weights(), layer_attr=ExtraAttr(drop_rate=0.2))
    )
is_biased = get_config_arg("biased", bool, True)
biases = embedding_layer(item, 1, param_attr=weights("biases")) if is_biased else None
score = match_layer(users, items, user, item, biases, name="score")

cost = pairwise_cost if get_config_arg("pairwise", bool, False) else sampled_softmax_cost
weight = weight_column("weight") if get_config_arg("weighted", bool, False) else None
negatives, coeff = get_config_arg("negatives", int, 19), get_config_arg("coeff", float, 1)
outputs(cost(score, negatives, get_config_arg("power", float, 0.5), weight, name="cost", coeff=coeff))
retrieval_evaluator(score, top_k=get_config_arg("top", int, 5))
