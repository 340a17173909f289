"""Whole training steps through `paddle-lite train`, beside the same model in PyTorch.

We read, parse and shuffle a libsvm file and compute evaluators. PyTorch gets its batches from memory.
"""

import shutil
import statistics
import tempfile
from pathlib import Path

import click
import numpy as np
import torch
from harness import last_metrics, mean_seconds, paddle_lite, print_header, print_row
from sparse_mlp_peer import TorchSparseMlp, make_clicks, write_libsvm, write_parameters

from paddle_lite.machine import default_threads


def train_ours(folder, features, hidden, batch_size, *flags):
    shutil.rmtree(folder / "model", ignore_errors=True)
    paddle_lite(
        "train",
        "--config=sparse_mlp",
        f"--config_args=features={features},hidden={hidden},batch_size={batch_size},learning_rate=0.001",
        f"--train_data={folder / 'train.libsvm'}",
        f"--save_dir={folder / 'model'}",
        *flags,
    )
    return last_metrics(folder / "model", "pass")["samples_per_second"]


def check_agreement(folder):
    """Five steps on one batch, which touches the same rows each time, so that SparseAdam is dense Adam."""
    ids, labels = make_clicks(64, 1000, 10, skew=1.05)
    write_libsvm(folder / "train.libsvm", ids, labels)
    peer = TorchSparseMlp(1000, 16)
    write_parameters(folder / "start", peer.by_our_names())
    train_ours(folder, 1000, 16, 64, "--num_passes=5", f"--init_model_path={folder / 'start'}")
    for _ in range(5):
        peer.step(ids, labels)
    for name, expected in peer.by_our_names().items():
        ours = np.fromfile(folder / "model" / "pass-00004" / name, np.float32, offset=16)
        np.testing.assert_allclose(ours, expected, atol=5e-5, err_msg=name)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--features", default=2_000_000)
@click.option("--ids-per-sample", default=39)
@click.option("--hidden", default=128)
@click.option("--batch-size", default=789)
@click.option("--skew", default=1.05, help="Zipf exponent; 0 is uniform.")
@click.option("--batches", default=600, help="In our pass. PyTorch is timed on a sixth of them.")
@click.option("--threads", default=default_threads())
@click.option("--repeats", default=3)
def main(features, ids_per_sample, hidden, batch_size, skew, batches, threads, repeats):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        check_agreement(folder)
        ids, labels = make_clicks(batches * batch_size, features, ids_per_sample, skew)
        write_libsvm(folder / "train.libsvm", ids, labels)
        peer = TorchSparseMlp(features, hidden)
        steps = list(zip(np.split(ids, batches), np.split(labels, batches), strict=True))
        ours, theirs = [], []
        for repeat in range(repeats):
            flags = ["--num_passes=1", f"--trainer_count={threads}"]
            ours.append(train_ours(folder, features, hidden, batch_size, *flags))
            theirs.append(batch_size / mean_seconds(peer.step, steps[repeat::6]))
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print_header("Model", "Ours, examples/s", "PyTorch", "Ratio")
    model = f"{features:,} features, {ids_per_sample} ids → {hidden} tanh → 2; batch {batch_size}; Adam"
    print_row(model, f"{ours:,.0f}", f"{theirs:,.0f}", f"**{ours / theirs:.1f}×**")


if __name__ == "__main__":
    main()
