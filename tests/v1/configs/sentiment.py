from paddle.trainer_config_helpers import *
from stacked_network import stacked_lstms

arguments = {"dictionary": dict.fromkeys(range(20))}
define_py_data_sources2("train.list", "test.list", module="made_up_data", obj="reviews", args=arguments)
settings(
    batch_size=16,
    learning_rate=0.02,
    learning_method=AdamOptimizer(),
    model_average=ModelAverage(0.5),
    regularization=L2Regularization(8e-4),
    gradient_clipping_threshold=25,
)
output = stacked_lstms(data_layer("word", 20), 3, get_config_arg("error_clip", float))
outputs(classification_cost(input=output, label=data_layer("label", 1)))
