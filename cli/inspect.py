"""paddle-lite inspect"""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from paddle_lite.cli.output import show
from paddle_lite.errors import ConfigError
from paddle_lite.training.flags import split_paths


@click.command()
@click.option("--model", required=True, type=Path, help="A checkpoint, or a save_dir for its best or newest.")
@click.option("--key", type=int, multiple=True, help="A key or a row's number to look up. Repeatable.")
@click.option("--column", multiple=True, help="A column whose --value to look up. Repeat both for a cross.")
@click.option("--value", multiple=True, help="Text, as the data has it.")
@click.option("--parameter", multiple=True, help="Look only in this parameter. Repeatable.")
@click.option("--top", type=click.IntRange(1), help="List this many of the strongest features. Default: 20.")
@click.option("--data", multiple=True, metavar="PATHS", help="The files whose features --top lists.")
@click.option("--config", default="", help="For --top, with a Python provider or layer types of your own.")
@click.option("--config_args", default="", help="key=value,key=value for that config.")
def inspect(
    model: Path,
    key: tuple[int, ...],
    column: tuple[str, ...],
    value: tuple[str, ...],
    parameter: tuple[str, ...],
    top: int | None,
    data: tuple[str, ...],
    config: str,
    config_args: str,
) -> None:
    """Describe a checkpoint, look up a key's rows, or list the strongest features.

    A description checks every file, and lists the layers and parameters. A lookup prints the parameter, the
    key and the row, separated by tabs, for each table that has the key. A text of several words or parts
    gives a line for each known key. If no table has any of them, the status is 1.

    A model holds only hashes, so --top takes the features' text from --data.

    \b
    Examples:
      paddle-lite inspect --model=model
      paddle-lite inspect --model=model --column=C1 --value=68fd1e64
      paddle-lite inspect --model=model --top=20 --data=train.tsv
    """
    from paddle_lite.reports.inspection import describe, keys_of_values, look_up, strongest_features
    from paddle_lite.serving.saved import SavedModel

    if not len(column) == len(value) == len(set(column)):
        raise ConfigError("give each --column once, with one --value")
    if parameter and not (key or column):
        raise ConfigError("--parameter needs a --key, or a --column and --value, to look up")
    if not all(-(2**63) <= each < 2**64 for each in key):
        raise ConfigError("--key must fit in 64 bits, signed or unsigned")
    if (top or config or config_args) and not data:
        raise ConfigError("--top and --config need --data, since a model holds no text of its features")
    if data and (key or column):
        raise ConfigError("give either --data for the strongest features, or a key or value to look up")
    if data:
        with redirect_stdout(sys.stderr):  # What a provider prints is no result.
            found = strongest_features(SavedModel(model), split_paths(data), top or 20, config, config_args)
        show("the features", found)
    elif key or column:
        saved = SavedModel(model)
        hashed = keys_of_values(saved, dict(zip(column, value, strict=True))) if column else []
        show("the rows", look_up(saved, [*key, *hashed], parameter))
    else:
        show("the description", describe(model))
