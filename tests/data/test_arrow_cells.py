"""The kernel that writes Arrow's columns gives the text that Arrow's own casts do."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_lite.data.tabular.arrow import read_table
from paddle_lite.data.tabular.arrow_text import ArrowColumns, _as_text, blocks_of

SHORT_FRACTIONS = st.builds(
    lambda n, places: n / 10**places, st.integers(-(10**15), 10**15), st.integers(0, 9)
)
KINDS = [
    (pa.int64(), st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 1002)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.int8(), st.integers(-128, 127)),
    (pa.float64(), st.floats()),
    (pa.float64(), SHORT_FRACTIONS),
    (
        pa.float64(),
        st.decimals(-1100, 1100, places=3).map(float) | st.sampled_from([-0.0, float("nan"), 1e-4]),
    ),
    (pa.float32(), st.floats(width=32) | st.integers(0, 2**24).map(lambda n: n / 8)),
    *((kind, st.text(max_size=40)) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((pa.dictionary(x, pa.string()), st.text(max_size=20)) for x in (pa.int8(), pa.int16(), pa.int64())),
    (pa.dictionary(pa.int32(), pa.int64()), st.integers(-5, 5)),
]


@st.composite
def batches(draw):
    rows, repeats = draw(st.integers(1, 8)), draw(st.sampled_from([1, 30]))
    arrays = [
        pa.array(draw(st.lists(st.none() | values, min_size=rows, max_size=rows)) * repeats, kind)
        for kind, values in draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4))
    ]
    return pa.record_batch(arrays, list("abcd")[: len(arrays)]).slice(draw(st.integers(0, rows - 1)))


@settings(max_examples=400)
@given(batches())
def test_cells_have_arrows_text(batch):
    (block,) = blocks_of([batch], ArrowColumns(batch.schema.names, {}, {}, True), "table")
    for name in batch.schema.names:
        assert block.values(name, exact=True) == _as_text(batch[name], None, True).to_pylist()
    assert {block.text[end] for end in block.bounds[:, 1]} == {ord("\n")}


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_fractions_have_arrows_shortest_text(kind):
    """Those with few binary digits lie halfway between two decimals, and powers of two have uneven gaps."""
    rng, count = np.random.default_rng(0), 100_000
    edges = np.concatenate([2.0 ** np.arange(-20, 35), 10.0 ** np.arange(-6, 11)]).astype(kind)
    numbers = [
        rng.normal(size=count) * 10 ** rng.uniform(-6, 11, count),
        rng.integers(2**40, size=count)
        // 2 ** rng.integers(30, size=count)
        / 2.0 ** rng.integers(1, 40, count),
        rng.integers(10**7, size=count) / 10.0 ** rng.integers(1, 11, count),
        *(edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)),
    ]
    batch = pa.record_batch({"x": np.concatenate(numbers).astype(kind)})
    blocks = blocks_of([batch], ArrowColumns(["x"], {}, {}, True), "table")
    written, expected = (
        b"".join(each.text for each in blocks).decode().split(),
        _as_text(batch["x"], None, True),
    )
    assert [pair for pair in zip(written, expected.to_pylist(), strict=True) if pair[0] != pair[1]][:5] == []


@pytest.mark.parametrize("rows", [slice(None), slice(1, None, 2), [3, 0, 2]])
def test_a_data_frame_has_the_cells_of_arrows_own_table(rows):
    pd = pytest.importorskip("pandas")
    texts, days = ["a", None, "longer than a view holds", "", "é"], pd.date_range("2024", periods=5, tz="CET")
    columns = {
        "text": texts,
        "real": [0.5, np.nan, 1e-7, 3, 1e30],
        "whole": pd.array([1, None, 3, 4, 5], "Int64"),
        "time": days,
        "nothing": [None] * 5,
    }
    frame = pd.DataFrame(columns | {f"{name}s": pd.Categorical(each) for name, each in columns.items()})
    frame, read = frame.iloc[rows], ArrowColumns(list(frame), {}, {}, True)
    (block,), (expected,) = read_table(frame, read), read_table(pa.table(frame), read)
    assert block.text == expected.text and "nan" not in block.values("real")
