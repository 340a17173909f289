"""Click prediction from any table: logistic regression, a factorization machine, DeepFM or DCN-V2.

    paddle-lite train --config=click_model --config_args=model=deepfm,label=clicked --train_data=log.csv

It reads CSV, TSV, JSON Lines or Parquet whose columns have names, or Criteo's 40 columns with no header. The
log says how each column is read. In its config_args, a list has colons between its items:

    model           lr, fm, deepfm or dcn (lr)
    label           the column to predict (label)
    classes         how many it has, or their names with the positive one last; 0 predicts a real number (2)
    weight          a column of weights for the rows' costs
    columns         the only ones to read; for a file with no header, all of its columns in order
    numbers         columns to put in buckets, besides those that hold fractions
    lists           columns with several values, besides those in which the separator occurs
    separator       between those values: any text, or the word comma or space (|)
    ignore          columns to leave out
    missing         the words that stand for no value, besides an empty one (NA, null and the like)
    width           the length of each key's vector, in all models but lr (32)
    hidden          the sizes of the ReLU layers of deepfm and dcn (128:64)
    dropout         the rate after each of them; dcn also has half of it on the vectors (0.3)
    l1              the penalty that brings a key's weights and vector to 0, for a smaller export (0)
    l2              the penalty on the vectors; in lr, on the weights (0.01; in fm 0.003; in lr 0)
    optimizer       any learning_method, such as adam or ftrl (adagrad)
    lazy_mode       1 freezes the rows that a batch does not touch (0)
    learning_rate   (depends on the optimizer and the number of columns)
    batch_size      (256)
    keep_negatives  the share of the rows without a click to train on; scores stay calibrated (1)
    shuffle         0 trains in the order of the files, as for a log in time order (1)
"""

from paddle_lite.config import *

CRITEO_COUNTS, CRITEO_CATEGORIES = [f"I{i}" for i in range(1, 14)], [f"C{i}" for i in range(1, 27)]


def listed(argument, default=""):
    return [item for item in get_config_arg(argument, str, default).split(":") if item]


model = get_config_arg("model", str, "lr")
width = get_config_arg("width", int, 32)
hidden_sizes = listed("hidden", "128:64")
dropout = get_config_arg("dropout", float, 0.3)
l1 = get_config_arg("l1", float, 0)
l2 = get_config_arg("l2", float, {"lr": 0, "fm": 0.003}.get(model, 0.01))
optimizer = get_config_arg("optimizer", str, "adagrad")
batch_size = get_config_arg("batch_size", int, 256)
if batch_size < 1:
    raise ValueError("batch_size must be 1 or more")
if model not in ("lr", "fm", "deepfm", "dcn"):
    raise ValueError(f"model must be lr, fm, deepfm or dcn, not {model!r}")
if not all(size.isdecimal() for size in hidden_sizes):
    raise ValueError("hidden must be sizes with colons between them, such as 128:64")

label_name, columns = get_config_arg("label", str, "label"), listed("columns")
numbers, lists, ignore = listed("numbers"), listed("lists"), listed("ignore")
separator = get_config_arg("separator", str, "|")
separator = {"comma": ",", "space": " "}.get(separator, separator)
class_names, weight_name = listed("classes", "2"), get_config_arg("weight", str, "")
classes = len(class_names) if len(class_names) > 1 else get_config_arg("classes", int, 2)
ignore += [weight_name] if weight_name else []
header, reading = data_header(label_name), {"shuffle": get_config_arg("shuffle", bool, True)}
if get_config_arg("missing", str, None) is not None:
    reading["missing"] = listed("missing")
criteo = ["label", *CRITEO_COUNTS, *CRITEO_CATEGORIES]
# Criteo's values, and the names that tools give its columns, have digits. Any other table may be as wide.
words = [name for name in header.names if name and not any(map(str.isdigit, name))]
is_unnamed = len(header.names) == 40 and len(words) < 10 and not header.has("label")
has_criteo_shape = header.has(*criteo) or is_unnamed
if has_criteo_shape and label_name == "label" and not (columns or numbers or lists or weight_name):
    TrainData(CsvData(names=criteo, **reading))
    features = [*map(bucketed, CRITEO_COUNTS), *map(categorical, CRITEO_CATEGORIES)]
    if unknown := set(ignore) - set(criteo[1:]):
        raise ValueError(f"ignore names {min(unknown)!r}, but Criteo's columns are I1 to I13 and C1 to C26")
    features = [each for each in features if each.column not in ignore]
else:
    has_no_header = label_name in columns and not header.has(label_name)
    TrainData(CsvData(names=columns if has_no_header else None, **reading))
    features = found_features(label_name, () if has_no_header else columns, numbers, lists, ignore, separator)
label = label_column(label_name, class_names if len(class_names) > 1 else classes)
keys = key_columns(features, fields=True)
weight = weight_column(weight_name) if weight_name else None
logits = classes if classes > 2 else 1

# Each field and each pair of them adds a term to the log odds, so with many fields each must move less.
share = min(1, 10 / len(features))
rates = {"ftrl": 0.05, "adadelta": 3.0, "adamax": 0.01}
rates["adagrad"] = rates["rowwise_adagrad"] = round(0.1 * share ** (1 / 3), 3)
rates["momentum"] = rates["nesterov"] = 0.5 / batch_size  # gradients are summed over the batch
settings(
    batch_size=batch_size,
    learning_method=optimizer,
    learning_rate=get_config_arg("learning_rate", float, rates.get(optimizer, 0.003)),
    num_passes=2,
)
if optimizer in ("adagrad", "rowwise_adagrad"):
    # A key then moves little until it has occurred often, so rare ones do not overfit.
    Settings(ada_epsilon=4)
if get_config_arg("lazy_mode", bool, False):
    Settings(lazy_mode=True)
early_stopping()
keep_negatives(get_config_arg("keep_negatives", float, 1))

weights = ParamAttr(name="weights", initial_std=0, l1_rate=l1, l2_rate=l2 if model == "lr" else 0)
logit = [full_matrix_projection(keys, logits, weights)]
if model != "lr":
    table = ParamAttr(name="key_vectors", initial_std=0.1 * share, learning_rate=2, l1_rate=l1, l2_rate=l2)
    dropping = ExtraAttr(drop_rate=dropout / 2 if model == "dcn" else 0)  # Cross layers have no other.
    hidden = vectors = embedding_layer(keys, width, name="vectors", param_attr=table, layer_attr=dropping)
if model in ("fm", "deepfm") and len(features) > 1:
    pairs = share**2 * factorization_machine(vectors, width)
    logit.append(identity_projection(pairs) if logits == 1 else full_matrix_projection(pairs, logits))
if model in ("deepfm", "dcn"):
    slower, dropping = ParamAttr(learning_rate=0.3), ExtraAttr(drop_rate=dropout)
    for size in map(int, hidden_sizes):
        hidden = fc_layer(hidden, size, ReluActivation(), param_attr=slower, layer_attr=dropping)
    logit.append(full_matrix_projection(hidden, logits))
if model == "dcn":
    crossed = vectors
    for _ in range(2):
        crossed = cross_layer(vectors, crossed, rank=32, param_attr=slower)
    logit.append(full_matrix_projection(crossed, logits, ParamAttr(initial_std=0, learning_rate=0.3)))
if classes:
    activation = SigmoidActivation() if classes == 2 else SoftmaxActivation()
    prediction = mixed_layer(logits, logit, name="prediction", act=activation, bias_attr=True)
    cost = logistic_cost if classes == 2 else classification_cost
    outputs(cost(prediction, label, weight, name="cost"))
else:  # The rates and penalties suit a target of mean 0 and deviation 1, so the model learns in those units.
    mean, deviation = found_scale(label_name)
    prediction = slope_intercept_layer(mixed_layer(1, logit, bias_attr=True), "prediction", deviation, mean)
    outputs(regression_cost(prediction, label, weight, name="cost", coeff=deviation**-2))
    rmse_evaluator(prediction, label, name="rmse", weight=weight)
if classes == 2:
    auc_evaluator(prediction, label, name="auc")
