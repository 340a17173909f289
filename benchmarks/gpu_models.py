"""Whole training steps through `paddle-lite train --use_gpu=1`, beside the same models in PyTorch.

We read, parse, shuffle and upload a file, and compute evaluators. PyTorch's batches are on the GPU before
the clock starts. Each of our runs has two passes, of which the first compiles the kernels and is not counted.
"""

import statistics

import click
import numpy as np
import torch
from cells import at_least, figure, print_header, print_row, times
from commands import scratch_folder
from gpu_step import seconds_on_gpu
from model_deepfm import DeepFm, TorchDeepFm
from model_sparse import SparseMlp, TorchSparseMlp
from model_tables import TablesMlp, TorchTablesMlp

GOAL = 2


class TorchDeepFmCost(TorchDeepFm):
    def forward(self, rows, labels):
        return torch.nn.functional.binary_cross_entropy_with_logits(
            self.logits(rows), labels, reduction="sum"
        )


def check_agreement(job):
    """The GPU reaches the cost that the CPU does, which the CPU's benchmarks compare with PyTorch."""
    np.testing.assert_allclose(*(job.train(f"--use_gpu={use_gpu}")["cost"] for use_gpu in (0, 1)), rtol=1e-3)


def peer_speed(make_peer, data, batch_size, repeats):
    with torch.device("cuda"):
        peer = make_peer(data[0])
    inputs, labels = (torch.from_numpy(each).cuda().split(batch_size) for each in data)

    def one_pass():
        for batch in zip(inputs, labels, strict=True):
            peer.zero_grad()
            peer(*batch).backward()
            for optimizer in peer.optimizers:
                optimizer.step()

    one_pass()
    return len(data[0]) / statistics.median(seconds_on_gpu(one_pass) for _ in range(repeats))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--batch-size", default=8192)
@click.option("--batches", default=100, help="In a pass.")
@click.option("--repeats", default=3)
def main(batch_size, batches, repeats):
    print(torch.cuda.get_device_name())
    print_header("Model", "Ours, examples/s", "PyTorch", "Ratio", "Goal")
    deep, sparse, tables = (
        kind(batch_size=batch_size, batches=batches) for kind in (DeepFm, SparseMlp, TablesMlp)
    )
    twins = {
        deep: lambda rows: TorchDeepFmCost(int(rows.max()) + 1, deep.width),
        sparse: lambda ids: TorchSparseMlp(sparse.features, sparse.hidden),
        tables: lambda rows: TorchTablesMlp(int(rows.max()) + 1, tables.width, tables.hidden),
    }
    for model, make_peer in twins.items():
        with scratch_folder() as folder:
            job, data = model.prepare(folder)
            check_agreement(job)
            ours = statistics.median(job.speed("--use_gpu=1", passes=2) for _ in range(repeats))
        theirs = peer_speed(make_peer, data, batch_size, repeats)
        torch.cuda.empty_cache()
        print_row(
            model.title, figure(ours), figure(theirs), times(ours / theirs), at_least(GOAL, ours / theirs)
        )


if __name__ == "__main__":
    main()
