"""--use_gpu and --gpu_id, for the commands that use a saved model."""

import click

from paddle_lite.errors import ConfigError

use_gpu = click.option(
    "--use_gpu",
    type=bool,
    is_flag=False,
    flag_value=True,
    default=False,
    metavar="",
    help="Compute on a GPU.",
)
gpu_id = click.option("--gpu_id", type=click.IntRange(0, 9999), metavar="N", help="Which GPU. Default: 0.")


def device(use_gpu: bool, gpu_id: int | None) -> str:
    """The name of the device that they choose."""
    if gpu_id is not None and not use_gpu:
        raise ConfigError("--gpu_id chooses the GPU for --use_gpu; give both, or neither")
    return f"cuda:{gpu_id or 0}" if use_gpu else "cpu"
