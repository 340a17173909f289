"""One model, fed the same samples as sparse or as dense vectors. Two layers share the first weight."""

from paddle_lite.config import *

settings(batch_size=5, learning_method=get_config_arg("optimizer", str), learning_rate=0.02)
arguments = {"sparse": get_config_arg("sparse", bool)}
define_py_data_sources2(["train"], ["test"], "either_input_provider", "samples", args=arguments)

shared = ParamAttr(name="first", l1_rate=1e-3, l2_rate=1e-2)
sides = [fc_layer(data_layer(name, 60), 6, param_attr=shared) for name in ("left", "right")]
outputs(classification_cost(fc_layer(sides, 2, act=SoftmaxActivation()), data_layer("label", 2)))
