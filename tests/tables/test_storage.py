"""Initial values, float16, model averaging and memory."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support.dense_reference import DenseReference, dense_gradient
from support.devices import TableOn
from support.workloads import OPTIMIZERS, idle_step, random_batch

import paddle_lite as pl
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Init, Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags, join
from paddle_lite.tables.devices import open_device
from paddle_lite.tables.table import Table


@pytest.mark.parametrize(
    ("kind", "distribution"), [("normal", stats.norm(3, 2)), ("uniform", stats.uniform(1, 4))]
)
def test_initial_distribution(device, kind, distribution):
    values = Table(
        Parameter("w", 20_000, 16, Init(kind, 3, 2), None),
        dense=True,
        seed=1,
        threads=2,
        device=open_device(device),
    ).read(0, 20_000)
    assert stats.kstest(values.ravel(), distribution.cdf).pvalue > 0.01
    assert np.abs(np.corrcoef(np.hstack([values[1:], values[:-1]]).T) - np.eye(32)).max() < 0.035


def test_every_float16_reads_back_and_survives_a_zero_step(device):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(-1, 32)
    table = TableOn(device, *halves.shape, pl.Momentum(), dtype="float16", values=halves)
    assert_array_equal(table.to_numpy(), halves)
    table.update(np.arange(len(halves)), np.zeros(halves.shape))
    assert_array_equal(table.to_numpy(), halves)


@pytest.mark.parametrize(
    ("start", "spacing"), [(1.0, 2**-10), (-300.0, 2**-2), (2**-20, 2**-24), (0.0, 2**-24)]
)
def test_float16_rounds_to_a_neighbour_without_bias(device, start, spacing):
    values = np.full((1000, 100), start)
    table = TableOn(device, 1000, 100, pl.Momentum(learning_rate=1), dtype="float16", values=values)
    table.update(np.arange(1000), np.full(values.shape, -0.1 * spacing))
    moved = (table.to_numpy() - start) / spacing
    assert set(np.unique(moved)) == {0, 1}
    assert moved.mean() == pytest.approx(0.1, abs=0.004)


def test_float16_saturates_and_keeps_nan(device):
    """Training that diverges must show in the cost."""
    parameter = Parameter("w", 1, 3, Init(), pl.Momentum(learning_rate=1), "float16")
    table = Table(parameter, dense=False, seed=1, threads=1, device=open_device(device))
    table.update(Bags(np.array([0])), np.array([[1e9, -1e9, np.nan]], np.float32), Progress(0, 0))
    assert_array_equal(table.read(0, 1), [[-65504, 65504, np.nan]])


@pytest.mark.parametrize(
    "optimizer",
    [*OPTIMIZERS.values(), pl.Adagrad(learning_rate=0.05, state_dtype="float16")],
    ids=[*OPTIMIZERS, "half"],
)
def test_float16_follows_dense_training(device, optimizer):
    optimizer = replace(optimizer, l1=0.01, l2=0.01)
    random = np.random.default_rng(0)
    table = TableOn(device, 30, 9, optimizer, dtype="float16")
    reference = DenseReference(table.to_numpy(), optimizer)
    for _ in range(200):
        ids, offsets, d_pooled = random_batch(random, 30, 9)
        table.update(ids, d_pooled, offsets)
        reference.step(dense_gradient(30, ids, offsets, d_pooled), optimizer.learning_rate)
    assert_allclose(table.to_numpy(), reference.w, atol=0.01 * np.abs(reference.w).max())


@pytest.mark.parametrize(
    "average", [pl.ModelAverage(0.3, 25), pl.ModelAverage(0.5), pl.ModelAverage(1, 1)], ids=str
)
@pytest.mark.parametrize("name", ["adagrad", "adam"])
def test_model_average(device, name, average, monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.table._sweep_period", lambda parameter: 150)
    random = np.random.default_rng(0)
    table = TableOn(device, 30, 5, replace(OPTIMIZERS[name], average=average))
    assert_array_equal(table.to_numpy(scoring=True), table.to_numpy())
    counted, settled = [], np.zeros(30, int)  # each step's weights; how many of them are final for each row
    old, current, longest = 0, 0, average.max_window or np.inf
    shortest = min(10_000, longest)
    for step in range(1, 241):
        ids, offsets, d_pooled = random_batch(random, 30, 5)
        table.update(ids, d_pooled, offsets)
        counted.append(table.to_numpy().astype(np.float64))
        settled[ids] = step
        for row in range(30):  # an idle row counts at its caught-up value
            for earlier in counted[settled[row] :]:
                earlier[row] = counted[-1][row]
        if step == 150:  # the sweep
            settled[:] = step
        current += 1
        if current >= shortest and current >= min(longest, int(average.window * step)):
            old, current = current, 0
        expected = np.mean(counted[-old - current :], axis=0)
        assert_allclose(table.to_numpy(scoring=True), expected, atol=1e-6, err_msg=f"step {step}")
        if step % 40 == 0:
            table.finish_pass()
            longest, shortest = average.max_window or 40, min(shortest, step)
    assert_array_equal(table.lookup([3, 1], scoring=True), table.to_numpy(scoring=True)[[3, 1]])


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_lazy_mode_freezes_idle_rows(device, name):
    table = TableOn(device, 2, 4, replace(OPTIMIZERS[name], lazy_mode=True, l1=0.01, l2=0.1))
    table.update([0], np.ones((1, 4)))
    before = table.to_numpy()
    idle_step(table)
    assert_array_equal(table.to_numpy(), before)


@pytest.mark.parametrize("width", [1, 2, 3, 10, 16, 17, 64, 300])
@pytest.mark.parametrize(
    ("name", "arrays"), [("sgd", 1), ("adagrad", 2), ("adam", 3), ("rmsprop-momentum", 4)]
)
def test_memory_is_little_more_than_weights_and_state(name, arrays, width):
    rows, payload = 2_000_000, 4 * width * arrays
    parameter = Parameter("w", rows, width, Init(), replace(OPTIMIZERS[name], l2=0.1))
    assert payload <= Table.bytes_needed(parameter, dense=False) / rows <= payload + max(payload / 3, 8)


def test_joined_uses_sum_their_gradients(device):
    ones = np.ones((2, 1), np.float32)
    weighted = Bags(np.array([0, 2, 2]), np.array([0, 0, 3]), np.array([1, 2, 4], np.float32))
    table = Table(
        Parameter("w", 3, 1, Init(), pl.Momentum(learning_rate=1)),
        dense=False,
        seed=1,
        threads=1,
        device=open_device(device),
    )
    table.update(*join([(Bags(np.array([0, 1])), ones), (weighted, 10 * ones)]), Progress(2, 0))
    assert table.read(0, 3).ravel().tolist() == [-11, -1, -60]


def test_clock_beyond_the_records_is_refused(device):
    table = Table(
        Parameter("w", 3, 1, Init(), pl.Adam()), dense=False, seed=1, threads=1, device=open_device(device)
    )
    table.rows["clock"][1] = 3
    with pytest.raises(CheckpointError, match="clocks of parameter 'w'"):
        table.restore(table.scalars() | {"step": 2}, np.ones(2))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("count", [1, 255, 257, 20_000, 400_000])
@pytest.mark.parametrize("width", [1, 2, 3, 5])
def test_narrow_rows_sum_in_batch_order_however_many_there_are(width, count, threads):
    random = np.random.default_rng(count)
    ids, d_rows = random.integers(0, 10**6, count), random.standard_normal((count, width), np.float32)
    expected = np.zeros((10**6, width), np.float32)
    table = pl.SparseTable(10**6, width, pl.Momentum(learning_rate=1), threads=threads, values=expected)
    table.update(ids, d_rows)
    np.add.at(expected, ids, d_rows)
    assert_array_equal(table.to_numpy(), -expected)


SMALL_TABLES = """
import resource, numpy as np, paddle_lite as pl
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
def trained():
    table = pl.SparseTable(pl.Keyed(), 16, pl.Adam())
    table.update(np.arange(1000) % 100, np.ones((1000, 16)))
    return table
trained()
before, tables = peak(), [trained() for _ in range(200)]
print((peak() - before) // 200)
"""


def test_small_keyed_tables_get_no_huge_pages(tmp_path):
    assert int(subprocess.check_output([sys.executable, "-c", SMALL_TABLES], cwd=tmp_path)) < 512  # KiB each
