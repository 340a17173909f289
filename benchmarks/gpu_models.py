"""Whole training steps through `paddle-lite train --use_gpu=1`, beside the same models in PyTorch.

We read, parse, shuffle and upload a file, and compute evaluators. PyTorch's batches are on the card before
the clock starts. Each of our runs has two passes, of which the first compiles the kernels and is not counted.
"""

import statistics
import tempfile
from pathlib import Path

import click
import click_models
import numpy as np
import torch
import whole_step
from file_to_model_data import ClickLog
from gpu_step import seconds_on_card
from harness import last_metrics, print_header, print_row
from sparse_mlp_peer import TorchSparseMlp, make_clicks, write_libsvm

FEATURES, IDS_PER_SAMPLE, HIDDEN = 2_000_000, 39, 128
WIDTH, SIZES = 16, "64-32"


class TablesMlpOnCard(click_models.TorchTablesMlp):
    def forward(self, rows, labels):
        values = self.table(rows).flatten(1)
        for layer in self.layers[:-1]:
            values = layer(values).relu_()
        logits = self.layers[-1](values).squeeze(1)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")


def sparse_mlp(folder, batch_size, batches):
    """The row's name, our training, a maker of PyTorch's model, and its data."""
    ids, labels = make_clicks(batches * batch_size, FEATURES, IDS_PER_SAMPLE, skew=1.05)
    write_libsvm(folder / "train.libsvm", ids, labels)
    return (
        f"{FEATURES:,} features, {IDS_PER_SAMPLE} ids → {HIDDEN} tanh → 2",
        lambda *flags: whole_step.train_ours(folder, FEATURES, HIDDEN, batch_size, *flags),
        lambda: TorchSparseMlp(FEATURES, HIDDEN),
        (ids, labels),
    )


def tables_mlp(folder, batch_size, batches):
    samples = batches * batch_size
    rows, labels = click_models.write_samples(folder, ClickLog(most_values=10 * samples), samples)
    return (
        f"26 tables of width {WIDTH} → {SIZES.replace('-', ' → ')} → 1",
        lambda *flags: click_models.train_ours(folder, "model", WIDTH, SIZES, batch_size, *flags),
        lambda: TablesMlpOnCard(int(rows.max()) + 1, WIDTH, SIZES),
        (rows, labels),
    )


def check_agreement(folder, train):
    """The card reaches the cost that the CPU does, which the CPU's benchmarks compare with PyTorch."""
    costs = []
    for use_gpu in (0, 1):
        train("--num_passes=1", f"--use_gpu={use_gpu}")
        costs.append(last_metrics(folder / "model", "pass")["cost"])
    np.testing.assert_allclose(*costs, rtol=1e-3)


def peer_speed(make_peer, data, batch_size, repeats):
    with torch.device("cuda"):
        peer = make_peer()
    inputs, labels = (torch.from_numpy(each).cuda().split(batch_size) for each in data)

    def one_pass():
        for batch in zip(inputs, labels, strict=True):
            peer.zero_grad()
            peer(*batch).backward()
            for optimizer in peer.optimizers:
                optimizer.step()

    one_pass()
    return len(data[0]) / statistics.median(seconds_on_card(one_pass) for _ in range(repeats))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--batch-size", default=8192)
@click.option("--batches", default=100, help="In a pass.")
@click.option("--repeats", default=3)
def main(batch_size, batches, repeats):
    print(torch.cuda.get_device_name())
    print_header("Model", "Ours, examples/s", "PyTorch", "Ratio")
    for prepare in (sparse_mlp, tables_mlp):
        with tempfile.TemporaryDirectory() as scratch:
            name, train, make_peer, data = prepare(Path(scratch), batch_size, batches)
            check_agreement(Path(scratch), train)
            ours = statistics.median(train("--num_passes=2", "--use_gpu=1") for _ in range(repeats))
        theirs = peer_speed(make_peer, data, batch_size, repeats)
        torch.cuda.empty_cache()
        print_row(
            f"{name}; batch {batch_size:,}; Adam", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}×"
        )


if __name__ == "__main__":
    main()
