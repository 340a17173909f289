"""A multilayer perceptron, 784-1000-500-10, for MNIST's IDX files.

    paddle-lite train --config=mnist_mlp --train_data='mnist/train-*' --test_data='mnist/t10k-*'

Its config_args:

    batch_size     (128)
    learning_rate  of Adam (0.001)
"""

from paddle_lite.config import *

settings(
    batch_size=get_config_arg("batch_size", int, 128),
    learning_method=AdamOptimizer(),
    learning_rate=get_config_arg("learning_rate", float, 0.001),
    num_passes=5,
)
TrainData(ImageData())

layer = data_layer("image", 784, height=28, width=28)
layer = fc_layer(layer, 1000, act=ReluActivation(), name="hidden1")
layer = fc_layer(layer, 500, act=ReluActivation(), name="hidden2")
prediction = fc_layer(layer, 10, act=SoftmaxActivation(), name="prediction")
outputs(classification_cost(prediction, data_layer("label", 10), name="cost"))
