import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.devices import on_device, on_host

import paddle_lite as pl

OPERATIONS = {
    "assign": lambda d, s: s,
    "add": lambda d, s: d + s,
    "sub": lambda d, s: d - s,
    "subby": lambda d, s: s - d,
    "mul": lambda d, s: d * s,
    "div": lambda d, s: d / s,
    "divby": lambda d, s: s / d,
}


@given(
    count=st.sampled_from([0, 1, 5, 4000]),
    width=st.sampled_from([0, 1, 7, 32]),
    distinct=st.sampled_from([1, 10, 5000]),
    spacing=st.sampled_from([1, 2**20, 2**32, 2**50]),
    threads=st.sampled_from([1, 2, 5]),
)
def test_merge_sums_in_input_order(count, width, distinct, spacing, threads):
    random = np.random.default_rng(count)
    rows = random.integers(0, distinct, count) * spacing
    values = random.standard_normal((count, width)).astype(np.float32)
    expected_rows, places = np.unique(rows, return_inverse=True)
    expected = np.zeros((len(expected_rows), width), np.float32)
    np.add.at(expected, places, values)
    merged_rows, merged = pl.merge_rows(rows, values, threads=threads)
    assert_array_equal(merged_rows, expected_rows)
    assert_array_equal(merged, expected)


@pytest.mark.parametrize("count", [0, 3000])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_update_tensor_applies_repeats_in_turn(device, operation, count):
    random = np.random.default_rng(0)
    rows, value = random.integers(0, 1000, count), random.uniform(1, 2, (count, 9)).astype(np.float32)
    tensor = random.uniform(1, 2, (1000, 9)).astype(np.float32)
    expected = tensor.copy()
    for row, source in zip(rows, value, strict=True):
        expected[row] = OPERATIONS[operation](expected[row], source)
    tensor = on_device(device, tensor)
    pl.SelectedRows(rows, on_device(device, value), 1000).update_tensor(operation, tensor)
    assert_array_equal(on_host(tensor), expected)


def test_arithmetic(device):
    x, y = (pl.SelectedRows([2, 0, 2], on_device(device, [[n], [2 * n], [3 * n]]), 3) for n in (1, 10))
    assert (x + y).value.tolist() == [[11], [22], [33]]
    assert (x * y).value.tolist() == [[10], [40], [90]]
    assert (np.float32(2) * x).to_dense().tolist() == (x * 2).to_dense().tolist() == [[4], [0], [8]]
    assert (x.merge().rows.tolist(), x.merge().value.tolist()) == ([0, 2], [[2], [4]])


@pytest.mark.parametrize("width", [0, 1, 3])
def test_merge_of_long_runs(device, width):
    random = np.random.default_rng(0)
    lengths = [1, 31, 32, 33, 64, 2300, 5, 1024, 1]
    rows = random.permutation(np.repeat(np.arange(len(lengths)), lengths))
    values = random.integers(-9, 10, (len(rows), width)).astype(np.float32)  # exact in any order
    merged_rows, merged = pl.merge_rows(on_device(device, rows << 40), on_device(device, values))
    assert_array_equal(on_host(merged_rows) >> 40, np.arange(len(lengths)))
    assert_array_equal(on_host(merged), [values[rows == row].sum(axis=0) for row in range(len(lengths))])


def test_mismatches_are_errors():
    x = pl.SelectedRows([0, 1], [[1], [2]], 3)
    with pytest.raises(ValueError, match="same rows"):
        x + pl.SelectedRows([1, 0], [[1], [2]], 3)
    with pytest.raises(ValueError, match="shapes"):
        x * pl.SelectedRows([0, 1], [[1], [2]], 4)
    with pytest.raises(ValueError, match="shape"):
        x.update_tensor("add", np.zeros((2, 1), np.float32))
    with pytest.raises(ValueError, match="float32"):
        x.update_tensor("add", np.zeros((3, 1)))
    with pytest.raises(ValueError, match="operation"):
        x.update_tensor("pow", np.zeros((3, 1), np.float32))
    x.rows[0] = 99
    with pytest.raises(ValueError, match=r"rows\[0\] is 99"):
        x.to_dense()
