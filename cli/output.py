"""Where results go: a file, or standard output, which may be a full disk or a pipe whose reader has left."""

import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from paddle_lite.errors import ConfigError, ResourceError

if TYPE_CHECKING:
    from paddle_lite.serving.predict import Predictions
    from paddle_lite.serving.prediction_files import Columns


@contextmanager
def writing(what: str) -> Iterator[None]:
    """Ends the command quietly if the reader of a pipe has left, and names `what` in any other failure."""
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(128 + signal.SIGPIPE) from None
    except OSError as error:
        raise ResourceError(f"cannot write {what} to standard output: {error.strerror}") from None


def show(what: str, text: str, end: str = "\n") -> None:
    """Prints the text. `what` names it in the error if that fails."""
    with writing(what):
        click.echo(text + end, nl=False)


def destination(output: Path | None, inputs: Sequence[str]) -> Path | None:
    """Checks --output against the files that are read. None stands for standard output."""
    from paddle_lite.serving.sources import check_output

    if output is not None and str(output) != "-":
        check_output(output, inputs)
        return output
    if sys.stdout is None:
        raise ConfigError("standard output is closed, so the predictions have nowhere to go")
    return None


def write_predictions(
    columns: "Columns", parts: Iterable["Predictions"], output: Path | None, *, header: bool
) -> None:
    """To a `destination`, as CSV or Parquet. Arrow is imported only now, while a reader may be starting."""
    from paddle_lite.checkpoint.atomic_file import replacing
    from paddle_lite.serving.prediction_files import write_csv, write_parquet

    if output is None:
        write_csv(columns, parts, _print, header=header)
        return
    with replacing(output) as file:
        if output.suffix.lower() == ".parquet":
            write_parquet(columns, parts, file)
        else:
            write_csv(columns, parts, file.write, header=header)


def _print(lines: bytes) -> None:
    """Opens the descriptor, because under `python -u` sys.stdout.buffer may write only a part."""
    with writing("the predictions"), open(1, "wb", closefd=False) as output:
        output.write(lines)
