"""The group and the weight feed the prediction."""

from paddle_lite.config import *

settings(batch_size=4, learning_method="adam", learning_rate=0.1)
TrainData(CsvData("visits.csv"))
TestData(CsvData("visits.csv"))
sources = [group_column("user"), weight_column("seconds"), numeric_columns(["price"])]
prediction = fc_layer(sources, 2, act=SoftmaxActivation())
outputs(classification_cost(prediction, label_column("click", 2), name="cost"))
