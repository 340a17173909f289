"""A factorization machine on libffm files."""

from paddle_lite.config import *

settings(batch_size=8, learning_method="adagrad", learning_rate=0.05, num_passes=5)
features, label = data_layer("features", keyed=True), data_layer("label", 2)
TrainData(LibffmData())

terms = [full_matrix_projection(features, 1), identity_projection(factorization_machine(features, 4))]
prediction = mixed_layer(1, terms, act=SigmoidActivation(), bias_attr=True)
outputs(logistic_cost(prediction, label))
auc_evaluator(prediction, label, name="auc")
