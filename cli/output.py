"""Standard output, which may be a full disk or a pipe whose reader has left."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import click

from paddle_lite.errors import ResourceError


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
