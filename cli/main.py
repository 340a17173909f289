"""The `paddle-lite` command. Its modules import the library only when they run, so that help is instant."""

import ctypes
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from paddle_lite.cli.check import check
from paddle_lite.cli.configs import configs
from paddle_lite.cli.export import export
from paddle_lite.cli.inspect import inspect
from paddle_lite.cli.launch import launch
from paddle_lite.cli.plot import plot
from paddle_lite.cli.predict import predict
from paddle_lite.cli.pserver import pserver
from paddle_lite.cli.recommend import recommend
from paddle_lite.cli.train import train
from paddle_lite.cluster.errors import LOST_PEER_STATUS, LostPeer
from paddle_lite.errors import PaddleLiteError
from paddle_lite.events import announce
from paddle_lite.log import one_line
from paddle_lite.training.stopping import Stopped
from paddle_lite.version import VERSION

_ARENA_MAX = -8  # a parameter of glibc's mallopt


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Stopped as stopped:  # click would otherwise take this for a bare Ctrl-C
            ctx.exit(_fail(str(stopped), 128 + stopped.signal_number))


@click.group(
    cls=_Commands,
    commands=[train, pserver, launch, predict, recommend, export, check, inspect, plot, configs],
    context_settings={"help_option_names": ["--help", "-h"]},
)
@click.version_option(VERSION, message="paddle-lite %(version)s")
def commands() -> None:
    """Train models with huge sparse tables: every optimizer at sparse cost, with the dense result."""


def _fail(message: str, status: int = 1) -> int:
    with suppress(OSError):
        click.echo(f"paddle-lite: {one_line(message)}", err=True)
    return status


def _error(message: str, status: int = 1) -> int:
    announce("failed", message)
    return _fail(f"error: {message}", status)


def _run() -> int:
    try:
        return commands.main(prog_name="paddle-lite", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 1
    except click.ClickException as error:
        return _error(error.format_message())
    except click.Abort:
        return _fail("interrupted", 128 + signal.SIGINT)
    except LostPeer as error:
        return _error(str(error), LOST_PEER_STATUS)
    except (PaddleLiteError, OSError) as error:
        return _error(str(error))
    except MemoryError:
        return _error("out of memory; use a smaller batch_size or model")


def _share_one_heap() -> None:
    """With glibc's heap for each thread, what one reader frees would be of no use to the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_ARENA_MAX, 1)


def main() -> None:
    """Runs the command line and exits. A user's mistake gives one line and a status, not a traceback."""
    # Commands pin BLAS to one thread. Its pool would only spin for a while after NumPy starts it.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Tables and pools ask for huge pages themselves. On passing arrays, they are mostly cleared for nothing.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    _share_one_heap()
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115 (it is None after 2>&-)
    status = _run()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Left as it is, Python would flush it again at exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # This spares the search of every object for cycles at exit.
    sys.exit(status)
