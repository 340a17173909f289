"""One embedding for each of the 26 categorical columns of a click log, then ReLU layers and a sigmoid."""

from paddle_lite.config import *

width = get_config_arg("width", int, 16)
hidden = [int(size) for size in get_config_arg("hidden", str, "64-32").split("-")]
categories = [f"C{number}" for number in range(1, 27)]

settings(batch_size=get_config_arg("batch_size", int, 1024), learning_method="adam", learning_rate=0.001)
TrainData(CsvData(names=["click", *categories]))

# Keys of different columns never collide, so one keyed table does the work of 26.
layer = embedding_layer(key_columns(categories, fields=True), width, name="embeddings")
for number, size in enumerate(hidden):
    layer = fc_layer(layer, size, act=ReluActivation(), name=f"layer{number}")
prediction = fc_layer(layer, 1, act=SigmoidActivation(), name=f"layer{len(hidden)}")
outputs(logistic_cost(prediction, label_column("click")))
