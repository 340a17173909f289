"""Saving, resuming, testing, predicting and export, for a small and a large sparse_mlp, beside PyTorch.

Files are read from the page cache, and written through to the disk. PyTorch scores ready batches from memory.
"""

import io
import math
import os
import shutil
import time
from contextlib import redirect_stderr
from functools import cached_property

import click
import numpy as np
import scipy.sparse
import torch
from cells import milliseconds, print_header, print_row, times
from click_data import libsvm
from commands import paddle_lite, read_parameter, run, scratch_folder
from harness import benchmark, mean_seconds, medians, seconds
from model_sparse import SparseMlp, TorchSparseMlp

import paddle_lite as pl
from paddle_lite.machine import default_threads

FEATURES = {"small": 10_000, "large": 1_000_000}
HIDDEN, BATCH_SIZE = 64, 1000
ROWS_ONE_BY_ONE = 300

# The method that times it on each side, its title, and what the peer does.
WORKS = {
    "save": ("Save", "`torch.save` and fsync"),
    "resume": ("Resume", "`torch.load`"),
    "load": ("`pl.load`, and a first row", "`torch.load` of the weights"),
    "one": ("`Model.predict`, 1 row", "a forward pass"),
    "many": ("`Model.predict`, {rows:,} rows", "forward passes"),
    "predict": ("`predict`, {rows:,} lines", "forward passes"),
    "test": ("`--job=test`, {rows:,} lines", "forward passes"),
    "export": ("`export`", "`dd` of the weights, and fsync"),
}


class TimedLog(io.TextIOBase):
    def __init__(self):
        self.writes = []

    def write(self, text):
        self.writes.append((time.perf_counter(), text))
        return len(text)

    def time_of(self, phrase):
        return next(moment for moment, text in self.writes if phrase in text)


class Ours:
    def __init__(self, job, ids, labels):
        self.job, self.folder = job, job.data.parent
        job.train()
        (self.folder / "one_batch").write_bytes(libsvm(labels[:16], ids[:16]))
        offsets = np.arange(0, ids.size + 1, ids.shape[1])
        shape = len(ids), job.arguments["features"] + 1
        self.matrix = scipy.sparse.csr_array((np.ones(ids.size, np.float32), ids.ravel(), offsets), shape)
        self.rows = [(self.matrix[[row]],) for row in range(ROWS_ONE_BY_ONE)]

    @cached_property
    def model(self):
        return pl.load(self.job.checkpoint())

    def _one_more_batch(self):
        """The seconds until it is trained, and those of the save that follows."""
        job, began = self.job, time.perf_counter()
        with redirect_stderr(TimedLog()) as log:
            data = str(self.folder / "one_batch")
            pl.train(
                job.config,
                config_args=job.arguments,
                train_data=data,
                save_dir=job.save_dir,
                num_passes=2,
                resume=True,
            )
        ended = time.perf_counter()
        shutil.rmtree(job.checkpoint(2))
        return log.time_of(" Pass=1 ") - began, ended - log.time_of("Saving parameters")

    def save(self):
        return self._one_more_batch()[1]

    def resume(self):
        return self._one_more_batch()[0]

    def load(self):
        return seconds(lambda: pl.load(self.job.checkpoint()).predict(*self.rows[0]))

    def one(self):
        return mean_seconds(self.model.predict, self.rows)

    def many(self):
        return seconds(self.model.predict, self.matrix)

    def predict(self):
        return seconds(run, *self.job.predict_command(self.job.data))

    def test(self):
        files = f"--test_data={self.job.data}", f"--save_dir={self.job.save_dir}"
        return seconds(paddle_lite, "train", "--job=test", *self.job.config_flags, *files)

    def export(self):
        (output := self.folder / "model.npz").unlink(missing_ok=True)
        return seconds(paddle_lite, "export", f"--model={self.job.save_dir}", f"--output={output}")


class Peer:
    def __init__(self, job, ids, labels):
        self.checkpoint, self.folder, self.ids = job.checkpoint(), job.data.parent, torch.from_numpy(ids)
        self.twin = twin = TorchSparseMlp(job.arguments["features"], HIDDEN)
        twin.step(ids[:16], labels[:16])  # makes the optimizers' state
        with torch.no_grad():
            for name, tensor in twin.tensors_by_our_names().items():
                tensor[:] = torch.from_numpy(read_parameter(self.checkpoint / name)).reshape(tensor.shape)
        torch.save(twin.state_dict(), self.folder / "weights.pt")
        self.save()

    @torch.inference_mode()
    def scores(self, ids):
        return torch.cat([self.twin.logits(batch).softmax(1)[:, 1] for batch in ids.split(4096)])

    def save(self):
        def write(path):
            with path.open("wb") as file:
                torch.save([each.state_dict() for each in (self.twin, *self.twin.optimizers)], file)
                file.flush()
                os.fsync(file.fileno())

        (self.folder / "state.pt").unlink(missing_ok=True)
        return seconds(write, self.folder / "state.pt")

    def resume(self):
        return seconds(torch.load, self.folder / "state.pt")

    def load(self):
        return seconds(torch.load, self.folder / "weights.pt")

    def one(self):
        with torch.inference_mode():
            rows = [(row,) for row in self.ids[:ROWS_ONE_BY_ONE].split(1)]
            return mean_seconds(lambda row: self.twin.logits(row).softmax(1), rows)

    def many(self):
        return seconds(self.scores, self.ids)

    predict = test = many

    def export(self):
        (output := self.folder / "copy").unlink(missing_ok=True)
        return seconds(
            run, "dd", f"if={self.checkpoint / '_hidden.w0'}", f"of={output}", "bs=4M", "conv=fsync"
        )


def compare(folder, features, rows, cases, repeats, peers):
    model = SparseMlp(features, hidden=HIDDEN, batch_size=BATCH_SIZE, batches=rows // BATCH_SIZE)
    job, samples = model.prepare(folder)
    sides = {"ours": Ours(job, *samples)}
    if peers:
        ours, peer = sides["ours"], sides.setdefault("peer", Peer(job, *samples))
        np.testing.assert_allclose(ours.model.predict(ours.matrix), peer.scores(peer.ids), atol=1e-5)
    megabytes = sum(path.stat().st_size for path in job.checkpoint().rglob("*")) / 1e6
    for work in cases:
        taken = medians({name: getattr(side, work) for name, side in sides.items()}, repeats)
        ours, theirs, (title, its_work) = taken["ours"], taken.get("peer", math.nan), WORKS[work]
        cells = milliseconds(ours, theirs), times(theirs / ours)
        print_row(f"{megabytes:,.0f} MB", title.format(rows=len(samples[0])), its_work, *cells)


@benchmark(__doc__, WORKS)
@click.option("--size", "sizes", multiple=True, type=click.Choice(list(FEATURES)), default=list(FEATURES))
@click.option("--rows", default=200_000, help="Trained on, and then scored.")
def main(cases, repeats, peers, sizes, rows):
    torch.set_num_threads(default_threads())
    print_header("Checkpoint", "Work", "Peer", "Ours / the peer's, ms", "Ratio", name="saved_models")
    for size in sizes:
        with scratch_folder() as folder:
            compare(folder, FEATURES[size], rows, cases, repeats, peers)


if __name__ == "__main__":
    main()
