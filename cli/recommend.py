"""paddle-lite recommend"""

from pathlib import Path

import click

from paddle_lite.cli import gpu_options
from paddle_lite.cli.output import destination, write_predictions
from paddle_lite.training.flags import split_paths


@click.command()
@click.option(
    "--model", required=True, type=Path, help="A checkpoint, or a save_dir for its best or newest one."
)
@click.option(
    "--data", required=True, multiple=True, metavar="PATHS", help="The users: paths, globs or - for a pipe."
)
@click.option("--top", default=10, show_default=True, help="The length of each list.")
@click.option("--exclude", multiple=True, metavar="PATHS", help="Pairs of user and item to leave out.")
@click.option("--items", multiple=True, metavar="PATHS", help="Choose among these items, new ones included.")
@click.option("--similar", is_flag=True, help="The data lists items: give those most like each.")
@click.option("--output", type=Path, help="Write to this file: CSV, or FILE.parquet for exact ids.")
@click.option("--header", is_flag=True, help="Begin with a line of column names.")
@click.option("--threads", type=int, help="Default: the usable cores.")
@gpu_options.use_gpu
@gpu_options.gpu_id
def recommend(
    model: Path,
    data: tuple[str, ...],
    top: int,
    exclude: tuple[str, ...],
    items: tuple[str, ...],
    similar: bool,
    output: Path | None,
    header: bool,
    threads: int | None,
    use_gpu: bool,
    gpu_id: int | None,
) -> None:
    """List each user's best items, as lines of user,item,score.

    Every item is scored, so the lists are exact. A user that the model does not know gets the most popular
    items.

    \b
    Example:
      paddle-lite recommend --model=model --data=users.csv --top=10 --exclude=views.csv
    """
    from paddle_lite.serving.recommend import Recommender
    from paddle_lite.serving.saved import SavedModel
    from paddle_lite.serving.towers import Towers
    from paddle_lite.tables.arguments import thread_count

    users, seen, listed = map(split_paths, (data, exclude, items))
    output = destination(output, [*users, *seen, *listed])
    recommender = Recommender(
        Towers(SavedModel(model), thread_count(threads), gpu_options.device(use_gpu, gpu_id)), listed
    )
    lists = recommender.lists(users, top, seen, similar=similar)
    write_predictions(lists, lists.parts, output, header=header)
