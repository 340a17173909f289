"""26 embeddings and an MLP through `paddle-lite train`, beside the same model in PyTorch.

We read, hash and shuffle a file of text, and give the dense result of Adam. PyTorch gets row numbers from
memory, for one table that holds only the values that occur, and uses SparseAdam and fused Adam.
"""

import shutil
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import torch
from file_to_model_data import ClickLog, categories_tsv
from harness import last_metrics, mean_seconds, paddle_lite, print_header, print_row

from paddle_lite import load
from paddle_lite.machine import default_threads

CONFIG = Path(__file__).parent / "configs" / "tables_mlp.py"
FIELDS, RATE = 26, 0.001


class TorchTablesMlp(torch.nn.Module):
    def __init__(self, rows, width, hidden):
        super().__init__()
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.table = torch.nn.Embedding(rows, width, sparse=True)
        torch.nn.init.normal_(self.table.weight, std=0.01)
        sizes = [FIELDS * width, *map(int, hidden.split("-")), 1]
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in pairwise(sizes))
        self.optimizers = [
            torch.optim.SparseAdam(self.table.parameters(), lr=RATE),
            torch.optim.Adam(self.layers.parameters(), lr=RATE, fused=True),
        ]

    def forward(self, rows):
        values = self.table(torch.from_numpy(rows)).flatten(1)
        for layer in self.layers[:-1]:
            values = layer(values).relu_()
        return self.layers[-1](values).squeeze(1)

    def step(self, rows, labels):
        self.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits
        loss(self(rows), torch.from_numpy(labels), reduction="sum").backward()
        for optimizer in self.optimizers:
            optimizer.step()


def write_samples(folder, log, count):
    """Returns them for PyTorch, with the ids numbered from 0."""
    labels, counts, ids = log.draw(count)
    (folder / "train.tsv").write_bytes(categories_tsv(labels, counts, ids))
    return np.unique(ids, return_inverse=True)[1].reshape(ids.shape), labels.astype(np.float32)


def train_ours(folder, name, width, hidden, batch_size, *flags):
    shutil.rmtree(folder / name, ignore_errors=True)
    paddle_lite(
        *(
            "train",
            f"--config={CONFIG}",
            f"--train_data={folder / 'train.tsv'}",
            f"--save_dir={folder / name}",
        ),
        *(f"--config_args=width={width},hidden={hidden},batch_size={batch_size}", *flags),
    )
    return last_metrics(folder / name, "pass")["samples_per_second"]


def check_agreement(folder, log, width, hidden):
    """From the same weights, five steps on one batch, where SparseAdam is dense Adam, predict the same."""
    rows, labels = write_samples(folder, log, 64)
    start = folder / "start" / "pass-00000"
    train_ours(folder, "start", width, hidden, 64, "--num_passes=1")
    train_ours(folder, "model", width, hidden, 64, "--num_passes=5", f"--init_model_path={start}")

    def predict(model, layers=None):
        return torch.from_numpy(load(model).predict(folder / "train.tsv", layers=layers))

    def saved(name):
        return torch.from_numpy(np.fromfile(start / name, np.float32, offset=16))

    peer = TorchTablesMlp(rows.max() + 1, width, hidden)
    with torch.no_grad():
        peer.table.weight[rows.ravel()] = predict(start, "embeddings").reshape(-1, width)
        for number, layer in enumerate(peer.layers):
            layer.weight[:] = saved(f"_layer{number}.w0").reshape(layer.in_features, -1).T
            layer.bias[:] = saved(f"_layer{number}.wbias")
    for _ in range(5):
        peer.step(rows, labels)
    np.testing.assert_allclose(predict(folder / "model"), peer(rows).sigmoid().detach(), atol=2e-4)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--hidden", default=["64-32", "400-400-400"], multiple=True, help="The layers' sizes.")
@click.option("--width", default=16)
@click.option("--batch-size", default=1024)
@click.option("--batches", default=900, help="In our pass. PyTorch is timed on a sixth of them.")
@click.option("--threads", default=default_threads())
@click.option("--repeats", default=3)
def main(hidden, width, batch_size, batches, threads, repeats):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    log = ClickLog(most_values=10 * batches * batch_size)
    print_header("Model", "Ours, examples/s", "PyTorch", "Ratio")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for sizes in hidden:
            check_agreement(folder, log, width, sizes)
        rows, labels = write_samples(folder, log, batches * batch_size)
        steps = list(zip(np.split(rows, batches), np.split(labels, batches), strict=True))
        for sizes in hidden:
            peer, ours, theirs = TorchTablesMlp(rows.max() + 1, width, sizes), [], []
            for repeat in range(repeats):
                flags = "--num_passes=1", f"--trainer_count={threads}"
                ours.append(train_ours(folder, "model", width, sizes, batch_size, *flags))
                theirs.append(batch_size / mean_seconds(peer.step, steps[repeat::6]))
            ours, theirs = statistics.median(ours), statistics.median(theirs)
            model = f"26 tables of width {width} → {sizes.replace('-', ' → ')} → 1; batch {batch_size}; Adam"
            print_row(model, f"{ours:,.0f}", f"{theirs:,.0f}", f"**{ours / theirs:.1f}×**")


if __name__ == "__main__":
    main()
