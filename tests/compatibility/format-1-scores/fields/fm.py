from paddle_lite.config import *

settings(batch_size=8, learning_method="ftrl", learning_rate=0.3)
x, y = data_layer("features", keyed=True), data_layer("label", 2)
TrainData(LibffmData())
terms = [full_matrix_projection(x, 1), identity_projection(factorization_machine(x, 2))]
outputs(logistic_cost(mixed_layer(1, terms, act=SigmoidActivation(), bias_attr=True), y))
