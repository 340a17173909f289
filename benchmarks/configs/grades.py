"""Linear regression of relevance grades, from libsvm files with `qid:`."""

from paddle_lite.config import *

settings(batch_size=8, learning_method="adagrad", learning_rate=0.02, num_passes=2)
features, label = data_layer("features", keyed=True), data_layer("label", 1)
query = data_layer("query", keyed=True, fields=1)
TrainData(LibsvmData(group=query))

prediction = fc_layer(features, 1, act=LinearActivation())
outputs(square_error_cost(prediction, label))
rmse_evaluator(prediction, label, name="rmse")
group_auc_evaluator(prediction, label, query, name="group_auc")
