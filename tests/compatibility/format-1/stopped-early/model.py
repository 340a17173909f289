from paddle_lite.config import *

settings(batch_size=8, learning_rate=0.2, learning_method=AdaGradOptimizer(), num_passes=30)
TrainData(LibsvmData("train.libsvm"))
TestData(LibsvmData("test.libsvm"))
weights = ParamAttr(name="weights", initial_std=0)
scores = fc_layer(data_layer("features", 3), 2, act=SoftmaxActivation(), param_attr=weights, bias_attr=False)
outputs(classification_cost(scores, data_layer("label", 2)))
