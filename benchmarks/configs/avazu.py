"""Logistic regression on Avazu's click logs, whose header names the columns."""

from paddle_lite.config import *

settings(batch_size=128, learning_method="adagrad", learning_rate=0.05, num_passes=3)
TrainData(CsvData(ids="id"))

places = [f"{place}_{detail}" for place in ("site", "app") for detail in ("id", "domain", "category")]
devices = [f"device_{detail}" for detail in ("id", "ip", "model", "type", "conn_type")]
keys = key_columns(["banner_pos", *places, *devices, *(f"C{i}" for i in (1, *range(14, 22)))])
label = label_column("click")

prediction = fc_layer(keys, 1, act=SigmoidActivation())
outputs(logistic_cost(prediction, label))
auc_evaluator(prediction, label, name="auc")
