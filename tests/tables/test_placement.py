"""Neither the number of shards nor the number of tables changes what a table learns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dense_reference import DenseReference, dense_gradient

import paddle_lite as pl
from paddle_lite.job import Init, Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags, Lookup
from paddle_lite.tables.keyed_table import make_table
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.shards import Shard, locate

ROWS, WIDTH = 60, 3


class Sharded:
    """A parameter on several servers, without the network."""

    def __init__(self, parameter, count):
        self.keyed = bool(parameter.keyed)
        self.shards = [
            make_table(parameter, dense=False, seed=1, threads=1, shard=Shard(index, count))
            for index in range(count)
        ]

    def dealt(self, ids):
        servers, local_ids = locate(ids, len(self.shards), self.keyed)
        return [(shard, servers == n, local_ids[servers == n]) for n, shard in enumerate(self.shards)]

    def train(self, seed):
        random = np.random.default_rng(seed)
        for _ in range(12):
            ids, gradient = random.integers(0, ROWS, 20), random.standard_normal((20, WIDTH), np.float32)
            for shard, mine, local_ids in self.dealt(ids):
                shard.update(Bags(local_ids), gradient[mine], Progress(0, 0))
        return self

    def weights(self):
        weights = np.empty((ROWS, WIDTH), np.float32)
        for shard, mine, local_ids in self.dealt(np.arange(ROWS)):
            weights[mine] = shard.lookup(Bags(local_ids), scoring=True)
        return weights

    def resumed_from(self, whole):
        state = whole.read_state("rows", 0, len(whole))
        for shard, mine, _ in self.dealt(state["key"].copy() if self.keyed else np.arange(ROWS)):
            shard.write_state("rows", 0, state[mine])
            shard.restore(whole.scalars(), whole.step_rates)
        return self


@pytest.mark.parametrize("keyed", [None, pl.Keyed(), pl.Keyed(max_age=4)], ids=["fixed", "keyed", "evicting"])
@pytest.mark.parametrize("dtype", ["float16", "float32"], ids=["half weights", "half state alone"])
def test_float16_rounds_alike_on_any_number_of_servers(keyed, dtype, monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.table._sweep_period", lambda parameter: 5)
    optimizer = pl.Adagrad(l2=0.1, state_dtype="float16")
    parameter = Parameter("w", 0 if keyed else ROWS, WIDTH, Init(spread=1), optimizer, dtype, keyed)
    local = Sharded(parameter, 1).train(0)
    from_the_start, resumed = (
        Sharded(parameter, 2).train(0),
        Sharded(parameter, 3).resumed_from(*local.shards),
    )
    expected = local.train(1).weights()
    assert_array_equal(from_the_start.train(1).weights(), expected)
    assert_array_equal(resumed.train(1).weights(), expected)


def keyed_store(count):
    parameters = [Parameter(f"t{n}", 0, 1, Init(), pl.Adam(), keyed=pl.Keyed()) for n in range(count)]
    return LocalStore(parameters, {each.name for each in parameters}, seed=1, threads=1)


def test_a_thousand_keyed_tables_fit_in_a_gigabyte(monkeypatch):
    monkeypatch.setattr("paddle_lite.machine.memory_limit", lambda: 2**30)
    assert len(keyed_store(1000).parameter("t999")) == 0


def test_many_keyed_tables_keep_few_records_and_resume_from_more(monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.table._KEYED_RECORDS", 40)
    monkeypatch.setattr("paddle_lite.tables.table._SHORTEST_PERIOD", 4)
    reference = DenseReference(np.zeros((3, 1)), pl.Adam())

    def train(store):
        for number in range(30):
            ids, ones = np.arange(3 if number % 7 == 0 else 1), np.ones((3, 1), np.float32)
            store.update([Lookup("t0", Bags(ids))], [ones[ids]], {}, Progress(0, 0))
            reference.step(
                dense_gradient(3, ids, np.arange(len(ids) + 1), ones[ids]), pl.Adam().learning_rate
            )

    train(alone := keyed_store(1))
    many = keyed_store(10)
    saved, table = alone.parameter("t0"), many.parameter("t0")
    table.write_state("rows", 0, saved.read_state("rows", 0, 3))
    table.restore(saved.scalars(), saved.step_rates)
    assert len(table.step_rates) == 30
    train(many)
    assert len(table.step_rates) <= 4
    assert_allclose(table.read(0, 3, scoring=True), reference.w, atol=1e-6)
