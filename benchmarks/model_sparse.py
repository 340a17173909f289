"""The shipped sparse_mlp, which we train from a libsvm file, and its twin in PyTorch."""

from dataclasses import dataclass

import numpy as np
import torch
from click_data import libsvm, make_clicks
from commands import Job, read_parameter, write_parameters
from harness import peer_speed

RATE = 0.001


class TorchSparseMlp(torch.nn.Module):
    def __init__(self, features, hidden):
        super().__init__()
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.table = torch.nn.EmbeddingBag(features + 1, hidden, mode="sum", sparse=True)
        torch.nn.init.normal_(self.table.weight, std=features**-0.5)
        self.bias = torch.nn.Parameter(torch.zeros(hidden))
        self.prediction = torch.nn.Linear(hidden, 2)
        self.optimizers = [
            torch.optim.SparseAdam(self.table.parameters(), lr=RATE),
            torch.optim.Adam([self.bias, *self.prediction.parameters()], lr=RATE, fused=True),
        ]

    def logits(self, ids):
        return self.prediction(torch.tanh(self.table(ids) + self.bias))

    def forward(self, ids, labels):
        return torch.nn.functional.cross_entropy(self.logits(ids), labels, reduction="sum")

    def step(self, ids, labels):
        self.zero_grad()
        self(torch.from_numpy(ids), torch.from_numpy(labels)).backward()
        for optimizer in self.optimizers:
            optimizer.step()

    def tensors_by_our_names(self):
        return {
            "_hidden.w0": self.table.weight,
            "_hidden.wbias": self.bias,
            "_prediction.w0": self.prediction.weight.T,
            "_prediction.wbias": self.prediction.bias,
        }

    def by_our_names(self):
        return {name: tensor.detach().numpy().ravel() for name, tensor in self.tensors_by_our_names().items()}


def in_batches(size, *arrays):
    return [[each[first : first + size] for each in arrays] for first in range(0, len(arrays[0]), size)]


def assert_same_parameters(checkpoint, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(read_parameter(checkpoint / name), values, atol=5e-5, err_msg=name)


@dataclass(frozen=True)
class SparseMlp:
    features: int = 2_000_000
    ids_per_sample: int = 39
    hidden: int = 128
    skew: float = 1.05
    batch_size: int = 789
    batches: int = 600
    passes = 1

    @property
    def title(self):
        inputs = f"{self.features:,} features, {self.ids_per_sample} ids"
        return f"{inputs} → {self.hidden} tanh → 2; batch {self.batch_size:,}; Adam"

    def prepare(self, folder):
        samples = make_clicks(self.batches * self.batch_size, self.features, self.ids_per_sample, self.skew)
        return self.job(folder, *samples), samples

    def job(self, folder, ids, labels):
        (folder / "train.libsvm").write_bytes(libsvm(labels, ids))
        sizes = {"features": self.features, "hidden": self.hidden, "batch_size": self.batch_size}
        return Job("sparse_mlp", sizes | {"learning_rate": RATE}, folder / "train.libsvm")

    def peers(self, samples):
        peer = TorchSparseMlp(self.features, self.hidden)
        return [peer_speed(peer.step, in_batches(self.batch_size, *samples), self.batch_size, stride=6)]

    def check_agreement(self, folder):
        job, samples = ONE_BATCH.prepare(folder)
        peer = TorchSparseMlp(ONE_BATCH.features, ONE_BATCH.hidden)
        job.train(write_parameters(folder / "start", peer.by_our_names()), passes=5)
        for _ in range(5):
            peer.step(*samples)
        assert_same_parameters(job.checkpoint(5), peer.by_our_names())


# Steps on one batch touch the same rows each time, so that SparseAdam is dense Adam.
ONE_BATCH = SparseMlp(features=1000, ids_per_sample=10, hidden=16, batch_size=64, batches=1)
