"""A classifier for libsvm files: sparse features, one tanh layer, softmax.

    paddle-lite train --config=sparse_mlp --train_data=a9a --test_data=a9a.t --config_args=features=123

With no files, it trains and tests on generated clicks. Its config_args:

    features       the largest feature index (100000, or that of a matrix in memory)
    classes        the number of classes; 0 predicts a real number (2)
    hidden         the size of the tanh layer; 0 gives a linear model (128)
    optimizer      momentum, nesterov, adagrad, rowwise_adagrad, decayed_adagrad, adadelta, rmsprop,
                   adam, adamax or ftrl (adam)
    learning_rate  (depends on the optimizer)
    batch_size     (128)
    l1, l2         penalties on the weights (0)
    weighted       1 for `pl.train` with the data `(X, y, sample weights)` (0)
"""

from paddle_lite.config import *

features = get_config_arg("features", int, found_last_index(100_000))
classes = get_config_arg("classes", int, 2)
hidden = get_config_arg("hidden", int, 128)
optimizer = get_config_arg("optimizer", str, "adam")
batch_size = get_config_arg("batch_size", int, 128)
penalties = ParamAttr(l1_rate=get_config_arg("l1", float, 0), l2_rate=get_config_arg("l2", float, 0))

if min(features, hidden, classes) < 0 or classes == 1 or batch_size < 1:
    raise ValueError(
        "features and hidden must be 0 or more, batch_size 1 or more, and classes 2 or more, or 0"
    )

# Gradients are summed over the batch, so the rules that do not rescale them need a rate that shrinks with it.
rates = {
    "adagrad": 0.02,
    "rowwise_adagrad": 0.02,
    "decayed_adagrad": 0.001,
    "adadelta": 0.5,
    "rmsprop": 0.001,
    "adam": 0.001,
    "adamax": 0.005,
    "ftrl": 0.05,
}
with_velocity = {"momentum": MomentumOptimizer(0.9), "nesterov": NesterovOptimizer(0.9)}
settings(
    batch_size=batch_size,
    learning_method=with_velocity.get(optimizer, optimizer),
    learning_rate=get_config_arg("learning_rate", float, rates.get(optimizer, 0.1 / batch_size)),
    num_passes=3,
)

# --train_data and --test_data replace these with libsvm files.
TrainData(GeneratedClicks(samples=600_000, ids_per_sample=39, stream=0))
TestData(GeneratedClicks(samples=50_000, ids_per_sample=39, stream=1))

# Indices are not shifted, so one more row serves files that count from 0 and from 1 alike.
layer = data_layer("features", features + 1)
label = data_layer("label", classes or 1)
weight = data_layer("weight", 1) if get_config_arg("weighted", bool, False) else None
if hidden:
    layer = fc_layer(layer, hidden, act=TanhActivation(), name="hidden", param_attr=penalties)
if not classes:
    prediction = fc_layer(layer, 1, act=LinearActivation(), name="prediction", param_attr=penalties)
    outputs(regression_cost(prediction, label, weight, name="cost"))
elif classes == 2 and not hidden:  # logistic regression needs one weight for each feature, not two
    prediction = fc_layer(layer, 1, act=SigmoidActivation(), name="prediction", param_attr=penalties)
    outputs(logistic_cost(prediction, label, weight, name="cost"))
    classification_error_evaluator(prediction, label, name="classification_error_evaluator")
else:
    prediction = fc_layer(layer, classes, act=SoftmaxActivation(), name="prediction", param_attr=penalties)
    outputs(classification_cost(prediction, label, weight, name="cost"))
if classes == 2:
    auc_evaluator(prediction, label, name="auc")
