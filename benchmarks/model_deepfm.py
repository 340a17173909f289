"""The shipped click_model as a small DeepFM with no dropout or penalty, and its twin in PyTorch.

We read and hash raw lines. PyTorch gets row numbers, for tables that hold only the keys that occur.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from click_data import ClickLog, criteo_tsv
from commands import Job, read_parameter
from harness import peer_speed
from model_sparse import in_batches

from paddle_lite import load

FIELDS, RATE = 39, 0.003
PAIRS_SCALE = (10 / FIELDS) ** 2  # as in click_model


class TorchDeepFm(torch.nn.Module):
    def __init__(self, rows, width):
        super().__init__()
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.weights = torch.nn.EmbeddingBag(rows, 1, mode="sum", sparse=True)
        self.vectors = torch.nn.Embedding(rows, width, sparse=True)
        torch.nn.init.zeros_(self.weights.weight)
        torch.nn.init.normal_(self.vectors.weight, std=0.01)
        sizes = (FIELDS * width, 64), (64, 32), (32, 1)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in sizes)
        self.optimizers = [
            torch.optim.Adagrad([self.weights.weight, self.vectors.weight], lr=RATE),
            torch.optim.Adagrad(self.layers.parameters(), lr=RATE, fused=True),
        ]

    def logits(self, rows):
        vectors = self.vectors(rows)
        pairs = (vectors.sum(1).square().sum(1) - vectors.square().sum((1, 2))) / 2
        hidden = self.layers[1](self.layers[0](vectors.flatten(1)).relu_()).relu_()
        return (self.layers[2](hidden) + self.weights(rows)).squeeze(1) + PAIRS_SCALE * pairs

    def step(self, rows, labels):
        self.zero_grad()
        logits, labels = self.logits(torch.from_numpy(rows)), torch.from_numpy(labels)
        torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum").backward()
        for optimizer in self.optimizers:
            optimizer.step()


@dataclass(frozen=True)
class DeepFm:
    width: int = 16
    batch_size: int = 256
    batches: int = 3000
    passes = 1

    @property
    def title(self):
        return (
            f"DeepFM: {FIELDS} keys of width {self.width} → 64 → 32 → 1; batch {self.batch_size:,}; Adagrad"
        )

    def prepare(self, folder):
        count = self.batches * self.batch_size
        labels, counts, ids = ClickLog(most_values=10 * count).draw(count)
        (folder / "train.tsv").write_bytes(criteo_tsv(labels, counts, ids))
        buckets = (2 * np.log2(2 + counts)).astype(np.int64) + 64 * np.arange(counts.shape[1])
        keys = np.hstack([buckets, ids + buckets.max() + 1])
        rows = np.cumsum(np.bincount(keys.ravel()) > 0)[keys] - 1
        arguments = {"model": "deepfm", "width": self.width, "batch_size": self.batch_size}
        arguments |= {"hidden": "64:32", "dropout": 0, "l2": 0}
        return Job("click_model", arguments, folder / "train.tsv"), (rows, labels.astype(np.float32))

    def peers(self, samples):
        peer = TorchDeepFm(samples[0].max() + 1, self.width)
        return [peer_speed(peer.step, in_batches(self.batch_size, *samples), self.batch_size, stride=6)]

    def check_agreement(self, folder):
        """With our initial weights, of which the keys' own are zeros, PyTorch predicts the same."""
        job, _ = replace(self, batch_size=64, batches=4).prepare(folder)
        job.arguments["learning_rate"] = 1e-12
        job.train()
        model, peer = load(job.save_dir), TorchDeepFm(256 * FIELDS, self.width)

        def saved(name):
            return torch.from_numpy(read_parameter(job.checkpoint() / name))

        with torch.no_grad():
            vectors = model.predict(job.data, layers="vectors")
            peer.vectors.weight[:] = torch.from_numpy(vectors).reshape(-1, self.width)
            for layer, name in zip(peer.layers[:2], ("___fc_layer_0__", "___fc_layer_1__"), strict=True):
                layer.weight[:] = saved(f"{name}.w0").reshape(layer.in_features, -1).T
                layer.bias[:] = saved(f"{name}.wbias")
            peer.layers[2].weight[:], peer.layers[2].bias[:] = (
                saved("_prediction.w2"),
                saved("_prediction.wbias"),
            )
            logits = peer.logits(torch.arange(256 * FIELDS).reshape(-1, FIELDS))
        np.testing.assert_allclose(model.predict(job.data), logits.sigmoid(), atol=1e-5)
