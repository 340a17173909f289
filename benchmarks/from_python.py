"""Training from Python: data in memory against the equal file, and the estimator against scikit-learn's."""

import os
import tempfile
from functools import partial
from pathlib import Path

import click
import pandas as pd
import polars
from cells import at_least, milliseconds, print_header, print_row, times
from click_data import COUNT_COLUMNS, ClickLog, criteo_tsv
from harness import benchmark, medians, seconds

import paddle_lite as pl
from paddle_lite import config as c

COUNTS, CATEGORIES = [f"I{i}" for i in range(1, COUNT_COLUMNS + 1)], [f"C{i}" for i in range(1, 27)]
NAMES = ["label", *COUNTS, *CATEGORIES]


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
        train = partial(pl.train, logistic_regression, verbose=False)
        train(train_data=frame[:1000])
        taken = medians(
            {name: partial(seconds, partial(train, train_data=data[name])) for name in data}, repeats
        )
        for name, own in taken.items():
            ratio = taken["TSV"] / own
            print_row(f"{rows:,}", name, milliseconds(own), times(ratio), at_least(1, ratio) * (name in held))


CASES = {"frames": frames}


@benchmark(__doc__, CASES, has_peers=False)
@click.option("--rows", "sizes", multiple=True, default=[2_000, 500_000], help="Repeatable.")
def main(cases, repeats, sizes):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(Path(folder))
        for case in cases:
            CASES[case](sizes, repeats)


if __name__ == "__main__":
    main()
