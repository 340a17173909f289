"""The public data sets that the shipped models are judged on, each with its plain command."""

from dataclasses import dataclass
from pathlib import Path

import click

ERROR = "classification_error_evaluator"
TITLES = {"auc": "AUC", "rmse": "RMSE", "f1": "micro F1", ERROR: "accuracy"}


@dataclass(frozen=True)
class Task:
    title: str
    train: str  # a glob within one of the data folders
    test: str
    config: str
    arguments: str
    metric: str

    def files(self, folders):
        for folder in folders:
            if train := sorted(folder.glob(self.train)):
                return train, folder / self.test
        raise click.UsageError(
            f"none of the folders has {self.train}; benchmarks/README.md says how to get it"
        )

    def figure(self, scores):
        value = scores.evaluators[self.metric]
        return 1 - value if self.metric == ERROR else value

    @property
    def command(self):
        return f"`{f'{self.config} {self.arguments}'.strip()}`"


def _clicks(title, train, test, models, arguments=""):
    return {
        f"{title.split()[0].lower()}-{x}": Task(
            title, train, test, "click_model", f"model={x}{arguments}", "auc"
        )
        for x in models
    }


def _text(title, folder, arguments="", metric=ERROR, train="train*"):
    test = "test.csv" if train.endswith(".csv") else "test.tsv.gz"
    return {
        folder: Task(title, f"{folder}/{train}", f"{folder}/{test}", "text_classifier", arguments, metric)
    }


TASKS = {
    **_clicks("Frappe", "frappe/train.csv", "frappe/test.csv", ("fm", "deepfm", "dcn")),
    **_clicks("Criteo", "criteo/*.tsv.gz", "criteo/sample-b-5k.csv.gz", ("lr", "fm", "deepfm", "dcn")),
    "ratings": Task(
        "MovieLens 1M", "ml-1m/ratings-train.csv", "ml-1m/ratings-test.csv", "two_tower", "", "rmse"
    ),
    **_text("AG News", "ag-news"),
    **_text("THUCNews", "thucnews"),
    **_text("GoEmotions", "goemotions", "columns=text:label:id", "f1"),
    **_text("Banking77", "banking77", "label=category", train="train.csv"),
}


def over_tasks(description, default):
    """Makes a command of a function that takes the data `folders` and the `names` of tasks."""

    def decorate(main):
        click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))(main)
        click.option("--only", "names", multiple=True, type=click.Choice(list(TASKS)), default=default)(main)
        return click.command(help=description, context_settings={"show_default": True})(main)

    return decorate
