"""A classifier for raw text: word n-grams, then a linear model or averaged embeddings.

    paddle-lite train --config=text_classifier --config_args=label=topic,text=body --train_data=tickets.csv

It reads a table whose columns have names, lines of a label, a tab and the text, or fastText's lines. A row
may have several labels, as in `joy,love`. Its config_args:

    label          the column of labels (label)
    text           the column of text; several have colons between them (text)
    columns        for a file with no header, all of its columns in order (label:text)
    labels         one or several to a row, or file if lines hold only text and each file is a class (found)
    classes        their number, which may leave room for more (found from the data)
    missing        the words that stand for no value, besides an empty one (NA, null and the like)
    ngrams         the longest run of words that counts as a feature (2)
    characters     adds the runs of characters within words that have these lengths, such as 3:5
    width          the length of each feature's embedding; 0 gives a linear model (0)
    vectors        a .vec file of word vectors for the embeddings to start from
    threshold      the probability above which the logged f1 counts one of several labels as predicted (0.25)
    quoting        whether " encloses values (0 between tabs, and otherwise 1)
    learning_rate  Adagrad's (0.4; 1 with several labels)
    batch_size     (256)
    shuffle        0 trains in the order of the files, as for a log in time order (1)
"""

from paddle_lite.config import *


def listed(argument, default=""):
    return [item for item in get_config_arg(argument, str, default).split(":") if item]


label_name, texts, columns = get_config_arg("label", str, "label"), listed("text", "text"), listed("columns")
labels, reading = get_config_arg("labels", str, "column"), {"shuffle": get_config_arg("shuffle", bool, True)}
if get_config_arg("missing", str, None) is not None:
    reading["missing"] = listed("missing")
if labels not in ("column", "one", "several", "file"):
    raise ValueError(f"labels must be one, several or file, not {labels!r}")

if labels == "file":
    TrainData(CsvData(names=texts, file_labels="name", **reading))
else:
    header, usual = data_header(label_name), ["label", "text"]
    quoting = get_config_arg("quoting", bool, header.separator not in ("\t", None))
    if not columns and [label_name, *texts] == usual and (header.names == usual or not header.has(*usual)):
        columns = usual
        if len(header.names) > 2:
            raise ValueError(
                f"the data has {len(header.names)} columns, and not both `label` and `text`; name those, "
                "as in label=topic,text=body. With no header, list them all, as in columns=id:label:text"
            )
    separator = "\t" if columns and not quoting and header.separator in ("\t", None) else None
    TrainData(CsvData(names=columns or None, separator=separator, quoting=quoting, **reading))

classes, between = get_config_arg("classes", int, None), None
if classes is None or labels == "several":
    found = found_labels(label_name, several={"one": False, "several": True}.get(labels))
    classes, between = classes or found.classes, found.separator
label = label_column(label_name, classes, separator=between)

features = [ngrams(text, get_config_arg("ngrams", int, 2)) for text in texts]
if lengths := listed("characters"):
    features += [char_ngrams(text, int(lengths[0]), int(lengths[-1])) for text in texts]
# Dividing by the root of the count makes long and short texts weigh alike.
layer = key_columns(features, combine="sqrt", name="text")

width = get_config_arg("width", int, 0)
if vectors := get_config_arg("vectors", str, ""):
    width = word_vectors(vectors, table="_embedding.w0")
if width:
    layer = embedding_layer(layer, width, name="embedding")

threshold = get_config_arg("threshold", float, 0.25)
if between:
    prediction = fc_layer(layer, classes, act=SigmoidActivation(), name="prediction")
    outputs(multi_binary_label_cross_entropy(prediction, label, name="cost"))
    f1_evaluator(prediction, label, threshold, name="f1")
else:
    prediction = fc_layer(layer, classes, act=SoftmaxActivation(), name="prediction")
    outputs(classification_cost(prediction, label, name="cost"))
    if classes == 2:
        auc_evaluator(prediction, label, name="auc")

settings(
    batch_size=get_config_arg("batch_size", int, 256),
    # One rate for all of a word's classes keeps their order. Independent labels do better with their own.
    learning_method="adagrad" if between else "rowwise_adagrad",
    learning_rate=get_config_arg("learning_rate", float, 1 if between else 0.4),
    num_passes=5,
)
Settings(ada_epsilon=0.1 if between else 1e-6)
early_stopping(patience=1, tolerance=0.01)
