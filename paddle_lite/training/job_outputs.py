"""Writes the text files that a job asks for, with six significant digits."""

import os
from pathlib import Path
from typing import BinaryIO

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.sources import open_source
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, OutputFile
from paddle_lite.log import Log
from paddle_lite.nn.network import Network
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.forward_only import forward_only


def check_output_files(job: Job) -> None:
    """Before training, whose work they hold."""
    sources = [job.train_data, job.test_data, *(each.data for each in job.output_files)]
    taken = {Path(name).resolve() for source in sources if source for name in source.files}
    for path in (Path(each.name) for each in job.output_files):
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise ConfigError(f"cannot write {path}; name a file in a folder that exists and can be written")
        if path.resolve() in taken:
            raise ConfigError(f"the job already uses {path} for something else; give each file its own name")
        taken.add(path.resolve())


def write_output_files(
    job: Job, store: ParameterStore, seed: int, threads: int, device: str, log: Log
) -> None:
    for output in job.output_files:
        with replacing(Path(output.name)) as file:
            if output.data:
                _write_samples(file, output, job, store, seed, threads, device)
            else:
                for name in output.holds:
                    values = store.read(name, 0, store.row_count(name))
                    np.savetxt(file, values.T if output.form == "columns" else values, "%g ", "")
        log.info(f"Wrote {output.name}")


def _write_samples(
    file: BinaryIO, output: OutputFile, job: Job, store: ParameterStore, seed: int, threads: int, device: str
) -> None:
    assert output.data
    reader = open_source(output.data, job, training=False, seed=seed)
    network = Network(job, reader.slots, threads=threads, seed=seed, device=device)
    with prefetched(reader.batches(0)) as batches:
        for run in forward_only(network, store, batches):
            if output.form == "classes":
                np.savetxt(file, run.values(output.holds[0]).argmax(axis=1), "%d")
            else:
                _write_libsvm(file, *map(run.values, output.holds))


def _write_libsvm(file: BinaryIO, labels: Array, features: Array) -> None:
    items = np.array([f" {index + 1}:%g" for index in range(features.shape[1])], object)
    for label, row in zip(labels.tolist(), features, strict=True):
        file.write(f"{label}{''.join(items[row != 0]) % tuple(row[row != 0].tolist())}\n".encode())
