"""The shipped MNIST models, which we train from IDX files, beside their twins in model_dense_peers.py."""

import struct
from dataclasses import dataclass, replace

import numpy as np
import torch
from commands import Job, read_parameter, write_parameters
from harness import peer_speed
from model_dense_peers import Rbm
from model_sparse import in_batches


@dataclass(frozen=True)
class DenseModel:
    twin: type
    batches: int = 200
    passes = 2

    @property
    def title(self):
        return self.twin.title

    def prepare(self, folder):
        """Random strokes about as dense as MNIST's."""
        random, count = np.random.default_rng(0), self.batches * self.twin.batch_size
        pixels = random.integers(256, size=(count, 1, 28, 28), dtype=np.uint8)
        pixels[random.random(pixels.shape) < 0.8] = 0
        labels = random.integers(10, size=count, dtype=np.uint8)
        (folder / "images").write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + pixels.tobytes())
        (folder / "labels").write_bytes(struct.pack(">2I", 0x801, count) + labels.tobytes())
        samples = torch.from_numpy(pixels) / 255, torch.from_numpy(labels).long()
        return Job(self.twin.config, {}, folder / "images"), samples

    def peers(self, samples):
        """One for each memory format."""
        size = self.twin.batch_size
        batches = in_batches(size, *samples)
        return [peer_speed(self.twin(form).step, batches, size, stride=2) for form in self.twin.forms]

    def check_agreement(self, folder):
        """Three steps on one batch move each parameter alike: to 1%, or for the RBM, which samples, 10%."""
        (job, batch), peer = replace(self, batches=1).prepare(folder), self.twin()
        start = peer.by_our_names()
        job.train(write_parameters(folder / "start", start), passes=3)
        for _ in range(3):
            peer.step(*batch)
        for name, theirs in peer.by_our_names().items():
            ours = read_parameter(job.checkpoint(3) / name)
            error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - start[name])
            if not error < (0.1 if self.twin is Rbm else 0.01):
                raise SystemExit(f"{self.twin.config}: the moves of {name} differ by {error:.1%}")
