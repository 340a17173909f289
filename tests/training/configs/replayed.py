"""Feed-forward nets over one CSV file, with every part that a replayed step can have."""

from paddle_lite.config import *

net, width = get_config_arg("net", str, "deep"), get_config_arg("width", int, 4)
settings(
    batch_size=get_config_arg("batch_size", int, 16),
    learning_method=get_config_arg("optimizer", str, "adagrad"),
    learning_rate=get_config_arg("learning_rate", float, 0.002),
    learning_rate_schedule=get_config_arg("schedule", str, "constant"),
    learning_rate_decay_a=get_config_arg("decay_a", float, 0),
    learning_rate_decay_b=get_config_arg("decay_b", float, 0),
    gradient_clipping_threshold=get_config_arg("clip", float, None),
    gradient_clipping_norm=get_config_arg("norm", float, None),
    model_average=ModelAverage(0.2, 30) if get_config_arg("average", bool, False) else None,
    num_passes=2,
)
default_momentum(get_config_arg("momentum", float, 0))
TrainData(CsvData(shuffle=get_config_arg("shuffle", bool, True)))


def weights():
    return ParamAttr(l1_rate=get_config_arg("l1", float, 0), l2_rate=get_config_arg("l2", float, 0))


def keyed():
    limits = {name: get_config_arg(name, int, None) for name in ("min_count", "max_age", "max_bytes")}
    kinds = {
        "dtype": get_config_arg("dtype", str, "float32"),
        "is_static": get_config_arg("static", bool, False),
    }
    return ParamAttr(
        l1_rate=get_config_arg("l1", float, 0), l2_rate=get_config_arg("l2", float, 0), **limits, **kinds
    )


fields = key_columns(["user", "item", "site"], fields=True, name="fields")
words = key_columns(ngrams("text", 2), combine="sqrt", name="words")
numbers = numeric_columns(["x", "y", "z"])
vectors = embedding_layer(fields, width, param_attr=keyed())
act = globals()[get_config_arg("act", str, "Relu") + "Activation"]()
extra = ExtraAttr(
    drop_rate=get_config_arg("dropout", float, 0),
    error_clipping_threshold=get_config_arg("error_clip", float, None),
)
hidden = fc_layer([vectors, words, numbers], 20, act=act, param_attr=weights(), layer_attr=extra)
other = fc_layer(numbers, 20)
if net == "deep":
    parts = [
        factorization_machine(vectors, width),
        fc_layer(fields, 1, name="linear", act=LinearActivation()),
        hidden,
    ]
    hidden = concat_layer(parts)
elif net == "mixed":
    projections = [dotmul_projection(hidden), scaling_projection(other), identity_projection(other)]
    hidden = mixed_layer(20, [*projections, trans_full_matrix_projection(hidden)], bias_attr=True)
elif net == "compared":
    hidden = addto_layer([dot_prod_layer(hidden, other), cos_sim(hidden, other)], bias_attr=True)
elif net == "scaled":
    hidden = scaling_layer(slope_intercept_layer(hidden, slope=-2, intercept=0.5), fc_layer(other, 1))
elif net == "shared":
    table, item = ParamAttr(name="shared"), key_columns("item", name="item")
    text = key_columns(ngrams("text", space="item"), combine="mean", name="text")
    hidden = concat_layer(
        [hidden, *(embedding_layer(x, width, param_attr=table) for x in (item, text, fields))]
    )
elif net == "crossed":
    both = key_columns(["user", multi_valued("text", " "), "item"], fields=True, name="both")
    first = embedding_layer(both, width)
    crossed = cross_layer(first, cross_layer(first, first), rank=3)
    gate = fc_layer(other, 1)
    hidden = concat_layer([crossed, (1 - gate) * hidden - other, gate + 2 * hidden * other - gate])
elif net == "attending":
    table, history = ParamAttr(name="shared"), sequence_column("text", " ", longest=3, space="item")
    item = embedding_layer(key_columns("item", name="item"), width, param_attr=table)
    mean = pooling_layer(embedding_layer(history, 3), AvgPooling())
    hidden = concat_layer([hidden, mean, attention_layer(history, item, param_attr=table)])
elif net == "machine":
    bag = key_columns(["user", multi_valued("text", " ")], name="bag")
    hidden = concat_layer([hidden, *(factorization_machine(each, width) for each in (fields, bag))])
elif net == "normalised":
    hidden = batch_norm_layer(hidden)

keep_negatives(get_config_arg("negatives", float, 1))
cost = get_config_arg("cost", str, "logistic")
weight = weight_column("weight") if get_config_arg("weighted", bool, False) else None
if cost == "classes":
    prediction, label = fc_layer(hidden, 3, act=SoftmaxActivation()), label_column("kind", 3)
    outputs(classification_cost(prediction, label, weight=weight))
elif cost == "square":
    prediction, label = fc_layer(hidden, 1, act=LinearActivation()), label_column("rating", 0)
    outputs(square_error_cost(prediction, label, weight=weight, coeff=0.5))
    rmse_evaluator(prediction, label, name="rmse")
elif cost == "hsigmoid":
    outputs(hsigmoid([hidden, other], label_column("rating", 5)))
elif cost == "huber":
    outputs(huber_classification_cost(fc_layer(hidden, 1), label_column("click")))
elif cost == "pair":
    outputs(pair_cost(fc_layer(hidden, 20), other, label_column("click"), margin=3))
elif cost == "sum":
    outputs(sum_cost(fc_layer(hidden, 3, act=SquareActivation())))
elif cost == "nce":
    outputs(nce_layer(hidden, label_column("rating", 5), num_neg_samples=2))
elif cost == "rank":
    outputs(rank_cost(fc_layer(hidden, 1), fc_layer(other, 1), label_column("click"), weight=weight))
else:
    prediction, label = fc_layer(hidden, 1, act=SigmoidActivation()), label_column("click")
    outputs(logistic_cost(prediction, label, weight=weight))
    auc_evaluator(prediction, label, name="auc", weight=weight)
