"""One small click model through each reader and interface, beside PyTorch with ready batches in memory.

The model is 26 ids → 16 tanh → 2, with Adam. Readers of columns hash text and grow a keyed table; the others,
and PyTorch, get row numbers.
"""

import gzip
import math
import sys
from functools import cache, partial
from typing import NamedTuple

import click
import numpy as np
import pyarrow.csv
import pyarrow.parquet
import torch
from cells import figure, print_header, print_row, times
from click_data import ClickLog, categories_table, categories_tsv, libffm, libsvm, make_clicks
from commands import CONFIGS, Job, last_metrics, run, scratch_folder
from harness import benchmark, medians, peer_speed
from model_sparse import ONE_BATCH, RATE, TorchSparseMlp, in_batches

import paddle_lite as pl
from paddle_lite.machine import default_threads
from paddle_lite.torch import EmbeddingBag

HIDDEN = 16
SMALL_TABLES, SMALL_ROWS = 300, 100
MANY_TABLES = f"The command, TSV, {SMALL_TABLES} tables of {SMALL_ROWS} rows"

# By the file's suffix: the config's reader, and how to write labels and ids.
FORMATS = {
    "libsvm": ("libsvm", lambda path, *data: path.write_bytes(libsvm(*data))),
    "libffm": ("libffm", lambda path, *data: path.write_bytes(libffm(*data))),
    "tsv": ("columns", lambda path, *data: path.write_bytes(categories_tsv(*data))),
    "csv": ("columns", lambda path, *data: pyarrow.csv.write_csv(categories_table(*data), path)),
    "gz": ("columns", lambda path, *data: path.write_bytes(gzip.compress(categories_tsv(*data), 1))),
    "parquet": ("columns", lambda path, *data: pyarrow.parquet.write_table(categories_table(*data), path)),
    "npz": ("provider", lambda path, labels, ids: np.savez(path, labels=labels, ids=ids)),
    "wide.tsv": ("tables", lambda path, *data: path.write_bytes(categories_tsv(*data))),
}
# In a process of its own, because this one has an unusual allocator.
PYTHON_TRAIN = """
import sys, paddle_lite as pl
pl.train(**dict(flag.removeprefix("--").split("=", 1) for flag in sys.argv[1:]), num_passes=1)
"""


class Work(NamedTuple):
    batch_size: int = 1024
    share: float = 1  # of the samples, for work that is slow
    many_tables: bool = False


def through_command(job):
    return job.speed()


def through_servers(job):
    return job.train("--servers=1", "--trainers=1", verb="launch")["samples_per_second"]


def through_python(job):
    job.forget()
    flags = *job.config_flags, f"--train_data={job.data}", f"--save_dir={job.save_dir}"
    run(sys.executable, "-P", "-c", PYTHON_TRAIN, *flags)
    return last_metrics(job.save_dir, "pass")["samples_per_second"]


class Case(NamedTuple):
    title: str
    suffix: str | None  # None for the module, which reads no file
    work: Work = Work()
    through: object = through_command


CASES = {
    "libsvm": Case("The command, libsvm", "libsvm"),
    "libffm": Case("The command, libffm", "libffm"),
    "tsv": Case("The command, TSV", "tsv"),
    "csv": Case("The command, quoted CSV", "csv"),
    "gzip": Case("The command, TSV in gzip", "gz"),
    "parquet": Case("The command, Parquet", "parquet"),
    "provider": Case("The command, a Python provider", "npz"),
    "servers": Case("One trainer and one server, libsvm", "libsvm", through=through_servers),
    "python": Case("`pl.train`, libsvm", "libsvm", through=through_python),
    "module": Case("The PyTorch module, from memory", None),
    "batch-1": Case("The command, libsvm, batch 1", "libsvm", Work(1, share=1 / 128)),
    "batch-65536": Case("The command, libsvm, batch 65,536", "libsvm", Work(65_536)),
    "many-tables": Case(MANY_TABLES, "wide.tsv", Work(share=1 / 4, many_tables=True)),
    "many-tables-short": Case(
        f"{MANY_TABLES}, a quarter of the steps", "wide.tsv", Work(share=1 / 16, many_tables=True)
    ),
}


@cache
def make_samples(count, many_tables):
    if many_tables:
        ids, labels = make_clicks(count, SMALL_ROWS, SMALL_TABLES, skew=1.15)
        return ids + SMALL_ROWS * np.arange(SMALL_TABLES), labels
    labels, _, ids = ClickLog(most_values=100_000).draw(count)
    return ids, labels


def make_job(folder, case, ids, labels):
    reader, write = FORMATS[case.suffix]
    path = folder / f"{len(labels)}.{case.suffix}"
    if not path.exists():
        write(path, labels, ids)
    sizes = {
        "rows": ids.max() + 1,
        "fields": ids.shape[1],
        "hidden": HIDDEN,
        "batch_size": case.work.batch_size,
    }
    return Job(CONFIGS / "any_reader.py", sizes | {"reader": reader}, path)


def make_twin(features, *, with_our_module=False):
    torch.manual_seed(0)
    twin = TorchSparseMlp(features, HIDDEN)
    if with_our_module:
        values = twin.table.weight.detach().numpy()
        twin.table = EmbeddingBag(*values.shape, pl.Adam(learning_rate=RATE), mode="sum", values=values)
        twin.optimizers = [torch.optim.Adam(twin.parameters(), lr=RATE, fused=True)]
    return twin


def twin_speed(work, ids, labels, *, with_our_module=False):
    batches = in_batches(work.batch_size, ids, labels)
    twin = make_twin(ids.max(), with_our_module=with_our_module)
    return peer_speed(
        twin.step, batches, work.batch_size, stride=1 if with_our_module or len(batches) < 60 else 4
    )


def check_agreement(folder):
    """The command and the module compute what PyTorch does."""
    ONE_BATCH.check_agreement(folder)
    samples = ONE_BATCH.prepare(folder)[1]
    ours, peer = make_twin(ONE_BATCH.features, with_our_module=True), make_twin(ONE_BATCH.features)
    for _ in range(5):
        ours.step(*samples)
        peer.step(*samples)
    np.testing.assert_allclose(ours.table.table.to_numpy(), peer.table.weight.detach(), atol=5e-5)


def checked_speed(case, job, count, costs):
    """Each way to do the same work reads every sample, and reaches about the same cost."""
    speed, found = case.through(job), last_metrics(job.save_dir, "pass")
    np.testing.assert_equal(found["samples"], count, err_msg=case.title)
    np.testing.assert_allclose(
        found["cost"], costs.setdefault(case.work, found["cost"]), 0.01, err_msg=case.title
    )
    return speed


@benchmark(__doc__, CASES)
@click.option("--samples", default=2**19, help="In a pass.")
def main(cases, repeats, peers, samples):
    torch.set_num_threads(default_threads())
    cases, measurements, costs = [*map(CASES.get, cases)], {}, {}
    with scratch_folder() as folder:
        if peers:
            check_agreement(folder)
        for case in cases:
            work, count = case.work, int(samples * case.work.share)
            data = make_samples(count, work.many_tables)
            if case.suffix:
                measurements[case] = partial(checked_speed, case, make_job(folder, case, *data), count, costs)
            else:
                measurements[case] = twin_speed(work, *data, with_our_module=True)
            if peers and work not in measurements:
                measurements[work] = twin_speed(work, *data)
        speeds = medians(measurements, repeats)
    print_header("Interface", "Ours, examples/s", "PyTorch", "Ratio", name="interfaces")
    for case in cases:
        ours, theirs = speeds[case], speeds.get(case.work, math.nan)
        print_row(case.title, figure(ours), figure(theirs), times(ours / theirs))


if __name__ == "__main__":
    main()
