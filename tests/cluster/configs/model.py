"""A small model whose settings all come from config_args. Two layers share its table."""

from paddle_lite.config import *

settings(
    batch_size=get_config_arg("batch_size", int, 4),
    learning_method=get_config_arg("optimizer", str, "adam"),
    learning_rate=get_config_arg("learning_rate", float, 0.01),
    learning_rate_decay_a=1e-3,
    learning_rate_decay_b=0.5,
    model_average=ModelAverage(0.2, 30) if get_config_arg("average", bool, False) else None,
    is_async=get_config_arg("async", bool, False),
    num_passes=2,
)
Settings(
    num_batches_per_send_parameter=get_config_arg("local_steps", int, 1),
    center_parameter_update_method=get_config_arg("center", str, "average"),
)
default_momentum(get_config_arg("momentum", float, 0))
rows, width = get_config_arg("rows", int, 101), get_config_arg("width", int, 4)
trainer = get_config_arg("trainer_id", int)

if shares := get_config_arg("shares", str, ""):  # such as 10/0: each trainer's samples; 10+0 joins them
    entries = [f"{index} {count}" for index, count in enumerate(shares.replace("+", "/").split("/"))]
    arguments = {"trainer": trainer, "trouble": get_config_arg("trouble", str, "")}
    entries = entries if "/" not in shares else [entries[trainer]]
    define_py_data_sources2(entries, entries, "model_provider", "samples", args=arguments)
elif get_config_arg("keyed", bool, False):
    TrainData(CsvData("data.csv"))
else:
    TrainData(GeneratedClicks(samples=get_config_arg("samples", int, 100), ids_per_sample=3, stream=0))
    TestData(GeneratedClicks(samples=50, ids_per_sample=3, stream=1))

if get_config_arg("keyed", bool, False):
    features, label = key_columns(["a", "b"]), label_column("label")
    table = ParamAttr(name="table", initial_std=0.1, min_count=get_config_arg("min_count", int, 1))
else:
    features, label = data_layer("features", rows), data_layer("label", 2)
    table = ParamAttr(name="table", l2_rate=1e-3)

if width:
    dropout = ExtraAttr(drop_rate=get_config_arg("dropout", float, 0))
    hidden = [fc_layer(features, width, param_attr=table, layer_attr=dropout) for _ in range(2)]
    if size := get_config_arg("second", int, 0):
        hidden = fc_layer(hidden, size)
    prediction = fc_layer(hidden, 2, act=SoftmaxActivation())
else:  # no dense parameter
    prediction = fc_layer(features, 2, act=SoftmaxActivation(), param_attr=table, bias_attr=False)
outputs(classification_cost(prediction, label))
auc_evaluator(prediction, label, name="auc")
