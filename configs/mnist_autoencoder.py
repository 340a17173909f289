"""The autoencoder 784-1000-500-250-30, unrolled from four RBMs, for MNIST's IDX files.

    paddle-lite train --config=mnist_autoencoder --train_data='mnist/train-*' --test_data='mnist/t10k-*' \\
        --config_args=rbms=models

The decoder starts from the encoder's weights, and then learns its own. The evaluator `squared_error` is the
sum over an image's pixels. Its config_args:

    rbms           the folder of the save_dirs rbm1 to rbm4; without it, the weights start at random
    learning_rate  at the start; it falls in a straight line to 0 (0.0015)
    l2             the penalty on the weights (0.1)
    passes         (60)
    images         in the training files (60000)
"""

from paddle_lite.config import *

SIZES = [784, 1000, 500, 250, 30]

l2 = get_config_arg("l2", float, 0.1)
passes = get_config_arg("passes", int, 60)
settings(
    batch_size=200,
    learning_method=AdamOptimizer(),
    learning_rate=get_config_arg("learning_rate", float, 0.0015),
    learning_rate_schedule="ramp",
    learning_rate_decay_a=0,
    learning_rate_decay_b=passes * get_config_arg("images", int, 60_000),
    num_passes=passes,
)
TrainData(ImageData())

layer = image = data_layer("image", SIZES[0], height=28, width=28)
for number in (1, 2, 3, 4):
    layer = fc_layer(
        layer,
        SIZES[number],
        act=SigmoidActivation() if number < 4 else LinearActivation(),
        name=f"hidden{number}" if number < 4 else "code",
        param_attr=ParamAttr(f"w{number}", l2_rate=l2),
        bias_attr=ParamAttr(f"hidden_bias{number}", initial_std=0),
    )
for number in (4, 3, 2, 1):
    layer = mixed_layer(
        input=trans_full_matrix_projection(layer, param_attr=ParamAttr(f"decoder_w{number}", l2_rate=l2)),
        size=SIZES[number - 1],
        act=SigmoidActivation(),
        name=f"decoded{number}" if number > 1 else "reconstruction",
        bias_attr=ParamAttr(f"visible_bias{number}", initial_std=0),
    )
if rbms := get_config_arg("rbms", str):
    levels = (1, 2, 3, 4)
    pretrained([f"{rbms}/rbm{n}" for n in levels], {f"decoder_w{n}": f"w{n}" for n in levels})

outputs(multi_binary_label_cross_entropy(layer, image, name="cost"))
sum_evaluator(square_error_cost(layer, image, coeff=0), name="squared_error")
