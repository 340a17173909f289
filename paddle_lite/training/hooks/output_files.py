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
from paddle_lite.training.loop import Hook, Trainer
from paddle_lite.training.step import TrainingStep


def check_output_files(job: Job) -> None:
    """Refuses a path that cannot be written or is in use, before the training that would be lost."""
    sources = [job.train_data, job.test_data, *(each.data for each in job.output_files)]
    taken = {Path(name).resolve() for source in sources if source for name in source.files}
    for path in (Path(each.name) for each in job.output_files):
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise ConfigError(f"cannot write {path}; name a file in a folder that exists and can be written")
        if path.resolve() in taken:
            raise ConfigError(f"the job already uses {path} for something else; give each file its own name")
        taken.add(path.resolve())


class OutputFiles(Hook):
    """Writes the job's output files when training has ended."""

    def after_training(self, trainer: Trainer) -> None:
        write_output_files(trainer.step, trainer.log)


def write_output_files(step: TrainingStep, log: Log) -> None:
    """Each file replaces an older one only once it is whole."""
    for output in step.job.output_files:
        with replacing(Path(output.name)) as file:
            if output.data:
                _write_samples(file, output, step)
            else:
                for stored in map(step.store.parameter, output.holds):
                    values = stored.read(0, len(stored), scoring=True)
                    np.savetxt(file, values.T if output.form == "columns" else values, "%g ", "")
        log.info(f"Wrote {output.name}")


def _write_samples(file: BinaryIO, output: OutputFile, step: TrainingStep) -> None:
    assert output.data
    reader = open_source(output.data, step.job, training=False, seed=step.seed)
    step = step.for_job(step.job, reader.slots)
    with prefetched(reader.batches(0)) as batches:
        for run in step.score(batches):
            if output.form == "classes":
                np.savetxt(file, run.values(output.holds[0]).argmax(axis=1), "%d")
            else:
                _write_libsvm(file, *map(run.values, output.holds))


def _write_libsvm(file: BinaryIO, labels: Array, features: Array) -> None:
    items = np.array([f" {index + 1}:%g" for index in range(features.shape[1])], object)
    for label, row in zip(labels.tolist(), features, strict=True):
        file.write(f"{label}{''.join(items[row != 0]) % tuple(row[row != 0].tolist())}\n".encode())
