"""A linear CRF over sparse features, and its twin in PyTorch.

Sentences and tags are like those of CoNLL 2000's chunking, with 19 Zipf-distributed features a word. PyTorch
has no CRF, so the twin runs the forward algorithm over the padded batch, and autograd goes back through it.
"""

from dataclasses import dataclass

import numpy as np
import torch
from commands import CONFIGS, Job, read_parameter, write_parameters
from harness import IdStream, peer_speed
from model_sparse import RATE, in_batches
from torch.nn.utils import rnn

FEATURES_PER_WORD = 19


class TorchCrf(torch.nn.Module):
    def __init__(self, features, tags):
        super().__init__()
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.table = torch.nn.EmbeddingBag(features, tags, mode="sum", sparse=True)
        self.chain = torch.nn.Parameter(torch.randn(tags + 2, tags))
        torch.nn.init.normal_(self.table.weight, std=0.1)
        self.optimizer = torch.optim.Adagrad(self.parameters(), lr=RATE)

    def prepare(self, sentences, tags):
        """The words' features, the padded tags, and the mask of the words among the padding."""
        padded = rnn.pad_sequence([torch.from_numpy(each) for each in tags], True, padding_value=-1)
        return torch.from_numpy(np.concatenate(sentences)), padded.clamp(min=0), padded >= 0

    def step(self, ids, tags, mask):
        self.zero_grad()
        start, end, moves = self.chain[0], self.chain[1], self.chain[2:]
        scores = torch.zeros(*mask.shape, len(start)).index_put((mask,), self.table(ids))
        alpha = start + scores[:, 0]
        for x, is_word in zip(scores.unbind(1)[1:], mask.unbind(1)[1:], strict=True):
            alpha = torch.where(is_word[:, None], torch.logsumexp(alpha[:, :, None] + moves, 1) + x, alpha)
        last = tags.gather(1, mask.sum(1, keepdim=True) - 1)
        true_score = scores.gather(2, tags[:, :, None]).sum() + start[tags[:, 0]].sum() + end[last].sum()
        true_score += (moves[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]).sum()
        (torch.logsumexp(alpha + end, 1).sum() - true_score).backward()
        self.optimizer.step()

    def by_our_names(self):
        tensors = {"_scores.w0": self.table.weight, "_crf.w0": self.chain}
        return {name: tensor.detach().numpy().ravel() for name, tensor in tensors.items()}


@dataclass(frozen=True)
class Crf:
    features: int = 1_000_000
    tags: int = 23
    batch_size: int = 32
    batches: int = 300
    passes = 3

    @property
    def title(self):
        return f"CRF with {self.tags} tags over {self.features:,} features; batch {self.batch_size}; Adagrad"

    def prepare(self, folder, method="adagrad"):
        random = np.random.default_rng(0)
        lengths = np.clip(random.gamma(5, 4.7, self.batches * self.batch_size).round(), 1, 78).astype(
            np.int64
        )
        ids = IdStream(self.features, 1.0).draw(lengths.sum() * FEATURES_PER_WORD).reshape(lengths.sum(), -1)
        tags, cuts = random.integers(0, self.tags, lengths.sum()), lengths.cumsum()[:-1]
        np.savez(folder / "tagged.npz", ids=ids, lengths=lengths, tags=tags)
        arguments = {"features": self.features, "tags": self.tags, "batch_size": self.batch_size}
        job = Job(CONFIGS / "crf_step.py", arguments | {"method": method}, folder / "tagged.npz")
        return job, (np.split(ids, cuts), np.split(tags, cuts))

    def peers(self, samples):
        peer = TorchCrf(self.features, self.tags)
        batches = [peer.prepare(*batch) for batch in in_batches(self.batch_size, *samples)]
        yield peer_speed(peer.step, batches, self.batch_size, stride=6)

    def check_agreement(self, folder):
        """One step of plain SGD, which shows each gradient."""
        job, batch = Crf(features=1000, batches=1).prepare(folder, "momentum")
        peer = TorchCrf(1000, self.tags)
        job.train(write_parameters(folder / "start", peer.by_our_names()))
        peer.table.sparse = False  # or a repeated feature's row is rounded once for each repeat
        peer.optimizer = torch.optim.SGD(peer.parameters(), lr=RATE)
        peer.step(*peer.prepare(*batch))
        for name, expected in peer.by_our_names().items():
            np.testing.assert_allclose(
                read_parameter(job.checkpoint() / name), expected, atol=2e-6, err_msg=name
            )
