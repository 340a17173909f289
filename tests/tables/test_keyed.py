import errno
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dense_reference import DenseReference, dense_gradient
from support.devices import TableOn, on_host
from support.workloads import OPTIMIZERS, idle_step, random_batch

import paddle_lite as pl
from paddle_lite.job import Init, Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables import key_index, memory
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.devices import open_device
from paddle_lite.tables.keyed_table import KeyedTable
from paddle_lite.tables.shards import Shard, locate
from paddle_lite.tables.table import Table

KEYS = np.concatenate([[0, -1, 2**63 - 1, -(2**63)], np.arange(1, 37) << 32])


def by_key(table):
    return dict(zip(table.keys().tolist(), table.to_numpy().tolist(), strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_an_index_that_grows_where_it_lies_keeps_every_key(monkeypatch, seed):
    monkeypatch.setattr(key_index, "_LEAST_ROOM", 0)
    random, index = np.random.default_rng(seed), key_index.KeyIndex("table")
    keys = random.integers(-(2**63), 2**63, 70_000)
    for start, stop in pairwise([0, 513, 1024, 2048, 2049, 16_384, 32_768, len(keys)]):
        assert index.add(key_index.entries_of(keys[start:stop], np.arange(start, stop) + 1))
        rows, absent = index.find(keys)
        assert_array_equal(rows[:stop], np.arange(stop) + 1)
        assert_array_equal(absent, np.arange(stop, len(keys)))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_tracks_dense_training_from_each_key_s_arrival(device, name):
    optimizer = replace(OPTIMIZERS[name], l1=0.01, l2=0.05)
    table, random = TableOn(device, pl.Keyed(), 5, optimizer), np.random.default_rng(0)
    initial = table.lookup(KEYS)
    reference, arrived = DenseReference(initial, optimizer), np.zeros(len(KEYS), bool)
    for _ in range(300):
        ids, offsets, d_pooled = random_batch(random, len(KEYS), 5)
        reference.w[~arrived] = initial[~arrived]
        reference.m[~arrived] = 0
        assert_allclose(table.lookup(KEYS), reference.w, atol=2e-5)
        table.update(KEYS[ids], d_pooled, offsets)
        reference.step(dense_gradient(len(KEYS), ids, offsets, d_pooled), optimizer.learning_rate)
        arrived[ids] = True
    assert sorted(table.keys()) == sorted(KEYS[arrived])


def test_lookups_never_insert_and_scoring_gives_zeros(device):
    table = TableOn(device, pl.Keyed(), 3, pl.Adam(l2=0.1))
    table.update([7], np.ones((1, 3)))
    assert table.lookup([8]).all()
    assert not table.lookup([8], scoring=True).any()
    assert table.keys().tolist() == [7]


def test_grows_without_collisions(device):
    keys = np.random.default_rng(0).permutation(300_000).astype(np.uint64) << np.uint64(45)
    table = TableOn(device, pl.Keyed(), 1, pl.Momentum(learning_rate=1))
    expected = table.lookup(keys) + np.arange(len(keys), dtype=np.float32)[:, None]
    for part in np.array_split(np.arange(len(keys)), 50):
        table.update(keys[part], -part[:, None])
    assert_array_equal(table.lookup(keys, scoring=True), expected)
    assert table.nbytes < 80 * len(keys) + (4 << 20)


def test_new_key_is_averaged_as_if_it_had_always_been_there(device):
    optimizer = pl.Adagrad(average=pl.ModelAverage(1, 4))
    keyed, fixed = TableOn(device, pl.Keyed(), 2, optimizer), TableOn(device, 10, 2, optimizer)
    for table in (keyed, fixed):
        for row in range(10):
            table.update([row], [[1.0, -2.0]])
    assert_allclose(keyed.to_numpy(scoring=True), fixed.to_numpy(scoring=True), rtol=1e-6)


def test_min_count(device):
    table = TableOn(device, pl.Keyed(min_count=3), 2, pl.Adam())
    table.update([1, 2, 2, 3, 3, 3], np.ones((6, 2)))
    assert table.keys().tolist() == [3]
    assert not table.lookup([1, 2]).any()
    table.update([1, 2], np.ones((2, 2)))
    assert table.keys().tolist() == [3, 2]


def test_max_age_removes_old_keys_and_leaves_the_others_as_they_were(device):
    limited, free = (TableOn(device, limits, 2, pl.Adam()) for limits in (pl.Keyed(max_age=5), pl.Keyed()))
    for step in range(1, 21):
        for table in (limited, free):
            table.update([step, -1], np.full((2, 2), step))
    assert by_key(limited) == {key: by_key(free)[key] for key in (-1, 16, 17, 18, 19, 20)}
    for _ in range(5):
        idle_step(limited)
    assert limited.shape == (0, 2)


def test_max_bytes_keeps_the_recent_keys(device):
    table = TableOn(device, pl.Keyed(max_bytes=1 << 20), 16, pl.Adagrad())
    empty = table.nbytes
    for step in range(100):
        table.update([-1, *range(1000 * step, 1000 * step + 1000)], np.ones((1001, 16)))
        assert table.nbytes - empty <= 1 << 20
    assert {-1, *range(97_000, 100_000)} <= set(table.keys().tolist())


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_saved_state_continues_exactly(device, dtype):
    limits = pl.Keyed(min_count=2, max_age=30, max_bytes=4000)
    parameter = Parameter("w", 0, 4, Init(spread=0.1), pl.Adam(l2=0.1), dtype, limits)
    first, second = (KeyedTable(parameter, seed=1, threads=1, device=open_device(device)) for _ in range(2))

    def train(table, seed):
        random = np.random.default_rng(seed)
        for _ in range(100):
            ids, offsets, d_pooled = random_batch(random, 1000, 4, bags=20)
            table.update(Bags(ids, offsets), d_pooled, Progress(0, 0))
        return {section: table.read_state(section, 0, 1000) for section in ("rows", "waiting")}

    for section, state in train(first, 0).items():
        assert len(state) == first.state_length(section) > 0
        second.write_state(section, 0, state)
    second.restore(first.scalars(), first.step_rates)
    for expected, state in zip(train(first, 1).values(), train(second, 1).values(), strict=True):
        assert state.tobytes() == expected.tobytes()


@pytest.mark.parametrize("count", [1, 3, 4])
def test_shards_hold_the_rows_of_the_whole_table(device, count):
    parameter = Parameter("w", 1001, 3, Init(spread=1), pl.Adam())
    whole = Table(parameter, dense=False, seed=1, threads=1, device=open_device(device)).read(0, 1001)
    servers, local_ids = locate(np.arange(1001), count, keyed=False)
    for index in range(count):
        shard = Table(
            parameter, dense=False, seed=1, threads=1, shard=Shard(index, count), device=open_device(device)
        )
        assert_array_equal(on_host(shard.lookup(Bags(local_ids[servers == index]))), whole[servers == index])


@pytest.mark.parametrize("keyed", [False, True])
def test_multiples_of_the_server_count_spread_evenly(keyed):
    servers, _ = locate(4 * np.arange(40_000), 4, keyed)
    assert_allclose(np.bincount(servers), 10_000, rtol=0.03)


@pytest.mark.parametrize("count", [0, 1, 33, 64, 2**16 - 1, 2**16, 2**16 + 9])
@pytest.mark.parametrize("stride", [1, 2**20, 2**47, -0x61C8864680B583EB])
def test_distinct_ids_are_numbered_as_they_first_occur(count, stride):
    ids = np.random.default_rng(0).integers(-count // 2, count // 2 + 1, count) * stride
    distinct = Bags(ids).find_distinct()
    assert distinct.ids.tolist() == list(dict.fromkeys(ids.tolist()))
    assert_array_equal(distinct.ids[distinct.numbers], ids)
    assert distinct.counts().tolist() == list(Counter(ids.tolist()).values())


def test_a_table_grows_where_its_spare_addresses_are_refused(monkeypatch):
    def scarce(size, map_pages=memory.map_pages):
        if size > 8 << 20:
            raise OSError(errno.ENOMEM, "Cannot allocate memory")
        return map_pages(size)

    monkeypatch.setattr(memory, "map_pages", scarce)
    table = pl.SparseTable(pl.Keyed(), width=64, optimizer=pl.Adagrad())
    before = table.lookup(np.arange(4000))
    table.update(np.arange(4000), np.ones((4000, 64), np.float32))
    assert (table.lookup(np.arange(4000)) != before).all()


def test_a_list_of_python_ints_is_taken_modulo_two_to_the_64():
    table = pl.SparseTable(pl.Keyed(), width=1, optimizer=pl.Adagrad())
    table.update([2**63 + 1, 1, -1, 2**64 - 1], [[1.0]] * 4)
    assert sorted(table.keys().tolist()) == [1 - 2**63, -1, 1]
    for ids, message in [([2**64, 1], "64 bits"), ([2**63, 1.5], "must hold integers")]:
        with pytest.raises(pl.PaddleLiteError, match=message):
            table.lookup(ids)
