"""Threads, instruction sets and reads never change a bit."""

import hashlib
import multiprocessing
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.devices import TableOn
from support.workloads import OPTIMIZERS, random_batch

import paddle_lite as pl
from paddle_lite._kernels import INSTRUCTION_SETS
from paddle_lite._kernels.processor import instruction_sets
from paddle_lite.job import Init, Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.keyed_table import make_table


def trained_digest(name, threads=1, dtype="float32", width=19, reading=False, device="cpu"):
    optimizer = replace(OPTIMIZERS[name], l1=0.01 * (width > 16), l2=0.01, average=pl.ModelAverage(0.5, 4))
    table = TableOn(device, 3000, width, optimizer, threads=threads, dtype=dtype)
    random = np.random.default_rng(0)
    digest = hashlib.sha256()
    for _ in range(12):
        ids, offsets, d_pooled = random_batch(random, 3000, width, bags=1200, longest=24)
        digest.update(table.lookup(ids, offsets))
        table.update(ids, d_pooled, offsets)
        if reading:
            table.to_numpy(), table.lookup(np.arange(3000), scoring=True)
    digest.update(table.to_numpy())
    digest.update(table.to_numpy(scoring=True))
    return digest.hexdigest()


@pytest.mark.parametrize(("dtype", "width"), [("float32", 2), ("float32", 16), ("float16", 19)])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_thread_count(name, dtype, width):
    assert len({trained_digest(name, threads, dtype, width) for threads in (1, 2, 5)}) == 1


@pytest.mark.parametrize("keyed", [None, pl.Keyed(), pl.Keyed(min_count=3), pl.Keyed(max_age=2)])
@pytest.mark.parametrize("width", [1, 3, 16, 40])
def test_finding_distinct_ids_ahead(keyed, width):
    def trained(ahead, threads):
        parameter = Parameter(
            "t", 0 if keyed else 40_000, width, Init("normal", 0, 1), pl.Adam(), keyed=keyed
        )
        table, random, seen = (
            make_table(parameter, dense=False, seed=1, threads=threads),
            np.random.default_rng(0),
            [],
        )
        for step in range(6):
            ids, offsets, d_pooled = random_batch(random, 40_000, width, bags=1200, longest=24)
            ids[::2] = random.integers(0, 40_000, len(ids[::2]))
            bags = Bags(ids, offsets, random.random(len(ids), np.float32) if step % 2 else None)
            bags = bags.knowing(bags.find_distinct()) if ahead else bags
            seen.append(table.lookup(bags).tobytes())
            table.update(bags, d_pooled, Progress(0, 0))
        return seen, table.read_state("rows", 0, len(table)).tobytes()

    assert trained(False, 1) == trained(True, 1) == trained(True, 3)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_reading_leaves_no_trace(device, name):
    assert trained_digest(name, reading=True, device=device) == trained_digest(name, device=device)


def all_digests():
    shapes = [("float32", 1), ("float32", 16), ("float16", 45)]
    return [trained_digest(name, 1, *shape) for name in OPTIMIZERS for shape in shapes]


def test_instruction_sets():
    program = (
        "import test_same_bytes as t, paddle_lite._kernels as k; print(k.INSTRUCTION_SET, *t.all_digests())"
    )
    folder, expected = Path(__file__).parent, all_digests()
    for level in INSTRUCTION_SETS:
        environment = os.environ | {"PADDLE_LITE_SIMD": level, "PYTHONPATH": str(folder.parent)}
        printed = subprocess.check_output(
            [sys.executable, "-c", program], cwd=folder, env=environment, text=True
        )
        assert printed.split() == [level, *expected]
    if instruction_sets() != INSTRUCTION_SETS:
        pytest.skip(f"this is a native build, with only {INSTRUCTION_SETS}")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_does_not_hang_in_openmp():
    expected = trained_digest("adam", threads=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(trained_digest("adam", threads=2) != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_initial_values_depend_on_seed_and_row_alone():
    def initial(rows, seed, threads, width=8):
        return pl.SparseTable(rows, width, pl.Adam(), seed=seed, threads=threads).to_numpy()

    many = initial(100_000, seed=1, threads=5)
    assert np.array_equal(initial(10, seed=1, threads=1), many[:10])
    assert np.array_equal(initial(10, seed=1, threads=1, width=3), many[:10, :3])
    assert not np.array_equal(initial(10, seed=2, threads=1), many[:10])
