"""Whole steps of dense models through `paddle-lite train`, beside the same models in PyTorch.

We gather, shuffle and scale the images of an IDX file, and compute the logged scores. PyTorch gets ready
batches from memory, and its time is that of its mean step, in its faster memory format.
"""

import shutil
import statistics
import struct
import tempfile
from pathlib import Path

import click
import numpy as np
import torch
from dense_step_peers import LeNet, Mlp, Rbm
from harness import last_metrics, mean_seconds, paddle_lite, print_header, print_row
from sparse_mlp_peer import write_parameters

from paddle_lite.machine import default_threads

PEERS = {"mlp": Mlp, "rbm": Rbm, "lenet": LeNet}


def write_images(folder, count):
    """Random strokes about as dense as MNIST's. Returns them as tensors too."""
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(count, 1, 28, 28), dtype=np.uint8)
    pixels[random.random(pixels.shape) < 0.8] = 0
    labels = random.integers(10, size=count, dtype=np.uint8)
    (folder / "images").write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + pixels.tobytes())
    (folder / "labels").write_bytes(struct.pack(">2I", 0x801, count) + labels.tobytes())
    return torch.from_numpy(pixels) / 255, torch.from_numpy(labels).long()


def train_ours(folder, kind, *flags):
    shutil.rmtree(folder / "model", ignore_errors=True)
    data, save_dir = f"--train_data={folder / 'images'}", f"--save_dir={folder / 'model'}"
    paddle_lite("train", f"--config={kind.config}", data, save_dir, "--saving_period=9", *flags)
    return last_metrics(folder / "model", "pass")["samples_per_second"]


def check_agreement(folder, kind):
    """Three steps on one batch must move each parameter alike: to 1%, or for the RBM, which samples, 10%."""
    batch, peer = write_images(folder, kind.batch_size), kind()
    shutil.rmtree(folder / "start", ignore_errors=True)
    write_parameters(folder / "start", start := peer.by_our_names())
    train_ours(folder, kind, "--num_passes=3", f"--init_model_path={folder / 'start'}")
    for _ in range(3):
        peer.step(*batch)
    for name, theirs in peer.by_our_names().items():
        ours = np.fromfile(folder / "model" / "pass-00002" / name, np.float32, offset=16)
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - start[name])
        if not error < (0.1 if kind is Rbm else 0.01):
            raise SystemExit(f"{kind.config}: the moves of {name} differ by {error:.1%}")


def measure(folder, kind, batches, threads, repeats):
    images, labels = write_images(folder, batches * kind.batch_size)
    steps = list(zip(images.split(kind.batch_size), labels.split(kind.batch_size), strict=True))
    ours, theirs = [], {kind(form): [] for form in kind.forms}
    for _ in range(repeats):
        ours.append(train_ours(folder, kind, "--num_passes=2", f"--trainer_count={threads}"))
        for peer, speeds in theirs.items():
            speeds.append(kind.batch_size / mean_seconds(peer.step, steps))
    return statistics.median(ours), max(map(statistics.median, theirs.values()))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--only", multiple=True, type=click.Choice(list(PEERS)), help="Repeatable. Default: all.")
@click.option("--batches", default=200, help="In a pass. Our second pass is timed.")
@click.option("--threads", default=default_threads())
@click.option("--repeats", default=3)
def main(only, batches, threads, repeats):
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    print_header("Model", "Ours, examples/s", "PyTorch", "Ratio")
    with tempfile.TemporaryDirectory() as scratch:
        for kind in (PEERS[name] for name in only or PEERS):
            check_agreement(Path(scratch), kind)
            ours, theirs = measure(Path(scratch), kind, batches, threads, repeats)
            print_row(kind.title, f"{ours:,.0f}", f"{theirs:,.0f}", f"**{ours / theirs:.1f}×**")


if __name__ == "__main__":
    main()
