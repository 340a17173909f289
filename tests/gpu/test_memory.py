"""Tables make good use of a GPU's memory, and say so when it runs out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from support.devices import TableOn

import paddle_lite as pl
from paddle_lite.errors import CheckpointError, ResourceError

pytestmark = pytest.mark.cuda

MIB = 2**20
WIDTH, ROW_BYTES = 256, 2048  # with Adagrad


@pytest.fixture(autouse=True)
def small_copies(monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.gpu.device._BYTES_PER_COPY", 2**16)


def add_keys(table, first, stop, each_step=100):
    for start in range(first, stop, each_step):
        table.update(np.arange(start, start + each_step), np.ones((each_step, WIDTH), np.float32))


def test_running_out_of_memory_gives_the_sizes(emulator):
    with emulator.free_memory(256 * MIB):
        with pytest.raises(ResourceError, match=r"cuda:0 is out of .* 256 MiB of .*'table' needs 512 MiB"):
            TableOn("cuda", 2**20, 64, pl.Adagrad())
        with pytest.raises(ResourceError, match=r"536,870,912 bytes.*; use a smaller batch"):
            TableOn("cuda", 1, 2**10, pl.Adagrad()).lookup(np.zeros(2**17, int))


def test_running_out_of_memory_in_the_sort(monkeypatch):
    def fail(*arguments):
        raise MemoryError("std::bad_alloc")

    table = TableOn("cuda", 4, 1, pl.Adagrad())
    before = table.state()
    monkeypatch.setattr("cupy.cuda.thrust.argsort", fail)
    with pytest.raises(ResourceError, match=r"cuda:0 is out of memory.*use a smaller batch"):
        table.update([1, 0], np.ones((2, 1)))
    assert_equal(table.state(), before)


def test_a_keyed_table_fills_most_of_the_gpu(emulator):
    with emulator.free_memory(16 * MIB):
        table = TableOn("cuda", pl.Keyed(), WIDTH, pl.Adagrad())
        with pytest.raises(ResourceError, match=r"has outgrown the .* keys that it can hold here"):
            add_keys(table, 0, 10_000)
    assert table.shape[0] * ROW_BYTES > 0.85 * 16 * MIB
    add_keys(on_host := TableOn("cpu", pl.Keyed(), WIDTH, pl.Adagrad()), 0, table.shape[0])
    assert_equal(table.state(), on_host.state())


def test_a_keyed_table_takes_little_more_than_its_max_bytes(emulator):
    with emulator.free_memory(32 * MIB):
        before = emulator.bytes_in_use()
        table = TableOn("cuda", pl.Keyed(max_bytes=6 * MIB), WIDTH, pl.Adagrad())
        add_keys(table, 0, 4000)
        assert emulator.bytes_in_use() - before < 6.5 * MIB


def test_the_hosts_memory_limits_only_the_index(monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.keyed_table.memory_limit", lambda: MIB)
    add_keys(table := TableOn("cuda", pl.Keyed(), WIDTH, pl.Adagrad()), 0, 1200)
    assert table.shape[0] * ROW_BYTES > 2 * MIB


@pytest.mark.parametrize("rows", [5000, pl.Keyed()], ids=["fixed", "keyed"])
def test_loading_needs_no_room_for_two_tables(emulator, rows):
    add_keys(other := TableOn("cpu", rows, WIDTH, pl.Adagrad(), seed=2), 0, 5000)
    table, state = TableOn("cuda", rows, WIDTH, pl.Adagrad()), other.state()
    with emulator.free_memory((3 if rows == 5000 else 14) * MIB):
        table.load_state(state)
        assert_equal(table.state(), state)
        with pytest.raises(CheckpointError):
            table.load_state(state | {"step_rates": np.zeros(10**4)})
        assert_equal(table.state(), state)


def test_a_pinned_buffer_may_be_reused_at_once():
    import cupyx

    table = TableOn("cuda", 2, 1, pl.Momentum(learning_rate=1), values=np.zeros((2, 1)))
    weights = cupyx.empty_pinned((2,), np.float32)
    table.update([0, 1], np.ones((2, 1)))
    weights[:] = 3
    pooled = pl.SparseTable.lookup(table, [0, 1], weights=weights)
    weights[:] = 100
    assert_array_equal(pooled.get(), [[-3], [-3]])
