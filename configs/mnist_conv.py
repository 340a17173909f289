"""LeNet, a convolutional net, for MNIST's IDX files.

    paddle-lite train --config=mnist_conv --train_data='mnist/train-*' --test_data='mnist/t10k-*'

Its config_args:

    batch_size     (64)
    learning_rate  at the start, for the mean gradient (0.01)
"""

from paddle_lite.config import *

# Gradients are summed over the batch, so the rate and the decay are scaled to act on their mean.
batch_size = get_config_arg("batch_size", int, 64)
settings(
    batch_size=batch_size,
    learning_method=MomentumOptimizer(0.9),
    learning_rate=get_config_arg("learning_rate", float, 0.01) / max(batch_size, 1),
    learning_rate_schedule="poly",
    learning_rate_decay_a=0.0001 / 64,
    learning_rate_decay_b=0.75,
    regularization=L2Regularization(0.0005 * batch_size),
    num_passes=10,
)
TrainData(ImageData())

layer = data_layer("image", 784, height=28, width=28)
for name, filters in (("stage1", 20), ("stage2", 50)):
    layer = simple_img_conv_pool(layer, 5, filters, 2, name=name, act=LinearActivation(), pool_stride=2)
layer = fc_layer(layer, 500, act=ReluActivation(), name="hidden")
prediction = fc_layer(layer, 10, act=SoftmaxActivation(), name="prediction")
outputs(classification_cost(prediction, data_layer("label", 10), name="cost"))
