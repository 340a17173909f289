"""A keyed table with keys that wait and leave, a fixed table and a dense weight, under Adam with dropout."""

from paddle_lite.config import *

settings(
    batch_size=8,
    learning_method="adam",
    learning_rate=get_config_arg("learning_rate", float, 0.01),
    learning_rate_decay_a=1e-3,
    learning_rate_decay_b=0.5,
)
keyed = ParamAttr(name="keyed", min_count=2, max_age=40)
tables = [keyed, ParamAttr(name="fixed", l2_rate=1e-3)]
sources = [data_layer("user", keyed=True, fields=1), data_layer("features", get_config_arg("rows", int, 50))]
TrainData(LibsvmData("train.svm", group="user"))
TestData(LibsvmData("test.svm", group="user"))
hidden = fc_layer(sources, 4, param_attr=tables, bias_attr=False, layer_attr=ExtraAttr(drop_rate=0.2))
prediction = fc_layer(hidden, 2, act=SoftmaxActivation(), param_attr=ParamAttr(name="dense"), bias_attr=False)
outputs(classification_cost(prediction, data_layer("label", 2)))
