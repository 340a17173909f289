"""paddle-lite launch"""

from typing import Any

import click

from paddle_lite.cli.flag_syntax import FlagCommand, given, options
from paddle_lite.training.flags import FLAGS, LaunchFlags, flags_of

_OWN = flags_of(LaunchFlags)
_EVERYDAY = [name for name, flag in FLAGS.items() if flag.group == FLAGS["config"].group]


@click.command(cls=FlagCommand, params=options(_OWN | FLAGS, shown=[*_OWN, *_EVERYDAY]))
def launch(**flags: Any) -> None:
    """Run a whole job: servers and trainers.

    It takes all flags of `train`. If a process is lost, the job restarts from its newest checkpoint.

    \b
    Example:
      paddle-lite launch --servers=2 --trainers=4 --config=sparse_mlp --save_dir=model
    """
    from paddle_lite.cluster.launch import launch_job
    from paddle_lite.config.load import launch_defaults

    passed = given(flags)
    launch_job(launch_defaults(passed.get("config", "")) | passed)
