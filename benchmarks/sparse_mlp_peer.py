"""The shipped sparse_mlp in PyTorch, and data for both."""

import struct

import numpy as np
import torch
from harness import IdStream

RATE = 0.001


def make_clicks(samples, features, ids_per_sample, skew):
    ids = IdStream(features, skew).draw(samples * ids_per_sample).reshape(samples, ids_per_sample)
    signal = np.random.default_rng(1).standard_normal(features)
    return ids, (signal[ids].sum(axis=1) > 0).astype(np.int64)


def write_libsvm(path, ids, labels):
    np.savetxt(path, np.column_stack([labels, ids]), fmt="%d" + " %d:1" * ids.shape[1])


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

    def forward(self, ids, labels):
        logits = self.prediction(torch.tanh(self.table(ids) + self.bias))
        return torch.nn.functional.cross_entropy(logits, labels, reduction="sum")

    def step(self, ids, labels):
        self.zero_grad()
        self(torch.from_numpy(ids), torch.from_numpy(labels)).backward()
        for optimizer in self.optimizers:
            optimizer.step()

    def by_our_names(self):
        tensors = {
            "_hidden.w0": self.table.weight,
            "_hidden.wbias": self.bias,
            "_prediction.w0": self.prediction.weight.T,
            "_prediction.wbias": self.prediction.bias,
        }
        return {name: tensor.detach().numpy().ravel() for name, tensor in tensors.items()}


def write_parameters(folder, parameters):
    folder.mkdir()
    for name, values in parameters.items():
        (folder / name).write_bytes(struct.pack("<iIQ", 0, 4, values.size) + values.tobytes())
