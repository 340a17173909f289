"""Tables on a GPU against the CPU's and dense training. tests/tables has longer tests, for both devices."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dense_reference import DenseReference, dense_gradient
from support.devices import TableOn, on_device, on_host
from support.workloads import OPTIMIZERS, idle_step, random_batch

import paddle_lite as pl
from paddle_lite._kernels.tables import SCATTER_OPERATIONS
from paddle_lite.errors import DataError
from paddle_lite.job import Init, Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.devices import open_device
from paddle_lite.tables.table import Table

pytestmark = pytest.mark.cuda

PENALTIES = {"l2": {"l2": 0.1}, "everything": {"l1": 0.05, "l2": 0.05, "clip": 0.7}}


@pytest.fixture
def short_period(monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.table._sweep_period", lambda parameter: 16)


def train(tables, steps, rows, seed=0):
    random = np.random.default_rng(seed)
    for _ in range(steps):
        ids, offsets, d_pooled = random_batch(random, rows, tables[0].shape[1])
        for table in tables:
            table.update(ids, d_pooled, offsets)


def on_both(*arguments, **options):
    return [TableOn(device, *arguments, **options) for device in ("cuda", "cpu")]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_rule_tracks_dense_training(name, short_period):
    optimizer = replace(OPTIMIZERS[name], **PENALTIES["everything"], schedule=pl.Schedule("poly", 0.02, 0.7))
    random = np.random.default_rng(0)
    table = TableOn("cuda", 8, 3, optimizer)
    reference = DenseReference(table.to_numpy(), optimizer)
    for step in range(1, 41):
        ids, offsets, d_pooled = random_batch(random, 8, 3)
        table.update(on_device("cuda", ids), on_device("cuda", d_pooled), offsets)
        rate = optimizer.learning_rate * (1 + 0.02 * 4 * step) ** -0.7
        reference.step(dense_gradient(8, ids, offsets, d_pooled), rate)
        assert_allclose(table.to_numpy(), reference.w, atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize(
    ("name", "penalties"), [("adam", "everything"), ("nesterov", "l2"), ("adagrad-momentum", "l2")]
)
def test_gaps_across_blocks_of_records(name, penalties):
    optimizer = replace(OPTIMIZERS[name], **PENALTIES[penalties])
    random, gaps = np.random.default_rng(1), [0, 1, 2, 3, 10, 200, 260]
    table = TableOn("cuda", len(gaps), 1, optimizer, values=random.uniform(0.3, 1, (len(gaps), 1)))
    reference = DenseReference(table.to_numpy(), optimizer)
    for step in range(265):
        ids = np.array([row for row, gap in enumerate(gaps) if step % (gap + 1) == 0])
        d_rows = random.standard_normal((len(ids), 1)).astype(np.float32)
        table.update(ids, d_rows)
        gradient = dense_gradient(len(gaps), ids, np.arange(len(ids) + 1), d_rows)
        reference.step(gradient, optimizer.learning_rate)
        assert np.abs(table.to_numpy() - reference.w).max() < 2e-5, f"step {step}"


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_checkpoints_move_between_devices(name, short_period):
    optimizer = replace(OPTIMIZERS[name], l2=0.1, average=pl.ModelAverage(0.5, 4))
    gpu, host = on_both(6, 2, optimizer)
    train([gpu], 7, 6)
    host.load_state(gpu.state())
    train([host], 13, 6, seed=1)
    gpu.load_state(host.state())
    for part, saved in host.state().items():
        assert_array_equal(gpu.state()[part], saved)
    train([gpu, host], 15, 6, seed=2)
    for scoring in (False, True):
        assert_allclose(gpu.to_numpy(scoring=scoring), host.to_numpy(scoring=scoring), atol=1e-6)


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize(
    "name", ["sgd", "nesterov", "adagrad", "decayed_adagrad", "rmsprop", "adadelta", "adamax", "ftrl"]
)
def test_rule_gives_the_bits_of_the_cpu(name, l2):
    gpu, host = on_both(8, 11, replace(OPTIMIZERS[name], l2=l2))
    train([gpu, host], 30, 8)
    assert_array_equal(gpu.to_numpy(), host.to_numpy())


@pytest.mark.parametrize("name", ["nesterov", "adagrad", "adam", "ftrl"])
def test_lazy_mode(name):
    gpu, host = on_both(6, 2, replace(OPTIMIZERS[name], lazy_mode=True, l1=0.01, l2=0.1))
    train([gpu, host], 10, 6)
    assert_allclose(gpu.to_numpy(), host.to_numpy(), atol=1e-6)


@pytest.mark.parametrize(
    "optimizer",
    [pl.Momentum(), pl.Ftrl(), pl.Adam(l2=0.1), pl.Adagrad(state_dtype="float16", l1=0.01)],
    ids=["sgd", "ftrl", "adam", "half-state"],
)
@pytest.mark.parametrize("rows", [7, pl.Keyed(max_age=3)], ids=["fixed", "keyed"])
def test_float16_draws_the_same_noise_as_the_cpu(rows, optimizer, short_period):
    gpu, host = on_both(rows, 3, optimizer, dtype="float16")
    train([gpu, host], 20, 7)
    assert_array_equal(gpu.state()["rows.weights"], host.state()["rows.weights"])


@pytest.mark.parametrize("width", [33, 130])
@pytest.mark.parametrize("name", ["adam", "rowwise_adagrad"])
def test_rows_wider_than_their_threads(name, width):
    gpu, host = on_both(4, width, OPTIMIZERS[name])
    train([gpu, host], 4, 4)
    assert_allclose(gpu.to_numpy(), host.to_numpy(), atol=1e-6)


def test_a_frequent_id_is_summed_in_pieces_whatever_the_order_of_threads():
    random = np.random.default_rng(0)
    ids = random.choice(4, 2600, p=[0.03, 0.9, 0.05, 0.02])
    offsets, weights = np.arange(0, 2601, 26), random.uniform(0, 1, 2600).astype(np.float32)
    d_pooled, results = random.standard_normal((100, 2), np.float32), []
    for _ in range(2):
        table = TableOn("cuda", 4, 2, pl.Momentum(learning_rate=1), values=np.zeros((4, 2)))
        table.update(ids, d_pooled, offsets, weights=weights)
        results.append(table.to_numpy())
    assert_array_equal(*results)
    assert_allclose(results[0], -dense_gradient(4, ids, offsets, d_pooled, weights), atol=1e-4)


@pytest.mark.parametrize("limits", [pl.Keyed(), pl.Keyed(min_count=2, max_age=4)], ids=["free", "limited"])
def test_keyed_table(limits):
    gpu, host = on_both(limits, 2, pl.Adam(l2=0.1))
    train([gpu, host], 20, 30)
    assert_array_equal(gpu.keys(), host.keys())
    assert_allclose(gpu.lookup(on_device("cuda", np.arange(30))), host.lookup(np.arange(30)), atol=1e-6)


def test_keyed_table_keeps_its_rows_as_it_grows():
    gpu, host = on_both(pl.Keyed(), 1, pl.Adagrad())
    for table in (gpu, host):
        table.update([-5], [[1.0]])
        table.update(np.arange(1100), np.ones((1100, 1)))
    assert_allclose(gpu.to_numpy(), host.to_numpy(), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_rows_of_few_bytes_get_no_padding(dtype):
    parameter = Parameter("w", 1, 1, Init(), pl.Momentum(learning_rate=1), dtype)
    table = Table(parameter, dense=False, seed=1, threads=1, device=open_device("cuda"))
    table.update(Bags(np.array([0])), np.ones((1, 1), np.float32), Progress(0, 0))
    assert table.weights.tolist() == [[-1]]


def test_empty_batches_and_pickling():
    table = TableOn("cuda", 2, 3, pl.Adam())
    idle_step(table)
    assert table.lookup([]).shape == (0, 3)
    assert table.lookup([], [0, 0]).tolist() == [[0, 0, 0]]
    copy = pickle.loads(pickle.dumps(table))
    assert "cuda:0" in repr(copy)
    assert_array_equal(copy.to_numpy(), table.to_numpy())


class Tensor:
    """Another library's tensor on the GPU."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@pytest.mark.parametrize("operation", SCATTER_OPERATIONS)
def test_selected_rows_on_dlpack_tensors(operation):
    random = np.random.default_rng(0)
    rows, (value, expected) = random.integers(0, 9, 12), random.uniform(1, 2, (2, 12, 3)).astype(np.float32)
    on_gpu, target = on_device("cuda", value), on_device("cuda", expected)
    selected = pl.SelectedRows(Tensor(on_device("cuda", rows)), Tensor(on_gpu), 12)
    assert selected.value.data.ptr == on_gpu.data.ptr
    selected.update_tensor(operation, Tensor(target))
    pl.SelectedRows(rows, value, 12).update_tensor(operation, expected)
    assert_array_equal(on_host(target), expected)


def test_selected_rows_arithmetic_stays_on_the_gpu():
    x = pl.SelectedRows([2, 0, 2], on_device("cuda", [[1], [2], [3]]), 3)
    assert (2 * (x + x * x)).merge().to_dense().tolist() == [[12], [0], [28]]
    with pytest.raises(DataError, match="one side is on cuda:0, and the other on cpu"):
        x + pl.SelectedRows([2, 0, 2], [[1], [2], [3]], 3)


@pytest.mark.parametrize(
    ("ids", "offsets", "message"),
    [
        ([0, 4], [0, 2], r"ids\[1\] is 4, outside 0 to 3"),
        ([-1, 0], [0, 2], r"ids\[0\] is -1"),
        ([0.5], [0, 1], "must hold integers"),
        ([0, 1], [0, 1], "end with len"),
        ([0, 1], [0, 2, 1, 2], r"offsets\[2\] does"),
    ],
)
def test_arrays_on_the_gpu_are_checked(ids, offsets, message):
    with pytest.raises(DataError, match=message):
        TableOn("cuda", 4, 1, pl.Adam()).lookup(on_device("cuda", ids), on_device("cuda", offsets))


def test_a_cpu_table_refuses_arrays_on_a_gpu():
    with pytest.raises(DataError, match="ids is on cuda:0, but is needed on cpu"):
        pl.SparseTable(4, 1, pl.Adam()).lookup(on_device("cuda", [0]))
