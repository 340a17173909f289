"""v1's nce_layer, over the samples of classes_provider.py."""

from paddle.trainer_config_helpers import *

kind, noise = get_config_arg("label", str, "single"), get_config_arg("noise", str, "")
settings(batch_size=get_config_arg("batch_size", int, 12), learning_rate=get_config_arg("rate", float, 0.1))
define_py_data_sources2("train.list", None, module="classes_provider", obj="process", args={"kind": kind})

x, y, label, weight = data_layer("x", 6), data_layer("y", 2), data_layer("label", 6), data_layer("weight", 1)
inputs(x, y, label, weight)
cost = nce_layer(
    [x, y],
    label,
    num_classes=get_config_arg("classes", int, 6),
    weight=weight,
    num_neg_samples=3,
    neg_distribution=list(map(float, noise.split(":"))) if noise else None,
    act=ExpActivation() if get_config_arg("exp", bool, False) else None,
    name="cost",
)
outputs(cost)
