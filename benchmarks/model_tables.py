"""26 embeddings and an MLP, and their twin in PyTorch.

We read and hash a file of text, and give the dense result of Adam. PyTorch gets row numbers, for one table
that holds only the values that occur, and uses SparseAdam and fused Adam.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from click_data import ClickLog, categories_tsv
from commands import CONFIGS, Job, read_parameter
from harness import peer_speed
from model_sparse import RATE, in_batches

from paddle_lite import load

FIELDS = 26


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

    def logits(self, rows):
        values = self.table(rows).flatten(1)
        for layer in self.layers[:-1]:
            values = layer(values).relu_()
        return self.layers[-1](values).squeeze(1)

    def forward(self, rows, labels):
        return torch.nn.functional.binary_cross_entropy_with_logits(
            self.logits(rows), labels, reduction="sum"
        )

    def step(self, rows, labels):
        self.zero_grad()
        self(torch.from_numpy(rows), torch.from_numpy(labels)).backward()
        for optimizer in self.optimizers:
            optimizer.step()


@cache
def _samples(count):
    """As our text, and for PyTorch, with the ids that occur numbered from 0."""
    labels, _, ids = ClickLog(most_values=10 * count).draw(count)
    rows = np.cumsum(np.bincount(ids.ravel()) > 0)[ids] - 1
    return categories_tsv(labels, ids), (rows, labels.astype(np.float32))


@dataclass(frozen=True)
class TablesMlp:
    hidden: str = "64-32"
    width: int = 16
    batch_size: int = 1024
    batches: int = 900
    passes = 1

    @property
    def title(self):
        layers = f"{self.width} → {self.hidden.replace('-', ' → ')} → 1"
        return f"{FIELDS} tables of width {layers}; batch {self.batch_size:,}; Adam"

    def prepare(self, folder):
        text, samples = _samples(self.batches * self.batch_size)
        (folder / "train.tsv").write_bytes(text)
        sizes = {"width": self.width, "hidden": self.hidden, "batch_size": self.batch_size}
        return Job(CONFIGS / "tables_mlp.py", sizes, folder / "train.tsv"), samples

    def peers(self, samples):
        peer = TorchTablesMlp(samples[0].max() + 1, self.width, self.hidden)
        return [peer_speed(peer.step, in_batches(self.batch_size, *samples), self.batch_size, stride=6)]

    def check_agreement(self, folder):
        """From the same weights, five steps on one batch, where SparseAdam is dense Adam, predict alike."""
        job, (rows, labels) = replace(self, batch_size=64, batches=1).prepare(folder)
        job.train()
        start = job.checkpoint().rename(folder / "start")
        job.train(f"--init_model_path={start}", "--reset_optimizer", passes=5)

        def saved(name):
            return torch.from_numpy(read_parameter(start / name))

        peer = TorchTablesMlp(rows.max() + 1, self.width, self.hidden)
        with torch.no_grad():
            embeddings = load(start).predict(job.data, layers="embeddings")
            peer.table.weight[rows.ravel()] = torch.from_numpy(embeddings).reshape(-1, self.width)
            for number, layer in enumerate(peer.layers):
                layer.weight[:] = saved(f"_layer{number}.w0").reshape(layer.in_features, -1).T
                layer.bias[:] = saved(f"_layer{number}.wbias")
        for _ in range(5):
            peer.step(rows, labels)
        expected = peer.logits(torch.from_numpy(rows)).sigmoid().detach()
        np.testing.assert_allclose(load(job.save_dir).predict(job.data), expected, atol=2e-4)
