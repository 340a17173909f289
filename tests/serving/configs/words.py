from paddle_lite.config import *

settings(batch_size=8, learning_method="adam", learning_rate=0.05, num_passes=2)
define_py_data_sources2(["words.txt"], None, module="words_provider", obj="process")
vectors = embedding_layer(data_layer("words", 20), 3, param_attr=ParamAttr(name="vectors"), name="vectors")
prediction = fc_layer(pooling_layer(vectors, AvgPooling()), 2, act=SoftmaxActivation(), name="prediction")
outputs(classification_cost(prediction, data_layer("label", 2)))
