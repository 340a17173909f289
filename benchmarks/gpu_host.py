"""The host's side of a step on a GPU: DeepFM's launches, sorts, waits and time. It needs no GPU.

The real CuPy runs on the tests' emulated CUDA runtime, which drops the GPU's work here. So the time is that
of our code and CuPy's, without the driver's share of each launch. It is the training thread's processor time;
the reading thread works beside it. The peer is eager PyTorch's step on the CPU at batch 2, which is nearly
all interpreter and dispatch, as its host's side on a GPU would be.
"""

import os
import statistics
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
import torch
from cells import at_least, figure, print_header, print_row, times
from commands import scratch_folder
from harness import mean_seconds
from model_deepfm import DeepFm, TorchDeepFm
from model_sparse import in_batches

import paddle_lite as pl
from paddle_lite.training.loop import Trainer

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support import emulated_gpu

FLOOR, PEER_BATCH = 1, 2


def passes_of(job, optimizer):
    """For a pass with new keys and one with known keys: the seconds and counts of its mean step."""
    from paddle_lite.training.gpu_replay import GpuReplay

    totals, replay, prepare = defaultdict(partial(np.zeros, 5)), Trainer._replay, GpuReplay.prepare

    def timed_replay(trainer, runs, run):
        is_first = not trainer.position.step  # Its run holds the direct step, and compiles the kernels.
        counts, began = emulated_gpu.counts(), time.thread_time()
        replay(trainer, runs, run)
        seconds, counts = time.thread_time() - began, emulated_gpu.counts() - counts
        ahead = prepared.pop(id(run.prepared))
        if not is_first:
            figures = counts.launches + ahead.launches, counts.sorts + ahead.sorts, counts.waits
            totals[trainer.position.pass_id] += run.count, seconds, *figures

    def counted_prepare(step, samples):
        counts, run = emulated_gpu.counts(), prepare(step, samples)
        prepared[id(run)] = emulated_gpu.counts() - counts
        return run

    prepared, arguments = {}, job.arguments | {"optimizer": optimizer}
    flags = {"train_data": job.data, "num_passes": 2, "use_gpu": True, "save_dir": None, "verbose": False}
    with (
        patch.object(Trainer, "_replay", timed_replay),
        patch.object(GpuReplay, "prepare", counted_prepare),
        emulated_gpu.idle(),
    ):
        pl.train(job.config, config_args=arguments, **flags)
    return [total[1:] / total[0] for total in totals.values()]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--batch-size", "batch_sizes", multiple=True, default=[256, 8192], help="Repeatable.")
@click.option("--optimizer", default="adagrad", help="Ours. PyTorch's is Adagrad.")
@click.option("--samples", default=2**18, help="In a pass.")
@click.option("--repeats", default=3)
def main(batch_sizes, optimizer, samples, repeats):
    os.environ["PADDLE_LITE_EMULATE_GPU"] = "1"
    emulated_gpu.install()
    torch.set_num_threads(1)
    print_header("Batch", "Keys", "Launches", "Sorts", "Waits", "Host, µs", "PyTorch, µs", "Ratio", "Floor")
    for batch_size in batch_sizes:
        with scratch_folder() as folder:
            model = DeepFm(batch_size=batch_size, batches=samples // batch_size)
            job, (rows, labels) = model.prepare(folder)
            peer, steps = (
                TorchDeepFm(rows.max() + 1, model.width),
                in_batches(PEER_BATCH, rows[:600], labels[:600]),
            )
            rounds = [(passes_of(job, optimizer), mean_seconds(peer.step, steps)) for _ in range(repeats)]
        theirs = statistics.median(seconds for _, seconds in rounds)
        for keys, (ours, *counts) in zip(
            ("new", "known"), np.median([each for each, _ in rounds], axis=0), strict=True
        ):
            cells = *(figure(each, ".3g") for each in counts), figure(1e6 * ours), figure(1e6 * theirs)
            print_row(figure(batch_size), keys, *cells, times(theirs / ours), at_least(FLOOR, theirs / ours))


if __name__ == "__main__":
    main()
