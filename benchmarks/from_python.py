"""Training from Python: data in memory against its file, and the estimator and Embedding against peers."""

import os
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import polars
import torch
from cells import at_least, milliseconds, print_header, print_row, times
from click_data import COUNT_COLUMNS, ClickLog, criteo_tsv
from harness import IdStream, benchmark, median_call_seconds, medians, seconds
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

import paddle_lite as pl
from paddle_lite import config as c
from paddle_lite.sklearn import Classifier
from paddle_lite.torch import Embedding

COUNTS, CATEGORIES = [f"I{i}" for i in range(1, COUNT_COLUMNS + 1)], [f"C{i}" for i in range(1, 27)]
NAMES = ["label", *COUNTS, *CATEGORIES]
TEST_ROWS = 20_000


def logistic_regression():
    c.settings(batch_size=256, learning_method="adagrad", learning_rate=0.03, num_passes=1)
    c.TrainData(c.CsvData(names=NAMES))
    keys = c.key_columns([*map(c.bucketed, COUNTS), *CATEGORIES])
    c.outputs(c.logistic_cost(c.fc_layer(keys, 1, act=c.SigmoidActivation()), c.label_column("label")))


def frames(sizes, repeats):
    print_header("Rows", "Data", "One pass, ms", "Speed against TSV", "Goal")
    for rows in sizes:
        ClickLog(most_values=100_000).write(rows, {"clicks.tsv": criteo_tsv})
        frame = pd.read_csv("clicks.tsv", sep="\t", names=NAMES, dtype=dict.fromkeys(CATEGORIES, str))
        frame.to_parquet("clicks.parquet")
        frame.to_json("clicks.jsonl", orient="records", lines=True)
        held = {
            "pandas": frame,
            "pandas, categories": frame.astype(dict.fromkeys(CATEGORIES, "category")),
            "polars": polars.from_pandas(frame),
        }
        data = {"TSV": "clicks.tsv", **held, "Parquet": "clicks.parquet", "JSON Lines": "clicks.jsonl"}
        data["TSV through fsspec"] = Path("clicks.tsv").absolute().as_uri()
        train = partial(pl.train, logistic_regression, verbose=False)
        train(train_data=frame[:1000])
        taken = medians(
            {name: partial(seconds, partial(train, train_data=data[name])) for name in data}, repeats
        )
        for name, own in taken.items():
            ratio = taken["TSV"] / own
            print_row(f"{rows:,}", name, milliseconds(own), times(ratio), at_least(1, ratio) * (name in held))


def estimator(sizes, repeats):
    print_header(
        *(
            "Rows",
            "SGDClassifier, ms",
            "Its test loss",
            "Our passes to that loss",
            "Ours, ms",
            "Speed",
            "Goal",
        ),
        "Speed with predict_proba",
        *("With our defaults, ms", "Their test loss"),
    )
    for rows in sizes:
        labels, _, ids = ClickLog(most_values=100_000).draw(rows + TEST_ROWS)
        starts = np.arange(0, ids.size + 1, ids.shape[1], dtype=np.int32)
        matrix = sparse.csr_array((np.ones(ids.size), ids.ravel().astype(np.int32), starts))
        data = matrix[:rows], labels[:rows]

        def scores(model, data=data, test=matrix[rows:][:rows]):
            return model.fit(*data).predict_proba(test)

        def loss(model, test=matrix[rows:], truth=labels[rows:]):
            return log_loss(truth, scores(model, test=test))

        goal = loss(theirs := SGDClassifier("log_loss", random_state=0))
        passes = next((n for n in range(1, 11) if loss(Classifier(num_passes=n)) <= goal), None)
        models = {"theirs": theirs, "ours": Classifier(num_passes=passes or 10), "default": Classifier()}
        taken = medians({name: partial(seconds, each.fit, *data) for name, each in models.items()}, repeats)
        both = medians({name: partial(seconds, scores, models[name]) for name in ("theirs", "ours")}, repeats)
        ratio = taken["theirs"] / taken["ours"]
        print_row(
            *(f"{rows:,}", milliseconds(taken["theirs"]), f"{goal:.4f}", passes or "over 10"),
            *(milliseconds(taken["ours"]), times(ratio), at_least(1, ratio, "same loss", bool(passes))),
            times(both["theirs"] / both["ours"]),
            *(milliseconds(taken["default"]), f"{loss(models['default']):.4f}"),
        )


def embedding(sizes, repeats):
    """A step on that many ids, of a table of a million rows of width 64."""
    print_header("Ids", "nn.Embedding with SparseAdam, ms", "Ours with Adam, ms", "Speed")
    theirs, ours = (
        torch.nn.Embedding(10**6, 64, sparse=True),
        Embedding(10**6, 64, pl.Adam(learning_rate=0.001)),
    )
    optimizer, stream = torch.optim.SparseAdam(theirs.parameters()), IdStream(10**6, 1.05)

    def step(module, update, ids):
        module.zero_grad()
        module(ids).square().sum().backward()
        update()

    steps = {"theirs": partial(step, theirs, optimizer.step), "ours": partial(step, ours, ours.step)}
    for count in sizes:
        taken = median_call_seconds(steps, partial(_ids, stream, count), repeats)
        print_row(f"{count:,}", *map(milliseconds, taken.values()), times(taken["theirs"] / taken["ours"]))


def _ids(stream, count):
    return [(torch.from_numpy(stream.draw(count)),) for _ in range(5)]


CASES = {"frames": frames, "estimator": estimator, "embedding": embedding}


@benchmark(__doc__, CASES, has_peers=False)
@click.option("--rows", "sizes", multiple=True, default=[2_000, 20_000, 500_000], help="Repeatable.")
def main(cases, repeats, sizes):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(Path(folder))
        for case in cases:
            CASES[case](sizes, repeats)


if __name__ == "__main__":
    main()
