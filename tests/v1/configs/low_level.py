"""Sequence layers and batch norm in the low-level dialect."""

from paddle.trainer.config_parser import *
from paddle.trainer_config_helpers import define_py_data_sources2

arguments = {"dictionary": dict.fromkeys(range(20))}
define_py_data_sources2("train.list", "test.list", module="made_up_data", obj="reviews", args=arguments)
Settings(algorithm="sgd", learning_method="adam", learning_rate=0.01, average_window=0.5)
Settings(batch_size=get_config_arg("batch_size", int, 16))
default_initial_std(0.3)
default_decay_rate(1e-3)

Inputs("word", "label")
Layer("word", "data", size=20)
Layer("label", "data", size=2)
Layer("embedded", "mixed", size=4, bias=False, inputs=TableProjection("word"))
Layer("windows", "mixed", bias=False, inputs=ContextProjection("embedded", -1, 3, True))
Layer("gru", "gated_recurrent", inputs="windows", active_type="tanh", drop_rate=0.1)
Layer("lstm", "lstmemory", inputs="windows", active_type="tanh")
Layer("both", "concat", inputs=["gru", "lstm"])
Layer("pooled", "average", inputs="both")
if get_config_arg("normalised", bool, True):
    scale = Input("pooled", image=Image(channels=7), initial_mean=1)
    Layer("features", "batch_norm", inputs=scale, moving_average_fraction=0.8)
else:
    Layer("features", "addto", inputs="pooled")
Layer("output", "fc", size=2, inputs="features", active_type="softmax")
Layer("cost", "multi-class-cross-entropy", inputs=["output", "label"])
Outputs("cost")
