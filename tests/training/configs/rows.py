"""One table whose rows are pulled towards targets, in the order of the data."""

from paddle_lite.config import *

rule = get_config_arg("rule", str, "adam")
settings(
    batch_size=get_config_arg("batch_size", int, 4),
    learning_method=rule,
    learning_rate=get_config_arg("rate", float, 0.05),
    learning_rate_decay_a=0.05,
    learning_rate_decay_b=0.5,
    model_average=ModelAverage(10, 1000) if get_config_arg("average", bool, False) else None,
    num_passes=1,
)
define_py_data_sources2([get_config_arg("day", str)], None, "rows_provider", "samples")
table = ParamAttr(
    name="table",
    initial_mean=0.1,
    initial_std=0,
    l1_rate=get_config_arg("l1", float, 0),
    l2_rate=get_config_arg("l2", float, 0),
    momentum=get_config_arg("momentum", float, 0),
)
rows = embedding_layer(data_layer("id", 30), 2, param_attr=table)
outputs(square_error_cost(rows, data_layer("target", 2)))
