"""paddle-lite pserver"""

import os
from typing import Any

import click

from paddle_lite.cli.flag_syntax import FlagCommand, given, options
from paddle_lite.training.flags import FLAGS, ServerFlags, flags_of

_OWN = flags_of(ServerFlags)


def let_idle_threads_sleep() -> None:
    """Stops idle threads from spinning on cores that a peer needs. Call it before OpenMP is loaded."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@click.command(cls=FlagCommand, params=options(FLAGS | _OWN, shown=_OWN))
def pserver(**flags: Any) -> None:
    """Hold a shard of the parameters for trainers.

    It takes no config, and serves one job after another.

    \b
    Example:
      paddle-lite pserver --nics=eth0 --port=7164
    """
    let_idle_threads_sleep()
    from paddle_lite.cluster.server import serve

    serve(given(flags))
