from paddle_lite.config import *

settings(batch_size=8, learning_rate=0.05, learning_method=AdamOptimizer(), model_average=ModelAverage(0.5))
TrainData(CsvData("clicks.csv"))
label = label_column("click")
keys = key_columns(["site", bucketed("price")], fields=True)
vectors = embedding_layer(keys, 3, param_attr=ParamAttr(name="vectors", min_count=2, l2_rate=0.01))
prediction = fc_layer(vectors, 1, act=SigmoidActivation(), name="prediction")
outputs(logistic_cost(prediction, label))
auc_evaluator(prediction, label, name="auc")
