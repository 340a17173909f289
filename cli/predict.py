"""paddle-lite predict"""

import sys
from contextlib import closing, redirect_stdout
from pathlib import Path

import click

from paddle_lite.cli.output import writing
from paddle_lite.errors import ConfigError
from paddle_lite.training.flags import split_paths


@click.command()
@click.option("--model", required=True, type=Path, help="A checkpoint, or a save_dir for its newest one.")
@click.option(
    "--data", required=True, multiple=True, metavar="PATHS", help="Paths or globs; - for standard input."
)
@click.option("--header", is_flag=True, help="Begin with a line of column names.")
@click.option("--probabilities", is_flag=True, help="Write the probability of every class.")
@click.option("--layer", multiple=True, help="Write this layer's output instead. Repeatable.")
@click.option("--config", default="", help="Only for a model whose data came from a Python provider.")
@click.option("--config_args", default="", help="key=value,key=value for that config.")
@click.option("--threads", type=int, help="Default: the usable cores.")
def predict(
    model: Path,
    data: tuple[str, ...],
    header: bool,
    probabilities: bool,
    layer: tuple[str, ...],
    config: str,
    config_args: str,
    threads: int | None,
) -> None:
    """Score each row of the data, to standard output.

    A line holds the row's id columns, if the model has any, and then the probability of the positive class;
    or with more classes, the likeliest and its probability; or the predicted value.

    \b
    Example:
      paddle-lite predict --model=model --data=today.tsv > scores.csv
    """
    from paddle_lite.serving.predict import prediction_lines
    from paddle_lite.serving.saved import SavedModel
    from paddle_lite.serving.scorer import Scorer
    from paddle_lite.serving.sources import rows_to_score
    from paddle_lite.tables.arguments import thread_count

    if sys.stdout is None:
        raise ConfigError("standard output is closed, so the predictions have nowhere to go")
    scorer = Scorer(SavedModel(model), layer, thread_count(threads))
    descriptor = sys.stdout.fileno()  # under `python -u`, sys.stdout.buffer may write only a part
    with redirect_stdout(sys.stderr):  # what a provider prints is no prediction
        rows = rows_to_score(scorer, split_paths(data), config, config_args)
        with closing(prediction_lines(scorer, rows, probabilities=probabilities, header=header)) as pieces:
            for lines in pieces:
                with writing("the predictions"), open(descriptor, "wb", closefd=False) as output:
                    output.write(lines)
