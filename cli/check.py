"""paddle-lite check"""

from typing import Any

import click

from paddle_lite.cli.output import show
from paddle_lite.training.flags import PYTHON_HELP, read_flags


@click.command()
@click.option("--config", required=True, help="A config file, or the name of a shipped config.")
@click.option("--config_args", help="key=value,key=value for the config's get_config_arg.")
@click.option(
    "--train_data", "--data", multiple=True, metavar="PATHS", help="In place of the config's training files."
)
@click.option("--test_data", multiple=True, metavar="PATHS", help="In place of the config's test files.")
@click.option("--python", type=click.Choice(["2", "3"]), help=PYTHON_HELP)
def check(**given: Any) -> None:
    """Read a job's data without training, and report on it.

    Shows the first ten bad lines and their count, the balance of the labels, each column's distinct keys, and
    the memory that training will take. The status is 1 if training would stop at a bad line. A provider stops
    at its first.

    Counts of keys are exact up to 32,768, and above that have a standard error of 0.6%. The memory is the
    peak of a process with no servers, to about 15%. It allows for min_count and max_bytes, but not for
    max_age or for the keys of an earlier model.

    \b
    Example:
      paddle-lite check --config=click_model --train_data='day_*.gz'
    """
    from paddle_lite.config.load import load_config
    from paddle_lite.reports.check import check_data

    flags, _ = read_flags(given)
    loaded = load_config(
        flags.config, flags.config_arguments(), train_data=flags.train_data, test_data=flags.test_data
    )
    for note in loaded.notes:
        click.echo(note, err=True)
    if loaded.ignored:
        click.echo(f"These settings have no effect: {', '.join(loaded.ignored)}", err=True)
    for number, section in enumerate(check_data(loaded.job)):
        show("the report", f"\n{section}" if number else section)
