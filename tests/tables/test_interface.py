"""Whatever a caller passes gives the right result or a clear error."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices import TableOn

import paddle_lite as pl

VALUES = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def table(device):
    return TableOn(device, 4, 3, pl.Momentum(learning_rate=1), values=VALUES)


def test_lookup(table):
    assert_array_equal(table.lookup([3, 0]), VALUES[[3, 0]])
    assert table.lookup([1, 1, 2], [0, 0, 3, 3]).tolist() == [[0, 0, 0], [12, 15, 18], [0, 0, 0]]
    assert table.lookup([], [0, 0]).tolist() == [[0, 0, 0]]
    assert table.lookup([]).shape == (0, 3)


def test_any_dtype_order_or_alignment(table):
    ids = np.array([3, 9, 1, 9], ">u2")[::2]
    unaligned = np.frombuffer(b"\0" + np.ones(2, np.float32).tobytes(), np.float32, offset=1)
    table.update(ids, np.asfortranarray(VALUES[[3, 1]], np.float64), weights=unaligned)
    assert not table.lookup(ids).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": [0, 4]}, r"ids\[1\] is 4, outside 0 to 3"),
        ({"ids": [-1, 0]}, r"ids\[0\] is -1"),
        ({"ids": np.array([0, 2**63], np.uint64)}, r"ids\[1\] is 9223372036854775808"),
        ({"ids": [0.5, 1]}, "ids must hold integers"),
        ({"ids": None}, "ids must hold integers"),
        ({"ids": [[0, 1]]}, "one dimension"),
        ({"ids": [[0], [1, 2]]}, "ids must be an array"),
        ({"offsets": [0, 1]}, "end with len"),
        ({"offsets": [1, 1, 2]}, "start with 0"),
        ({"offsets": []}, "start with 0"),
        ({"offsets": [0, 7, 2]}, r"offsets\[1\] is 7"),
        ({"offsets": [0, 2, 1, 2]}, r"offsets\[2\] does"),
        ({"d_pooled": np.ones((2, 4))}, r"shape \(2, 3\), not \(2, 4\)"),
        ({"d_pooled": np.ones((1, 3))}, r"shape \(2, 3\)"),
        ({"d_pooled": [["a"] * 3] * 2}, "must hold numbers"),
        ({"weights": [1.0]}, r"weights must have the shape \(2,\)"),
    ],
)
def test_bad_update_is_refused_and_changes_nothing(table, arguments, message):
    with pytest.raises(pl.PaddleLiteError, match=message):
        table.update(**{"ids": [0, 1], "d_pooled": np.ones((2, 3)), **arguments})
    assert_array_equal(table.to_numpy(), VALUES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": 0}, "rows must be a whole number"),
        ({"rows": 2.5}, "rows must be a whole number"),
        ({"rows": 2**50}, "needs .* PiB with its optimizer state"),
        ({"width": 2**40}, "width must be"),
        ({"optimizer": pl.Adam}, "optimizer must be an object"),
        ({"threads": 10**6}, "threads must be"),
        ({"dtype": "int8"}, "dtype must be"),
        ({"values": np.ones((3, 4))}, r"values must have the shape \(4, 3\)"),
        ({"values": np.full((4, 3), 1e6), "dtype": np.float16}, "float16"),
    ],
)
def test_bad_table_is_refused(device, arguments, message):
    with pytest.raises(pl.PaddleLiteError, match=message):
        TableOn(device, **{"rows": 4, "width": 3, "optimizer": pl.Adam(), **arguments})


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (pl.Adam, "beta1", 1),
        (pl.Adam, "epsilon", 0),
        (pl.Adam, "learning_rate", float("nan")),
        (pl.Adam, "learning_rate", "0.1"),
        (pl.Adam, "schedule", "poly"),
        (pl.Momentum, "l1", -1),
        (pl.Adagrad, "state_dtype", "int8"),
    ],
)
def test_bad_setting_is_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})


def test_python_threads_may_share_a_table(device):
    table = TableOn(device, 5000, 8, pl.Momentum(learning_rate=1), values=np.zeros((5000, 8)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: table.update(np.arange(5000), np.ones((5000, 8))), range(200)))
    assert (table.to_numpy() == -200).all()


def test_denormals_work_again_after_a_kernel(table):
    table.update([0], np.ones((1, 3)))
    assert np.float32(1e-38) / np.float32(10) > 0
