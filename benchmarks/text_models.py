"""Held-out scores of sequence models, fed by Python providers. Prints a Markdown table.

A random fifth of each data set is held out. The status is 1 if a model misses its goal.
"""

import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from accuracy_data import DATA_SETS, read_ratings
from cells import print_header, print_row
from commands import CONFIGS, last_metrics, paddle_lite

LEAST_ACCURACY = 0.73
LEAST_GAIN = 0.12  # over the RMSE of the mean training rating


def evaluators(config, arguments, train, test):
    with tempfile.TemporaryDirectory() as folder:
        paddle_lite(
            "train",
            f"--config={CONFIGS / config}",
            f"--config_args={arguments}",
            *(f"--train_data={path}" for path in train),
            *(f"--test_data={path}" for path in test),
            f"--save_dir={folder}",
        )
        return last_metrics(folder, "test")["evaluators"]


def sentence_rows(train, test):
    for model in ("embedding", "convolution", "lstm"):
        arguments = f"model={model},vocabulary_files={':'.join(map(str, train))}"
        accuracy = 1 - evaluators("sentences.py", arguments, train, test)["classification_error_evaluator"]
        yield model, f"accuracy {accuracy:.3f}", f"{LEAST_ACCURACY}", accuracy >= LEAST_ACCURACY


def rating_rows(train, test, movies):
    rmse = evaluators("movies.py", f"movies_file={movies}", train, test)["rmse"]
    baseline = np.sqrt(np.mean((read_ratings(test)[1] - np.mean(read_ratings(train)[1])) ** 2))
    gain = 1 - rmse / baseline
    result = f"RMSE {rmse:.3f}, {gain:.1%} below the mean's {baseline:.3f}"
    yield "two towers, with titles and genres", result, f"{LEAST_GAIN:.0%}", gain >= LEAST_GAIN


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--validation", is_flag=True, help="Score a part of the training rows instead: use this to tune."
)
def main(data, validation):
    all_met = True
    print_header("Data", "Model", "Validation" if validation else "Held out", "Goal")
    for name, rows, more in (
        ("sentence-polarity", sentence_rows, ()),
        ("movietweetings", rating_rows, (data / "movietweetings" / "movies.dat.gz",)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            for *cells, met in rows(*DATA_SETS[name].files(data, Path(folder), validation), *more):
                print_row(name, *cells)
                all_met &= met
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
