"""Embedding → LSTM → max pool → softmax, on the sentences of an .npz file."""

from paddle_lite.config import *

words, size = get_config_arg("words", int), get_config_arg("size", int)
settings(
    batch_size=get_config_arg("batch_size", int),
    learning_method=get_config_arg("method", str),
    learning_rate=0.001,
)
define_py_data_sources2(None, None, "lstm_step_provider", "process", {"words": words})

embedded = embedding_layer(data_layer("words", words), size, name="embedding")
pooled = pooling_layer(simple_lstm(embedded, size, name="lstm"), MaxPooling())
prediction = fc_layer(pooled, 2, act=SoftmaxActivation(), name="prediction")
outputs(classification_cost(prediction, data_layer("label", 2)))
