from paddle_lite.config import *

settings(batch_size=512, learning_method="adam", learning_rate=0.01, num_passes=1)
TrainData(CsvData(names=["click", "user", "item"]))
limits = ParamAttr(min_count=get_config_arg("min_count", int, 1))
width = get_config_arg("width", int, 16)
hidden = fc_layer(key_columns(["user", "item"]), width, act=TanhActivation(), param_attr=limits)
outputs(classification_cost(fc_layer(hidden, 2, act=SoftmaxActivation()), label_column("click")))
