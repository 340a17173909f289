"""Click prediction from Criteo's raw logs: logistic regression, a factorization machine or DeepFM.

    paddle-lite train --config=click_model --train_data=day_0.gz --test_data=day_1.gz --config_args=model=fm

Each line holds the label, 13 counts and 26 categories, as TSV or CSV. Its config_args:

    model          lr, fm or deepfm (lr)
    width          the length of each key's vector in fm and deepfm (16)
    optimizer      any learning_method, such as adam or ftrl (adagrad)
    learning_rate  (depends on the optimizer)
    batch_size     (256)
    shuffle        0 trains in the order of the files, as for a log in time order (1)
"""

from paddle_lite.config import *

model = get_config_arg("model", str, "lr")
width = get_config_arg("width", int, 16)
optimizer = get_config_arg("optimizer", str, "adagrad")
batch_size = get_config_arg("batch_size", int, 256)
if batch_size < 1:
    raise ValueError("batch_size must be 1 or more")
if model not in ("lr", "fm", "deepfm"):
    raise ValueError(f"model must be lr, fm or deepfm, not {model!r}")

rates = {"adagrad": 0.03, "rowwise_adagrad": 0.03, "ftrl": 0.05, "adadelta": 3.0, "adamax": 0.01}
rates["momentum"] = rates["nesterov"] = 0.5 / batch_size  # gradients are summed over the batch
settings(
    batch_size=batch_size,
    learning_method=optimizer,
    learning_rate=get_config_arg("learning_rate", float, rates.get(optimizer, 0.004)),
    num_passes=2,
)

counts, categories = [f"I{i}" for i in range(1, 14)], [f"C{i}" for i in range(1, 27)]
TrainData(CsvData(names=["label", *counts, *categories], shuffle=get_config_arg("shuffle", bool, True)))
label = label_column("label")
keys = key_columns([*map(bucketed, counts), *categories], fields=True)

# The vectors and hidden layers learn more slowly than the weights, or they memorise the rare keys.
logit = [full_matrix_projection(keys, 1, ParamAttr(name="weights", initial_std=0))]
if model != "lr":
    vectors = embedding_layer(keys, width, param_attr=ParamAttr(name="vectors", learning_rate=0.05))
    logit.append(identity_projection(factorization_machine(vectors, width)))
if model == "deepfm":
    hidden = vectors
    for size in (64, 32):
        hidden = fc_layer(hidden, size, act=ReluActivation(), param_attr=ParamAttr(learning_rate=0.1))
    logit.append(full_matrix_projection(hidden, 1))
prediction = mixed_layer(1, logit, name="prediction", act=SigmoidActivation(), bias_attr=True)

outputs(logistic_cost(prediction, label, name="cost"))
auc_evaluator(prediction, label, name="auc")
