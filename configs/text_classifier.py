"""A classifier for raw text: word n-grams, then a linear model or averaged embeddings.

    paddle-lite train --config=text_classifier --train_data=messages.tsv

Each line holds a label, a tab and the text. Its config_args:

    labels         column, or file if lines hold only text and each file is a class (column)
    classes        the number of classes (2)
    ngrams         the longest run of words that counts as a feature (2)
    width          the length of each feature's embedding; 0 gives a linear model (0)
    learning_rate  Adagrad's (0.3)
    batch_size     (64)
    shuffle        0 trains in the order of the files, as for a log in time order (1)
"""

from paddle_lite.config import *

labels = get_config_arg("labels", str, "column")
classes = get_config_arg("classes", int, 2)
width = get_config_arg("width", int, 0)
shuffle = get_config_arg("shuffle", bool, True)
settings(
    batch_size=get_config_arg("batch_size", int, 64),
    learning_method=AdaGradOptimizer(),
    learning_rate=get_config_arg("learning_rate", float, 0.3),
    num_passes=5,
)

if labels == "column":
    TrainData(CsvData(names=["label", "text"], separator="\t", quoting=False, shuffle=shuffle))
elif labels == "file":
    TrainData(CsvData(names=["text"], file_labels="name", shuffle=shuffle))
else:
    raise ValueError(f"labels must be column or file, not {labels!r}")
label = label_column("label", classes)
# Dividing by the root of the count makes long and short texts weigh alike.
layer = key_columns(ngrams("text", get_config_arg("ngrams", int, 2)), combine="sqrt", name="text")

if width:
    layer = embedding_layer(layer, width, name="embedding")
prediction = fc_layer(layer, classes, act=SoftmaxActivation(), name="prediction")

outputs(classification_cost(prediction, label, name="cost"))
if classes == 2:
    auc_evaluator(prediction, label, name="auc")
