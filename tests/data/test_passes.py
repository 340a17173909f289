"""Mixing, the cache and memory."""

import errno
import gc
import gzip
import os
import threading
import time
import tracemalloc

import numpy as np
import pytest
from support.data_jobs import samples_of

from paddle_lite.checkpoint.files import reporting
from paddle_lite.data import samples
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.shuffling import mixing, pipeline, spill
from paddle_lite.data.shuffling.cache import with_room_from_caches
from paddle_lite.data.tabular import reader as table_reader
from paddle_lite.data.text import lines as text_blocks
from paddle_lite.errors import ResourceError

LAYERS = 'label_column("y"), numeric_columns("n"), key_columns(multi_valued("t"), combine="mean")'


def table(labels, first=0):
    return "y,n,t\n" + "".join(f"{y},{i},{'a|b|c'[: i % 6]}\n" for i, y in enumerate(labels, first))


def digests(reader, pass_id):
    return [digest(batch) for batch in reader.batches(pass_id)]


@pytest.fixture(autouse=True)
def small_pools(monkeypatch):
    monkeypatch.setattr(pipeline, "POOL_NUMBERS", 1 << 14)
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 1 << 14)


@pytest.mark.parametrize("split", [False, True], ids=["one-file", "a-file-each"])
def test_sorted_data_is_mixed(write, open_table, split):
    labels = [0] * 30_000 + [1] * 10_000
    parts = [table(labels[:30_000]), table(labels[30_000:], 30_000)] if split else [table(labels)]
    paths = [write(part, f"{i}.csv") for i, part in enumerate(parts)]
    samples = samples_of(open_table("CsvData()", LAYERS, *paths, training=True))
    assert sorted(n for _, (n,), _ in samples) == list(range(40_000))
    shares = np.reshape([y for y, _, _ in samples], (20, -1)).mean(axis=1)
    assert np.abs(shares - 0.25).max() < 0.12


@pytest.mark.parametrize("by", ["label", "user"])
@pytest.mark.parametrize("run", [3, 40])
@pytest.mark.parametrize("piped", [False, True])
def test_short_runs_of_a_label_or_a_user_are_spread_over_the_pass(tmp_path, open_table, by, run, piped):
    count, rng, path = 24_000, np.random.default_rng(0), tmp_path / "data"
    columns = {"label": rng.integers(2, size=count), "user": rng.integers(500, size=count)}
    columns[by] = np.arange(count) // run
    rows = zip(*columns.values(), range(count), strict=True)
    text = "y,user,n\n" + "".join(f"{y},{user},{n}\n" for y, user, n in rows)
    if piped:
        os.mkfifo(path)
        threading.Thread(target=path.write_text, args=[text], daemon=True).start()
    else:
        path.write_text(text)
    layers = 'label_column("y", 0), numeric_columns("n"), key_columns("user")'
    order = np.array([n for _, (n,), _ in samples_of(open_table("CsvData()", layers, path, training=True))])
    assert sorted(order) == list(range(count))
    # In a true shuffle, two rows of one run are a third of the pass apart on average.
    times = order.argsort().reshape(-1, run) / count
    assert np.abs(times[:, 0] - times[:, 1]).mean() == pytest.approx(1 / 3, abs=0.03)


def test_shuffled_data_is_not_written_out_to_be_mixed(write, open_table, monkeypatch):
    monkeypatch.delattr(mixing, "Spill")
    rows = np.random.default_rng(0).zipf(1.5, (60_000, 3))
    path = write("y,n,t\n" + "".join(f"{int(y > 50)},{n},{t}\n" for y, n, t in rows))
    assert len(samples_of(open_table("CsvData()", LAYERS, path, training=True))) == 60_000


def test_without_shuffling_the_files_keep_their_order(write, open_table):
    paths = write(table([0] * 9000), "a"), write(table([1] * 9000, 9000), "b")
    reader = open_table("CsvData(shuffle=False)", LAYERS, *paths, training=True)
    assert [n for _, (n,), _ in samples_of(reader, 1)] == list(range(18_000))


def test_the_cache_gives_its_disk_back_in_mid_pass(write, open_table, monkeypatch):
    reader = open_table("CsvData()", LAYERS, write(table([0, 1] * 5000)))
    expected, batches, file = digests(reader, 0), reader.batches(0), reader._cache._spill._file
    first = digest(next(batches))
    monkeypatch.setattr(spill, "SPARE_BYTES", 1 << 62)
    deadline = time.monotonic() + 30
    while not file.closed and time.monotonic() < deadline:
        time.sleep(0.01)
    assert file.closed
    assert [first, *map(digest, batches)] == expected == digests(reader, 0)


def test_files_are_read_in_turns_however_they_are_stored(write, open_table, monkeypatch):
    texts = [table([0, 1] * 1500, 3000 * i) for i in range(20)]
    paths = [write(text, f"{i}.csv") for i, text in enumerate(texts)]
    reader = open_table("CsvData()", LAYERS, *paths, training=True)
    numbers = [n for _, (n,), _ in samples_of(reader)]
    assert sorted(numbers) == list(range(60_000))
    assert len({n // 3000 for n in numbers[:100]}) >= 4
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 5000)
    packed = [write(gzip.compress(text.encode()), f"{i}.gz") for i, text in enumerate(texts)]
    assert digests(open_table("CsvData()", LAYERS, *packed, training=True), 1) == digests(reader, 1)


@pytest.mark.parametrize("training", [False, True])
def test_the_cache_gives_the_same_bytes_without_parsing(write, open_table, monkeypatch, training):
    paths = [write(table([0, 1, 1] * 3001), name) for name in "ab"]
    uncached = open_table("CsvData(cache=False)", LAYERS, *paths, training=training)
    expected = [digests(uncached, pass_id) for pass_id in range(3)]
    reader = open_table("CsvData()", LAYERS, *paths, training=training)
    next(reader.batches(0))  # a pass that is left unfinished must not be taken for a whole one
    assert digests(reader, 0) == expected[0]
    monkeypatch.delattr(table_reader, "read_cells")
    assert [digests(reader, pass_id) for pass_id in range(3)] == expected


def test_the_cache_notices_changed_data(write, open_table, caplog):
    path = write(table([0, 1]))
    reader = open_table("CsvData()", LAYERS, path)
    assert [y for y, _, _ in samples_of(reader)] == [0, 1]
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        write(table([1, 0]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [y for y, _, _ in samples_of(reader, 1)] == [1, 0]
    assert "has changed" in caplog.text


def test_the_cache_leaves_nothing_behind(write, open_table, tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    reader = open_table("CsvData()", LAYERS, write(table([0, 1])))
    samples_of(reader)
    file = reader._cache._spill._file
    assert not list(folder.iterdir())
    del reader
    gc.collect()
    assert file.closed


@pytest.mark.skipif(
    not os.path.isdir("/proc/self/fd") or not os.access("/var/tmp", os.W_OK), reason="needs Linux"
)
def test_the_cache_avoids_tmp_unless_told(write, open_table, tmp_path, monkeypatch):
    def folder():
        reader = open_table("CsvData()", LAYERS, write(table([0, 1])))
        samples_of(reader)
        return os.path.dirname(os.readlink(f"/proc/self/fd/{reader._cache._spill._file.fileno()}"))

    monkeypatch.delenv("TMPDIR", raising=False)
    assert folder() == os.path.realpath("/var/tmp")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert folder() == str(tmp_path)


def test_a_full_disk(write, open_table, monkeypatch, caplog):
    monkeypatch.setattr(spill, "SPARE_BYTES", 1 << 62)
    reader = open_table("CsvData()", LAYERS, write(table([0, 1] * 5000)))
    assert digests(reader, 0) == digests(reader, 1)
    assert caplog.text.count("Cannot cache") == 1
    in_order = open_table("CsvData()", LAYERS, write(table([0] * 9000 + [1])), training=True)
    assert len(samples_of(in_order)) == 9001  # Mixing may use the room that the cache leaves to others.

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", fail)
    layers = 'label_column("y"), numeric_columns("n")'
    rare = open_table("CsvData()", layers, write(table(([0] * 999 + [1]) * 9)), training=True)
    assert len(samples_of(rare)) == 9000  # a rare class is not taken for sorting
    with pytest.raises(ResourceError, match="sorted or clustered"):
        samples_of(open_table("CsvData()", LAYERS, write(table([0] * 9000 + [1])), training=True))


@pytest.mark.parametrize("order", [list, sorted])
def test_memory_does_not_grow_with_the_file(write, open_table, monkeypatch, order):
    monkeypatch.setattr(mixing, "_PIECES_IN_A_POOL", 8)

    def peak(count):
        path = write(table(order([0, 1] * count)))
        reader = open_table("CsvData()", LAYERS, path, training=True, batch_size=1000)
        tracemalloc.start()
        try:
            for pass_id in (0, 1):
                assert sum(batch.size for batch in reader.batches(pass_id)) == 2 * count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(70_000) < 1.5 * peak(7_000)


def test_pools_on_pages_of_their_own_hold_the_same_samples(write, open_table, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 512)
    reader = open_table("CsvData()", LAYERS, write(table([0, 1] * 500)), training=True)
    expected = digests(reader, 0)
    monkeypatch.setattr(samples, "OWN_PAGES_BYTES", 1)
    assert digests(reader, 0) == expected


def test_a_pool_whose_later_rows_outgrow_its_room_holds_the_same_samples(write, open_table, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 512)
    rows = "".join(f"{i % 2},{i},{'|'.join('abcdefgh'[: 1 + 7 * (i > 400)])}\n" for i in range(3000))
    reader = open_table("CsvData()", LAYERS, write(f"y,n,t\n{rows}"), training=True)
    expected = digests(reader, 0)
    monkeypatch.setattr(samples, "OWN_PAGES_BYTES", 1)
    assert digests(reader, 0) == expected


def test_a_save_that_runs_out_of_quota_gets_the_room_of_the_cache(write, open_table):
    reader = open_table("CsvData()", LAYERS, write(table([0, 1])))
    expected, file = samples_of(reader), reader._cache._spill._file

    def save():
        with reporting("save", "model"):
            if not file.closed:
                raise OSError(errno.EDQUOT, "Disk quota exceeded")

    with_room_from_caches(save)
    assert samples_of(reader) == expected
