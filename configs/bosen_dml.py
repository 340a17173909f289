"""Petuum Bösen's distance metric learning: a linear map that brings similar pairs together.

    paddle-lite train --config=bosen_dml --config_args=parafile=dml_para.txt,feature_file=points.txt,\\
simi_pairs_file=similar.txt,diff_pairs_file=dissimilar.txt,model_weight_file=dismat.txt

Its config_args:

    parafile           the parameter file
    feature_file       the points
    simi_pairs_file    the similar pairs
    diff_pairs_file    the dissimilar pairs
    model_weight_file  where to write the map, in Bösen's format
"""

from paddle_lite.config import *
from paddle_lite.config import bosen
from paddle_lite.job import DataSource, Every

para = bosen.read_parafile(
    {
        "src_feat_dim": bosen.count,
        "dst_feat_dim": bosen.count,
        "lambda": bosen.amount,
        "thre": bosen.amount,
        "learn_rate": bosen.amount,
        "epoch": bosen.count,
        "num_total_pts": bosen.count,
        "num_simi_pairs": bosen.count,
        "num_diff_pairs": bosen.count,
        "mini_batch_size": bosen.count,
        "num_iters_evaluate": bosen.count,
        "num_smps_evaluate": bosen.count,
    }
)
if (size := para["mini_batch_size"]) < 2:
    raise ValueError("mini_batch_size must be 2 or more, to hold a pair of each kind")
settings(batch_size=size // 2 * 2, learning_rate=para["learn_rate"] / size, num_passes=para["epoch"])

points = bosen.required_file("feature_file")
pairs = [[bosen.required_file(f"{kind}_pairs_file"), para[f"num_{kind}_pairs"]] for kind in ("simi", "diff")]
options = {"order": "draw", "counts": {points: para["num_total_pts"]}, "pairs": pairs}
TrainData(DataSource("bosen_pairs", (points,), options=options))

# The map is linear, so it is applied once, to the difference of each pair.
projected = fc_layer(
    data_layer("features", para["src_feat_dim"]),
    para["dst_feat_dim"],
    act=LinearActivation(),
    name="projected",
    param_attr=ParamAttr("L", initial_min=0, initial_max=0.0005),
    bias_attr=False,
)
cost = pair_cost(projected, None, data_layer("similar", 2), para["thre"], para["lambda"], name="cost")
outputs(cost)

# Bösen's loss adds the means of the two kinds of pair, which is twice the mean of all.
bosen.evaluate_loss(cost, scale=2)
bosen.report_loss(
    "epoch: {pass_id} iter: {step} loss: {values[0]:g}",
    Every(para["num_iters_evaluate"], in_each_pass=True),
    max(para["num_smps_evaluate"] // 2, 1) * 2,
    before_step=True,
)
bosen.write_parameters("model_weight_file", "columns", "L")
