"""Nets over the shop's columns. Together they have every layer that ONNX has a translation of."""

from paddle_lite.config import *

net, linear = get_config_arg("net", str), LinearActivation()
settings(batch_size=32, learning_method="adam", learning_rate=0.02, num_passes=1)
TrainData(CsvData())
default_initial_std(0.3)

numbers = numeric_columns(["price", "hour"], log=True)
fields = key_columns(["site", bucketed("price"), crossed("site", "hour")], fields=True, name="fields")
words = key_columns([ngrams("query", 2), char_ngrams("query")], combine="sqrt", name="words")
tags = key_columns([multi_valued("tags"), "site"], combine="mean", name="tags")
pooled = key_columns(
    ["site", "hour", multi_valued("tags"), bucketed("price", [5])], fields=True, name="pooled"
)
history = sequence_column("query", " ", longest=2, name="history")
vectors = embedding_layer(fields, 4, name="vectors")
a, b = (fc_layer([vectors, numbers], 5, name=name) for name in "ab")

if net == "linear":
    parts = [fields, words, tags, numbers]
elif net == "factorized":
    parts = [fields, factorization_machine(vectors, 4), factorization_machine(tags, 3)]
    parts += [factorization_machine(fields, 2), factorization_machine(embedding_layer(pooled, 3), 3)]
elif net == "bags":
    poolings = AvgPooling(), SquareRootNPooling()
    parts = [embedding_layer(x, 2, pooling_type=y) for x in (words, tags) for y in poolings]
    parts += [pooled, factorization_machine(pooled, 2)]
elif net == "activations":
    names = ["Relu", "Sigmoid", "Softmax", "BRelu", "SoftRelu", "STanh", "Abs", "Square", "Exp"]
    parts = [fc_layer(a, 3, act=globals()[f"{name}Activation"]()) for name in names]
    parts += [addto_layer(parts[1], act=LogActivation()), dropout_layer(b, 0.3)]
elif net == "projections":
    projections = [dotmul_projection(a), scaling_projection(b), trans_full_matrix_projection(a)]
    parts = [mixed_layer(5, [*projections, identity_projection(b), table_projection(words)], bias_attr=True)]
    parts += [concat_layer([a, b]), mixed_layer(2, identity_projection(a, offset=3)), batch_norm_layer(a)]
    parts.append(concat_layer([full_matrix_projection(tags, 2), identity_projection(a)]))
elif net == "arithmetic":
    gate, first = fc_layer(b, 1), embedding_layer(pooled, 3)
    parts = [dot_prod_layer(a, b), cos_sim(a, b, scale=2), scaling_layer(a, gate), (1 - gate) * a - b + gate]
    parts.append(cross_layer(first, cross_layer(first, first), rank=2))
elif net == "sequences":
    steps = embedding_layer(sequence_column("tags", name="steps"), 5)
    steps = fc_layer(steps + expand_layer(a, steps), 3)
    parts = [pooling_layer(steps, x()) for x in (MaxPooling, AvgPooling, SumPooling, SquareRootNPooling)]
    parts += [first_seq(steps), last_seq(steps), pooling_layer(embedding_layer(history, 2), AvgPooling())]
    parts += [attention_layer(history, a), attention_layer(history, b, steps=1)]
elif net == "recurrent":
    parts = [last_seq(simple_gru(embedding_layer(history, 4), 3, name="memory"))]

logit = fc_layer(parts, 1, act=linear, name="logit", param_attr=[ParamAttr(initial_std=0.1) for _ in parts])
prediction = addto_layer(logit, act=SigmoidActivation(), name="prediction")
outputs(logistic_cost(prediction, label_column("click")))
