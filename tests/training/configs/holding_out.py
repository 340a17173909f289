"""Learns a weak signal, then memorises its rows. The keys of `rows` show which ones it was trained on."""

from paddle_lite.config import *

settings(
    batch_size=get_config_arg("batch_size", int, 50),
    learning_method="adagrad",
    learning_rate=0.05,
    num_passes=3,
)
early_stopping(validation_share=0.1, tolerance=get_config_arg("tolerance", float, 0))
TrainData(CsvData(cache=get_config_arg("cache", bool, True)))
label = label_column("click")
keys, rows = key_columns(["site", "a", "b", "c"]), key_columns("row", name="row")
prediction = fc_layer([keys, rows], 1, SigmoidActivation(), param_attr=[ParamAttr(), ParamAttr(name="rows")])
outputs(logistic_cost(prediction, label))
auc_evaluator(prediction, label, name="auc")
calibration_evaluator(prediction, label, name="calibration")
precision_recall_evaluator(prediction, label, positive_label=1)
sum_evaluator(prediction, name="mean")
