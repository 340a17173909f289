"""paddle-lite train"""

from typing import Any

import click

from paddle_lite.cli.flag_syntax import FlagCommand, given, options
from paddle_lite.cli.pserver import let_idle_threads_sleep
from paddle_lite.training.flags import FLAGS

_EPILOG = """Write --name=value or `--name value`, with one dash or two. A repeated flag takes its last value.
A switch is --name, --noname or --name=0 (also 1, true, false, yes, no, t, f, y, n), never `--name 0`.

--flagfile=FILE reads further flags, one a line, where # starts a comment line. --undefok=a,b excuses unknown
flags. PaddlePaddle v1's other flags are accepted, and the log names those that have no effect."""


@click.command(cls=FlagCommand, params=options(FLAGS), epilog=_EPILOG)
def train(config: str | None, **flags: Any) -> None:
    """Train a model, or test saved ones.

    \b
    Example:
      paddle-lite train --config=sparse_mlp --config_args=optimizer=adam --save_dir=model
    """
    if flags["local"] is False:
        let_idle_threads_sleep()
    from paddle_lite import run

    run.run_job(config or "", given(flags))
