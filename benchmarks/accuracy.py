"""Held-out accuracy on the public data sets, beside scikit-learn. Prints a Markdown table.

    python benchmarks/accuracy.py FOLDER... [--sets a9a criteo] [--validation]

With --validation it scores a part of the training data and never reads the test rows: use that to tune.
"""

import argparse
import contextlib
import io
import tempfile
import warnings
from pathlib import Path

from accuracy_data import DATA_SETS
from cells import print_header, print_row
from commands import CONFIGS
from sklearn.exceptions import ConvergenceWarning

import paddle_lite

OPTIMIZERS = ("adam", "adamax", "adagrad", "adadelta", "rmsprop")
PENALTIES = (1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01)
FIGURES = ("accuracy", "AUC", "log loss", "RMSE")

# For each data set, the configs and their arguments.
MODELS = {
    "a9a": [("sparse_mlp", f"features=123,optimizer={name}") for name in OPTIMIZERS],
    "news20": [("sparse_mlp", f"features=62061,classes=20,optimizer={name}") for name in OPTIMIZERS],
    "criteo": [("click_model", f"model={name}") for name in ("lr", "fm", "deepfm", "dcn")],
    "avazu": [("click_model", f"label=click,model={name}") for name in ("lr", "deepfm")],
    "adult": [("adult.py", "")],
    "amazon-access": [("click_model", f"label=ACTION,model={name}") for name in ("lr", "fm", "deepfm")],
    "movietweetings": [("two_tower", "")],
    "sms-spam": [("text_classifier", "")],
    "sentence-polarity": [("text_classifier", "labels=file")],
    "ag-news": [("text_classifier", "")],
    "thucnews": [("text_classifier", "")],
    "letor": [("grades.py", "")],
    "qid-unsorted": [("grades.py", "")],
    "criteo-libffm": [("libffm.py", "")],
}


def our_figures(config, arguments, train, test):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        scores = paddle_lite.train(
            CONFIGS / config if config.endswith(".py") else config,
            config_args=arguments,
            train_data=list(map(str, train)),
            test_data=list(map(str, test)),
            save_dir=folder,
            save_only_one=True,
        ).test
    if "rmse" in scores.evaluators:
        return {"RMSE": scores.evaluators["rmse"]}
    figures = {"log loss": scores.cost}
    if "auc" in scores.evaluators:
        figures["AUC"] = scores.evaluators["auc"]
    if "classification_error_evaluator" in scores.evaluators:
        figures["accuracy"] = 1 - scores.evaluators["classification_error_evaluator"]
    return figures


def best_penalty(data_set, train, validation):
    """Weakens the penalty for as long as the validation loss falls."""
    samples, losses = (data_set.read(train), data_set.read(validation)), {}
    for penalty in PENALTIES:
        figures = data_set.baseline(*samples, penalty)
        losses[penalty] = figures.get("RMSE") or figures["log loss"]
        if losses[penalty] > min(losses.values()):
            break
    return min(losses, key=losses.get)


def print_figures(name, model, figures):
    print_row(name, model, *(f"{figures[key]:.3f}" if key in figures else "" for key in FIGURES))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--sets", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--validation", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # the weakest penalties never settle
    print_header("Data", "Model", *FIGURES)
    for name in options.sets:
        data_set = DATA_SETS[name]
        data = next((each for each in options.folders if (each / data_set.train[0]).exists()), None)
        if data is None:
            parser.error(f"none of the folders has {data_set.train[0]}")
        with tempfile.TemporaryDirectory() as folder:
            tuning = data_set.files(data, Path(folder), validation=True)
            train, test = tuning if options.validation else data_set.files(data, Path(folder))
            for config, arguments in MODELS[name]:
                shown = f"{config} {arguments}".strip()
                print_figures(name, f"`{shown}`", our_figures(config, arguments, train, test))
            penalty = best_penalty(data_set, *tuning)
            figures = data_set.baseline(data_set.read(train), data_set.read(test), penalty)
            print_figures(name, f"scikit-learn, penalty {penalty}", figures)


if __name__ == "__main__":
    main()
