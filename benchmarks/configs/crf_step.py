"""A linear CRF over sparse features, on the sentences of an .npz file."""

from paddle_lite.config import *

features, tags = get_config_arg("features", int), get_config_arg("tags", int)
settings(
    batch_size=get_config_arg("batch_size", int),
    learning_method=get_config_arg("method", str),
    learning_rate=0.001,
)
define_py_data_sources2(None, None, "crf_step_provider", "process", {"features": features, "tags": tags})

scores = fc_layer(data_layer("features", features), tags, LinearActivation(), "scores", bias_attr=False)
outputs(crf_layer(scores, data_layer("tags", tags), name="crf"))
