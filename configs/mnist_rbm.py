"""One RBM of the stack 784-1000-500-250-30, for MNIST's IDX files.

    paddle-lite train --config=mnist_rbm --train_data='mnist/train-*' --save_dir=rbm1
    paddle-lite train --config=mnist_rbm --train_data='mnist/train-*' --save_dir=rbm2 \\
        --config_args=level=2,below=rbm1

The top RBM has Gaussian hidden units. Its config_args:

    level       which RBM to train, from 1 to 4 (1)
    below       the save_dir of the RBM under it
    k           steps of contrastive divergence (1)
    persistent  whether the chains go on from batch to batch (0)
"""

from paddle_lite.config import *

SIZES = [784, 1000, 500, 250, 30]
BATCH_SIZE = 100

level = get_config_arg("level", int, 1)
below = get_config_arg("below", str)
if level not in (1, 2, 3, 4) or (level > 1) != bool(below):
    raise ValueError("level must be from 1 to 4, and levels above 1 need below=<the save_dir under them>")

# Gradients are summed over the batch, so the rate and the decay are scaled to act on their mean.
settings(
    batch_size=BATCH_SIZE,
    learning_method=MomentumOptimizer(0.9),
    learning_rate=(0.05 if level < 4 else 0.001) / BATCH_SIZE,
    num_passes=4,
)
TrainData(ImageData())

layer = data_layer("image", SIZES[0], height=28, width=28)
for number in range(1, level + 1):
    frozen = number < level
    layer = fc_layer(
        layer,
        SIZES[number],
        act=SigmoidActivation() if number < 4 else LinearActivation(),
        name=f"hidden{number}",
        param_attr=ParamAttr(f"w{number}", frozen, initial_std=0.05, l2_rate=0.0002 * BATCH_SIZE),
        bias_attr=ParamAttr(f"hidden_bias{number}", frozen, initial_std=0),
    )
if below:
    pretrained(below, {f"w{number}": f"w{number}" for number in range(1, level)})  # these must be there

outputs(
    rbm_cost(
        layer,
        k=get_config_arg("k", int, 1),
        persistent=get_config_arg("persistent", bool, False),
        visible_bias_attr=ParamAttr(f"visible_bias{level}"),
        name="cost",
    )
)
