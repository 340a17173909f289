"""Embedding → LSTM → max pool through `paddle-lite train`, beside the same model in PyTorch.

Sentences are as long as in film reviews (mean 21, at most 60), with Zipf-distributed words. We read them from
a Python provider, and also compute peepholes and an evaluator. PyTorch gets ready batches from memory, both
padded (for oneDNN) and packed, and the faster of the two counts.
"""

import shutil
import statistics
import tempfile
from pathlib import Path

import click
import numpy as np
import torch
from harness import IdStream, last_metrics, mean_seconds, paddle_lite, print_header, print_row
from sparse_mlp_peer import RATE, write_parameters
from torch.nn.utils import rnn

from paddle_lite.machine import default_threads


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


def make_sentences(path, count, words):
    random = np.random.default_rng(0)
    lengths = np.clip(random.gamma(5, 4.2, count).round(), 1, 60).astype(np.int64)
    ids, labels = IdStream(words, 1.0).draw(lengths.sum()), random.integers(0, 2, count)
    np.savez(path, ids=ids, lengths=lengths, labels=labels)
    return np.split(ids, lengths.cumsum()[:-1]), labels


def train_ours(folder, words, size, batch_size, method, *flags):
    shutil.rmtree(folder / "model", ignore_errors=True)
    paddle_lite(
        "train",
        f"--config={Path(__file__).parent / 'configs' / 'lstm_step.py'}",
        f"--config_args=words={words},size={size},batch_size={batch_size},method={method}",
        f"--train_data={folder / 'sentences.npz'}",
        f"--save_dir={folder / 'model'}",
        "--num_passes=1",
        *flags,
    )
    return last_metrics(folder / "model", "pass")["samples_per_second"]


def check_agreement(folder):
    """One step of plain SGD, which shows each gradient. It starts from the zero peepholes of PyTorch."""
    batch = make_sentences(folder / "sentences.npz", 32, 100)
    for packed in (False, True):
        peer = TorchLstm(100, 16, packed)
        shutil.rmtree(folder / "start", ignore_errors=True)
        write_parameters(folder / "start", peer.by_our_names())
        train_ours(folder, 100, 16, 32, "momentum", f"--init_model_path={folder / 'start'}")
        peer.table.sparse = False  # or a repeated word's row is rounded once for each repeat
        peer.optimizers = [torch.optim.SGD(peer.parameters(), lr=RATE)]
        peer.step(*peer.prepare(*batch))
        for name, expected in peer.by_our_names().items():
            ours = np.fromfile(folder / "model" / "pass-00000" / name, np.float32, offset=16)
            compared = slice(4 * 16 if name == "_lstm.wbias" else None)
            np.testing.assert_allclose(ours[compared], expected[compared], rtol=2e-7, atol=1e-7, err_msg=name)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--words", default=20_000)
@click.option("--size", default=128)
@click.option("--batch-size", default=128)
@click.option("--batches", default=300, help="In our pass. PyTorch is timed on a sixth of them.")
@click.option("--threads", default=default_threads())
@click.option("--repeats", default=3)
def main(words, size, batch_size, batches, threads, repeats):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        check_agreement(folder)
        sentences, labels = make_sentences(folder / "sentences.npz", batches * batch_size, words)
        parts = [slice(start, start + batch_size) for start in range(0, len(labels), batch_size)]
        peers = [TorchLstm(words, size, packed) for packed in (False, True)]
        speeds = [[], [], []]
        for repeat in range(repeats):
            speeds[0].append(
                train_ours(folder, words, size, batch_size, "adam", f"--trainer_count={threads}")
            )
            for peer, found in zip(peers, speeds[1:], strict=True):
                steps = [peer.prepare(sentences[part], labels[part]) for part in parts[repeat::6]]
                found.append(batch_size / mean_seconds(peer.step, steps))
    ours, *theirs = map(statistics.median, speeds)
    print_header("Model", "Ours, examples/s", "PyTorch, padded", "PyTorch, packed", "Ratio")
    model = f"Embedding {size} → LSTM {size} → max pool; batch {batch_size}; Adam"
    print_row(model, *(f"{speed:,.0f}" for speed in (ours, *theirs)), f"**{ours / max(theirs):.1f}×**")


if __name__ == "__main__":
    main()
