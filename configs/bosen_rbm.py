"""An RBM with binary units, for the files of the trainer that is written in the style of Bösen's apps.

    paddle-lite train --config=bosen_rbm --config_args=parafile=rbm_para.txt,data_file=digits.fea

Its config_args:

    parafile           the parameter file
    data_file          the .fea file; or give it with --train_data
    model_weight_file  where to write the weights, a line for each hidden unit
    visible_bias_file  and the biases, a value on each line
    hidden_bias_file
    feature_file       where to write the hidden units' probabilities, as libsvm. It needs the .labels file
"""

from paddle_lite.config import *
from paddle_lite.config import bosen
from paddle_lite.job import DataSource

para = bosen.read_parafile(
    {
        "num_visible_units": bosen.count,
        "num_hidden_units": bosen.count,
        "K": bosen.count,
        "num_epochs": bosen.count,
        "learning_rate": bosen.amount,
        "size_minibatch": bosen.count,
        "N": bosen.count,
    },
    optional=("N",),
)
settings(
    batch_size=para["size_minibatch"], learning_rate=para["learning_rate"], num_passes=para["num_epochs"]
)

data = get_config_arg("data_file", str)
TrainData(
    DataSource("bosen_binary", (data,) if data else (), options={"order": "draw", "count": para.get("N")})
)
TestData(DataSource("bosen_binary"))

hidden = fc_layer(
    data_layer("features", para["num_visible_units"]),
    para["num_hidden_units"],
    act=SigmoidActivation(),
    name="hidden",
    param_attr=ParamAttr("weights", initial_std=0.01),
    bias_attr=ParamAttr("hidden_bias", initial_std=0),
)
visible_bias = ParamAttr("visible_bias")
outputs(rbm_cost(hidden, para["K"], sample_visible=True, visible_bias_attr=visible_bias, name="cost"))

bosen.write_parameters("model_weight_file", "columns", "weights")
bosen.write_parameters("visible_bias_file", "columns", "visible_bias")
bosen.write_parameters("hidden_bias_file", "columns", "hidden_bias")
if features := get_config_arg("feature_file", str):
    bosen.write_features(features, "hidden")
