from paddle.trainer_config_helpers import *

define_py_data_sources2(["8"], ["2"], module="made_up_data", obj="digits")
settings(
    batch_size=8,
    learning_rate=0.01 / 8,
    learning_method=MomentumOptimizer(0.9),
    regularization=L2Regularization(0.0005 * 8),
)
image, label = data_layer(name="pixel", size=784), data_layer(name="label", size=10)
inputs(image, label)
outputs(classification_cost(small_vgg(input_image=image, num_channels=1, num_classes=10), label))
