"""paddle-lite predict"""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from paddle_lite.cli import gpu_options
from paddle_lite.cli.output import destination, write_predictions
from paddle_lite.training.flags import PYTHON_HELP, split_paths


@click.command()
@click.option(
    "--model", required=True, type=Path, help="A checkpoint, or a save_dir for its best or newest one."
)
@click.option(
    "--data", required=True, multiple=True, metavar="PATHS", help="Paths or globs; - for standard input."
)
@click.option(
    "--output", type=Path, help="Write to this file: CSV, or FILE.parquet for exact ids and labels."
)
@click.option("--header", is_flag=True, help="Begin with a line of column names.")
@click.option("--probabilities", is_flag=True, help="Write the probability of every class.")
@click.option(
    "--explain",
    type=click.IntRange(0, 1000),
    default=0,
    metavar="N",
    help="Add the N features that moved each score most, with their effects.",
)
@click.option("--layer", multiple=True, help="Write this layer's output instead. Repeatable.")
@click.option("--config", default="", help="For a model with a Python provider or layer types of your own.")
@click.option("--config_args", default="", help="key=value,key=value for that config.")
@click.option("--python", type=click.Choice(["2", "3"]), help=PYTHON_HELP)
@click.option("--threads", type=int, help="Default: the usable cores.")
@gpu_options.use_gpu
@gpu_options.gpu_id
def predict(
    model: Path,
    data: tuple[str, ...],
    output: Path | None,
    header: bool,
    probabilities: bool,
    explain: int,
    layer: tuple[str, ...],
    config: str,
    config_args: str,
    python: str | None,
    threads: int | None,
    use_gpu: bool,
    gpu_id: int | None,
) -> None:
    """Score each row of the data, to standard output or a file.

    A line holds the row's id columns, if the model has any, and then the probability of the positive class;
    or with more classes, the likeliest and its probability; or the predicted value.

    \b
    Example:
      paddle-lite predict --model=model --data=today.tsv > scores.csv
    """
    from paddle_lite.data.prefetch import prefetched
    from paddle_lite.serving.predict import Predictor
    from paddle_lite.serving.saved import SavedModel
    from paddle_lite.serving.scorer import Scorer
    from paddle_lite.serving.sources import declare_user_layers, rows_to_score
    from paddle_lite.tables.arguments import thread_count

    output = destination(output, paths := split_paths(data))
    config_args += f",python={python}" if python else ""
    saved = SavedModel(model)
    with redirect_stdout(sys.stderr):
        declare_user_layers(saved, config, config_args)
    scorer = Scorer(saved, layer, thread_count(threads), gpu_options.device(use_gpu, gpu_id))
    predictor = Predictor(scorer, probabilities=probabilities, explain=explain)
    # What a provider prints is no prediction.
    with redirect_stdout(sys.stderr), prefetched(rows_to_score(scorer, paths, config, config_args)) as rows:
        write_predictions(predictor, predictor.predictions(rows), output, header=header)
