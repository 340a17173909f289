"""A keyed table, a fixed table and dense layers, under Adam with a changing rate."""

from paddle_lite.config import *

settings(
    batch_size=32,
    learning_method="adam",
    learning_rate=0.01,
    learning_rate_decay_a=1e-4,
    learning_rate_decay_b=0.5,
)
TrainData(LibsvmData("train.svm", group="user"))
TestData(LibsvmData("test.svm", group="user"))
user, features = data_layer("user", keyed=True, fields=1), data_layer("features", 5000)
keyed = fc_layer(user, 8, param_attr=ParamAttr(name="keyed", initial_std=0.1))
fixed = fc_layer(features, 8, param_attr=ParamAttr(name="fixed", l2_rate=1e-3))
hidden = fc_layer([keyed, fixed], 16, layer_attr=ExtraAttr(drop_rate=0.1))
prediction, label = fc_layer(hidden, 2, act=SoftmaxActivation()), data_layer("label", 2)
outputs(classification_cost(prediction, label))
auc_evaluator(prediction, label, name="auc")
