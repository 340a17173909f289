"""Plain SGD at rate 1, so that a step changes the parameters by their gradients."""

from paddle_lite.config import *

settings(
    batch_size=get_config_arg("batch_size", int, 12),
    learning_rate=1,
    gradient_clipping_norm=get_config_arg("norm", float, None),
    num_passes=1,
)
Settings(algorithm=get_config_arg("algorithm", str, "sgd"))
TrainData(CsvData(shuffle=False))
table = ParamAttr(name="items", initial_mean=0.5, initial_std=0)
sides = [embedding_layer(key_columns(categorical(x, "item"), name=x), 3, param_attr=table) for x in "ab"]
weights = ParamAttr(name="weights", initial_mean=0.01, initial_std=0)
wide = fc_layer(sides[0] * sides[1], 301, LinearActivation(), param_attr=weights, bias_attr=False)
last = ParamAttr(name="last", initial_mean=0.001, initial_std=0)
hidden = fc_layer(wide, 301, LinearActivation(), param_attr=last, bias_attr=False)
mean = ParamAttr(name="mean", is_static=True, initial_mean=0.1, initial_std=0)
prediction = fc_layer(hidden, 1, LinearActivation(), param_attr=mean, bias_attr=False)
outputs(square_error_cost(prediction, label_column("y", 0)))
