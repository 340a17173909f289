from paddle.trainer_config_helpers import *

model = get_config_arg("model", str)
is_predict = get_config_arg("is_predict", bool, False)
dictionary = {f"word {i}": i for i in range(20)}
arguments = {"dictionary": dictionary, "as_bag": model == "lr"}
define_py_data_sources2("train.list", "test.list", module="made_up_data", obj="reviews", args=arguments)
settings(
    batch_size=get_config_arg("batch_size", int, 16),
    learning_rate=0.1 if model == "lr" else 0.02,
    learning_method=AdamOptimizer(),
    regularization=L2Regularization(8e-4),
    gradient_clipping_threshold=get_config_arg("clip", float, 25),
)
dropped = ExtraAttr(drop_rate=0.1)

layer = data_layer(name="word", size=len(dictionary))
if model != "lr":
    layer = embedding_layer(input=layer, size=8)
if model == "emb":
    layer = pooling_layer(input=layer, pooling_type=AvgPooling())
elif model == "cnn":
    layer = sequence_conv_pool(input=layer, context_len=3, hidden_size=16)
elif model == "lstm":
    layer = pooling_layer(simple_lstm(input=layer, size=8, lstm_cell_attr=dropped), MaxPooling())
elif model == "bidi-lstm":
    layer = dropout_layer(input=bidirectional_lstm(input=layer, size=8), dropout_rate=0.5)
elif model == "db-lstm":
    gates = mixed_layer(size=32, input=[full_matrix_projection(input=layer)])
    layer = lstmemory(input=gates, layer_attr=dropped)
    for depth in range(1, 3):
        gates = fc_layer(input=[gates, layer], size=32)
        layer = lstmemory(input=gates, reverse=depth % 2 == 1, layer_attr=dropped)
    layer = pooling_layer(input=layer, pooling_type=MaxPooling())
elif model == "resnet-lstm":
    for _ in range(2):
        layer = addto_layer(input=[layer, simple_lstm(input=layer, size=8, lstm_cell_attr=dropped)])
    layer = pooling_layer(simple_lstm(input=layer, size=8), MaxPooling())
output = fc_layer(input=layer, size=2, act=SoftmaxActivation())

label = data_layer(name="label", size=2)
if is_predict:
    inputs("word", label)
    outputs([maxid_layer(output), output])
else:
    outputs(classification_cost(input=output, label=label))
