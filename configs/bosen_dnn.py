"""Petuum Bösen's DNN app: sigmoid layers and a softmax, trained by plain SGD.

    paddle-lite train --config=bosen_dnn --config_args=parafile=para.txt,data_ptt_file=data_ptt_file.txt

Its config_args:

    parafile           the parameter file
    data_ptt_file      the partition file; or give the data files with --train_data
    own_partition      1: trainer i reads only line i, as in Bösen; 0: all share all the lines (0)
    model_weight_file  where to write the weights, in Bösen's format
    model_bias_file    and the biases
    predict            1: write <data file>.prediction for each test file, or else each training file (0)
"""

from paddle_lite.config import *
from paddle_lite.config import bosen
from paddle_lite.job import DataSource, Every

para = bosen.read_parafile(
    {
        "num_layers": bosen.count,
        "num_units_in_each_layer": bosen.counts,
        "num_epochs": bosen.count,
        "stepsize": bosen.amount,
        "mini_batch_size": bosen.count,
        "num_smp_evaluate": bosen.count,
        "num_iters_evaluate": bosen.count,
    }
)
sizes, batch_size = para["num_units_in_each_layer"], para["mini_batch_size"]
if len(sizes) != para["num_layers"] or len(sizes) < 2:
    raise ValueError(f"num_layers is {para['num_layers']}; it must count the {len(sizes)} sizes, 2 or more")

settings(batch_size=batch_size, learning_rate=para["stepsize"] / batch_size, num_passes=para["num_epochs"])

partition_file = get_config_arg("data_ptt_file", str)
partitions = bosen.read_partitions(partition_file) if partition_file else []
if get_config_arg("own_partition", bool, False):
    trainer = get_config_arg("trainer_id", int, 0)
    if trainer >= len(partitions):
        raise ValueError(f"data_ptt_file has no line for trainer {trainer}")
    partitions = [partitions[trainer]]
files = tuple(file for file, _ in partitions)
TrainData(DataSource("bosen_dense", files, options={"order": "draw", "counts": dict(partitions)}))
TestData(DataSource("bosen_dense"))

layer, numbers = data_layer("features", sizes[0]), range(1, len(sizes))
for number in numbers:
    is_last = number == len(sizes) - 1
    layer = fc_layer(
        layer,
        sizes[number],
        act=SoftmaxActivation() if is_last else SigmoidActivation(),
        name="prediction" if is_last else f"hidden{number}",
        param_attr=ParamAttr(f"w{number}", initial_min=-0.1, initial_max=0.1),
        bias_attr=ParamAttr(f"b{number}", initial_min=-0.1, initial_max=0.1),
    )
outputs(classification_cost(layer, data_layer("label", sizes[-1]), name="cost"))

period = para["num_iters_evaluate"]
line = "client 0 worker 0 iter {steps} loss is {cost:g}"
bosen.report_loss(line, Every(period, first=period - 1), para["num_smp_evaluate"])
bosen.write_parameters("model_weight_file", "columns", *(f"w{number}" for number in numbers))
bosen.write_parameters("model_bias_file", "rows", *(f"b{number}" for number in numbers))
if get_config_arg("predict", bool, False):
    bosen.write_predictions("prediction")
