"""Embedding → LSTM → max pool, and its twin in PyTorch.

Sentences are as long as in film reviews (mean 21, at most 60), with Zipf-distributed words. We read them from
a Python provider, and also compute peepholes. PyTorch gets them both padded (for oneDNN) and packed.
"""

from dataclasses import dataclass

import numpy as np
import torch
from commands import CONFIGS, Job, read_parameter, write_parameters
from harness import IdStream, peer_speed
from model_sparse import RATE, in_batches
from torch.nn.utils import rnn


class TorchLstm(torch.nn.Module):
    def __init__(self, words, size, packed):
        super().__init__()
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.packed = packed
        self.table = torch.nn.Embedding(words, size, sparse=True)
        self.lstm = torch.nn.LSTM(size, size)
        self.lstm.bias_hh_l0.requires_grad_(False).zero_()  # we have one bias
        self.prediction = torch.nn.Linear(size, 2)
        dense = [
            each for each in (*self.lstm.parameters(), *self.prediction.parameters()) if each.requires_grad
        ]
        self.optimizers = [
            torch.optim.SparseAdam(self.table.parameters(), lr=RATE),
            torch.optim.Adam(dense, lr=RATE, fused=True),
        ]

    def prepare(self, sentences, labels):
        """The ids, the mask of the padding and the labels."""
        sentences = [torch.from_numpy(sentence) for sentence in sentences]
        padded = rnn.pad_sequence(sentences, padding_value=-1)
        ids = rnn.pack_sequence(sentences, enforce_sorted=False) if self.packed else padded.clamp(min=0)
        return ids, torch.where(padded < 0, -torch.inf, 0.0)[:, :, None], torch.from_numpy(labels)

    def step(self, ids, mask, labels):
        self.zero_grad()
        if self.packed:
            states, _ = rnn.pad_packed_sequence(self.lstm(ids._replace(data=self.table(ids.data)))[0])
        else:
            states, _ = self.lstm(self.table(ids))
        logits = self.prediction((states + mask).max(dim=0).values)
        torch.nn.functional.cross_entropy(logits, labels, reduction="sum").backward()
        for optimizer in self.optimizers:
            optimizer.step()

    def by_our_names(self):
        def in_our_order(gates):
            i, f, z, o = gates.chunk(4)
            return torch.cat([z, i, f, o])

        lstm = self.lstm
        tensors = {
            "_embedding.w0": self.table.weight,
            "_lstm_transform_lstm.w0": in_our_order(lstm.weight_ih_l0).T,
            "_lstm.w0": in_our_order(lstm.weight_hh_l0).T,
            "_lstm.wbias": torch.cat([in_our_order(lstm.bias_ih_l0), torch.zeros(3 * lstm.hidden_size)]),
            "_prediction.w0": self.prediction.weight.T,
            "_prediction.wbias": self.prediction.bias,
        }
        return {name: tensor.detach().numpy().ravel() for name, tensor in tensors.items()}


@dataclass(frozen=True)
class Lstm:
    words: int = 20_000
    size: int = 128
    batch_size: int = 128
    batches: int = 150
    passes = 1

    @property
    def title(self):
        return f"Embedding {self.size} → LSTM {self.size} → max pool; batch {self.batch_size:,}; Adam"

    def prepare(self, folder, method="adam"):
        random, count = np.random.default_rng(0), self.batches * self.batch_size
        lengths = np.clip(random.gamma(5, 4.2, count).round(), 1, 60).astype(np.int64)
        ids, labels = IdStream(self.words, 1.0).draw(lengths.sum()), random.integers(0, 2, count)
        np.savez(folder / "sentences.npz", ids=ids, lengths=lengths, labels=labels)
        arguments = {"words": self.words, "size": self.size, "batch_size": self.batch_size, "method": method}
        job = Job(CONFIGS / "lstm_step.py", arguments, folder / "sentences.npz")
        return job, (np.split(ids, lengths.cumsum()[:-1]), labels)

    def peers(self, samples):
        for packed in (False, True):
            peer = TorchLstm(self.words, self.size, packed)
            batches = [peer.prepare(*batch) for batch in in_batches(self.batch_size, *samples)]
            yield peer_speed(peer.step, batches, self.batch_size, stride=6)

    def check_agreement(self, folder):
        """One step of plain SGD, which shows each gradient. It starts from the zero peepholes of PyTorch."""
        job, batch = Lstm(words=100, size=16, batch_size=32, batches=1).prepare(folder, "momentum")
        for packed in (False, True):
            peer = TorchLstm(100, 16, packed)
            job.train(write_parameters(folder / "start", peer.by_our_names()))
            peer.table.sparse = False  # or a repeated word's row is rounded once for each repeat
            peer.optimizers = [torch.optim.SGD(peer.parameters(), lr=RATE)]
            peer.step(*peer.prepare(*batch))
            for name, expected in peer.by_our_names().items():
                compared = slice(4 * 16 if name == "_lstm.wbias" else None)
                ours = read_parameter(job.checkpoint() / name)[compared]
                np.testing.assert_allclose(ours, expected[compared], rtol=2e-7, atol=1e-7, err_msg=name)
