"""Three classifiers of sentences. config_args: model is embedding, convolution or lstm."""

from paddle_lite.config import *

WORDS = 20_000
model = get_config_arg("model", str)
passes, rate = {"embedding": (4, 0.002), "convolution": (2, 0.001), "lstm": (2, 0.002)}[model]
settings(batch_size=64, learning_method=AdamOptimizer(), learning_rate=rate, num_passes=passes)
known = {"vocabulary_files": get_config_arg("vocabulary_files", str).split(":"), "words": WORDS}
define_py_data_sources2(None, None, "text_providers", "sentences", known)

embedded = embedding_layer(data_layer("words", WORDS), 128)
if model == "embedding":
    sentence = pooling_layer(embedded, AvgPooling())
elif model == "convolution":
    sentence = text_conv_pool(embedded, context_len=3, hidden_size=128)
else:
    sentence = pooling_layer(simple_lstm(embedded, 128), MaxPooling())
prediction = fc_layer(dropout_layer(sentence, 0.5), 2, act=SoftmaxActivation())
outputs(classification_cost(prediction, data_layer("label", 2)))
