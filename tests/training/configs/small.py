"""A small click model whose settings all come from config_args."""

from paddle_lite.config import *

settings(
    batch_size=get_config_arg("batch_size", int, 8),
    learning_method=get_config_arg("optimizer", str, "adam"),
    learning_rate=get_config_arg("learning_rate", float, 0.01),
    learning_rate_decay_a=1e-3,
    learning_rate_decay_b=0.5,
    model_average=ModelAverage(0.2, 30) if get_config_arg("average", bool, False) else None,
    num_passes=3,
)
default_momentum(get_config_arg("momentum", float, 0))
TrainData(GeneratedClicks(samples=get_config_arg("samples", int, 100), ids_per_sample=3, stream=0))
TestData(GeneratedClicks(samples=50, ids_per_sample=3, stream=1))

table = ParamAttr(
    name=get_config_arg("table", str, "table"), l2_rate=1e-3, dtype=get_config_arg("dtype", str, "float32")
)
dropout = ExtraAttr(drop_rate=get_config_arg("dropout", float, 0))
features = data_layer("features", get_config_arg("rows", int, 200))
hidden = fc_layer(
    features, get_config_arg("width", int, 4), name="hidden", param_attr=table, layer_attr=dropout
)
prediction = fc_layer(hidden, 2, act=SoftmaxActivation(), name="prediction")
if get_config_arg("predict", bool, False):
    data_layer("label", 2)
    inputs("features", "label")
    outputs(maxid_layer(prediction), prediction)
else:
    label = data_layer("label", 2)
    outputs(classification_cost(prediction, label))
    auc_evaluator(prediction, label, name="auc")
