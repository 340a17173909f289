"""Logistic regression on the UCI Adult census, with its numbers in buckets."""

from paddle_lite.config import *

settings(batch_size=128, learning_method="adagrad", learning_rate=0.2, num_passes=5)
names = ["age", "work", "fnlwgt", "education", "years", "marriage", "job", "relation", "race", "sex"]
names += ["gain", "loss", "hours", "country", "income"]
TrainData(CsvData(names=names))
TestData(CsvData(names=names, skip_rows=1))  # adult.test starts with a title

numbers = [bucketed(name, per_doubling=8) for name in ("age", "gain", "loss", "hours")]
keys = key_columns([*numbers, "work", "education", "marriage", "job", "relation", "race", "sex", "country"])
label = label_column("income")

prediction = fc_layer(keys, 1, act=SigmoidActivation())
outputs(logistic_cost(prediction, label))
auc_evaluator(prediction, label, name="auc")
classification_error_evaluator(prediction, label, name="classification_error_evaluator")
