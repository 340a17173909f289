"""Arrays that the kernel checks itself give what any others do."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import paddle_lite as pl
from paddle_lite.errors import DataError

RULES = [
    pl.Adagrad(),
    pl.Adam(l2=0.1, average=pl.ModelAverage(1, 2)),
    pl.Ftrl(l1=0.01),
    pl.Momentum(momentum=0.9, schedule=pl.Schedule("poly", 0.01, 0.5)),
]
BAG_SIZES = [[1] * 40, [2, 0] * 20, [], [0, 0], [3] * 100, [1] * 600]


@pytest.mark.parametrize("optimizer", RULES, ids=lambda rule: type(rule).__name__)
@pytest.mark.parametrize("width", [1, 10, 17, 32])
def test_lists_give_the_same_table(optimizer, width):
    random = np.random.default_rng(0)
    usual, listed = (pl.SparseTable(90, width, optimizer) for _ in range(2))
    for sizes in BAG_SIZES:
        ids, offsets = random.integers(90, size=sum(sizes)), np.cumsum([0, *sizes])
        gradient = random.standard_normal((len(sizes), width), np.float32)
        assert_equal(usual.lookup(ids, offsets), listed.lookup(ids.tolist(), offsets))
        usual.update(ids, gradient, offsets)
        listed.update(ids.tolist(), gradient, offsets)
    assert_equal(usual.state(), listed.state())


@pytest.mark.parametrize("width", [1, 10, 17, 32])
@pytest.mark.parametrize("sizes", BAG_SIZES, ids=lambda sizes: f"{len(sizes)} bags")
def test_sums_are_numpys(sizes, width):
    """Some have as many bags as ids, and yet not one id in each."""
    random = np.random.default_rng(0)
    values, gradient = (random.integers(-9, 9, (n, width)).astype(np.float32) for n in (90, len(sizes)))
    ids, offsets = random.integers(90, size=sum(sizes)), np.cumsum([0, *sizes])
    table = pl.SparseTable(90, width, pl.Momentum(learning_rate=1), values=values)
    bag_of, pooled = np.arange(len(sizes)).repeat(sizes), np.zeros_like(gradient)
    np.add.at(pooled, bag_of, values[ids])
    assert_equal(table.lookup(ids, offsets), pooled)
    table.update(ids, gradient, offsets)
    np.subtract.at(values, ids, gradient[bag_of])
    assert_equal(table.to_numpy(), values)


@pytest.mark.parametrize(
    ("ids", "offsets", "gradient", "message"),
    [
        ([0, 3], [0, 1, 2], [[1], [1]], r"ids\[1\] is 3, outside 0 to 2"),
        ([0, -1], [0, 1, 2], [[1], [1]], r"ids\[1\] is -1"),
        ([0, 1], [0, 1, 1], [[1], [1]], "must start with 0 and end with"),
        ([0, 1], [], [[1], [1]], "must start with 0 and end with"),
        ([0, 1], [0, 1, 2], [[1]], r"must have the shape \(2, 1\)"),
        ([0, 1], [0, 1, 2], [[1], [np.inf]], r"d_pooled\[1, 0\] is inf"),
    ],
)
def test_a_fault_is_still_named(ids, offsets, gradient, message):
    table = pl.SparseTable(3, 1, pl.Adagrad())
    before = table.state()
    with pytest.raises(DataError, match=message):
        table.update(np.int64(ids), np.float32(gradient), np.int64(offsets))
    assert_equal(table.state(), before)
