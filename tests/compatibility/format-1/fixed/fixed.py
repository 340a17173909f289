from paddle_lite.config import *

settings(batch_size=8, learning_rate=0.05, learning_method=RMSPropOptimizer())
TrainData(LibsvmData("clicks.libsvm"))
table = ParamAttr(name="table", l1_rate=0.01, dtype="float16")
hidden = fc_layer(data_layer("features", 30), 3, param_attr=table, name="hidden")
prediction = fc_layer(hidden, 2, act=SoftmaxActivation(), name="prediction")
outputs(classification_cost(prediction, data_layer("label", 2)))
