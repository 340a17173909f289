"""sparse_mlp's network. Its reader is libsvm, libffm, provider, columns, or tables: one for each column."""

from paddle_lite.config import *

reader, rows, fields = (
    get_config_arg("reader", str),
    get_config_arg("rows", int),
    get_config_arg("fields", int),
)
settings(batch_size=get_config_arg("batch_size", int), learning_method="adam", learning_rate=0.001)

if reader in ("columns", "tables"):
    categories = [f"C{number}" for number in range(1, fields + 1)]
    TrainData(CsvData(names=["click", *categories]))
    groups = [categories] if reader == "columns" else [[name] for name in categories]
    inputs, label = [key_columns(group, name=group[0]) for group in groups], label_column("click")
else:
    inputs, label = [data_layer("features", rows)], data_layer("label", 2)
    if reader == "provider":
        define_py_data_sources2(None, None, "any_reader_provider", "process", {"rows": rows})
    else:
        TrainData({"libsvm": LibsvmData, "libffm": LibffmData}[reader]())

starts = [ParamAttr(initial_std=0.001) for _ in inputs]
hidden = fc_layer(
    inputs, get_config_arg("hidden", int), act=TanhActivation(), name="hidden", param_attr=starts
)
prediction = fc_layer(hidden, 2, act=SoftmaxActivation(), name="prediction")
outputs(classification_cost(prediction, label))
auc_evaluator(prediction, label, name="auc")
