import gzip
import re
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.data_jobs import data_job, open_libsvm, samples_of

from paddle_lite._kernels import libsvm
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.samples import concatenate
from paddle_lite.data.shuffling import pipeline
from paddle_lite.data.sources import open_source
from paddle_lite.data.text import lines as text_blocks
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource, Layer, LayerInput

CLEAN = b"1 3:0.5 7:2\n0\n0 0:1 100:-1e-1\n"
SAMPLES = [([(3, 0.5), (7, 2.0)], 1), ([], 0), ([(0, 1.0), (100, float(np.float32(-0.1)))], 0)]


def labels_of(reader):
    return [label for _, label in samples_of(reader)]


@pytest.mark.parametrize(
    ("name", "features", "count"),
    [
        ("a9a/a9a.gz", 123, 2),
        ("news20/news20.libsvm.gz", 62061, 20),
        ("formats/letor-qid-comments.svmlight.gz", 46, 3),
    ],
)
def test_real_files_agree_with_scikit_learn(shared_data, name, features, count):
    datasets = pytest.importorskip("sklearn.datasets")
    matrix, labels = datasets.load_svmlight_file(str(shared_data / name), zero_based=True, dtype=np.float32)
    whole = concatenate(list(open_libsvm(shared_data / name, features=features, count=count).batches(0)))
    x = whole.slots["x"]
    np.testing.assert_array_equal(x.offsets, matrix.indptr)
    np.testing.assert_array_equal(x.ids, matrix.indices)
    np.testing.assert_array_equal(1 if x.values is None else x.values, matrix.data)
    np.testing.assert_array_equal(whole.slots["y"].ids, np.unique(labels, return_inverse=True)[1])
    assert (x.values is None) == name.startswith("a9a")


def test_unsorted_and_repeated_indices_stay_as_written(shared_data):
    path = shared_data / "formats/qid-unsorted.libsvm.gz"
    lines = [line.split() for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    pairs = [[field.split(":") for field in line[2:]] for line in lines]
    expected = [[(int(i), float(np.float32(v))) for i, v in row] for row in pairs]
    assert [x for x, _ in samples_of(open_libsvm(path, features=200, count=0))] == expected


def test_reads_what_scikit_learn_writes(tmp_path):
    datasets = pytest.importorskip("sklearn.datasets")
    rng = np.random.default_rng(0)
    dense = (
        rng.normal(size=(300, 40)) * 10.0 ** rng.integers(-30, 30, (300, 40)) * (rng.random((300, 40)) < 0.3)
    )
    targets, path = rng.normal(size=300), str(tmp_path / "dump")
    datasets.dump_svmlight_file(dense, targets, path, query_id=np.arange(300), comment="made here")
    read = np.zeros((300, 40), np.float32)
    samples = samples_of(open_libsvm(path, count=0))
    for row, (pairs, _) in zip(read, samples, strict=True):
        row[[i for i, _ in pairs]] = [value for _, value in pairs]
    np.testing.assert_array_equal(read, dense.astype(np.float32))
    np.testing.assert_array_equal([y for _, (y,) in samples], targets.astype(np.float32))


def assert_correctly_rounded(texts):
    values = libsvm.parse(" ".join(["0", *texts]).encode(), width=len(texts))[4]
    for text, value in zip(texts, values, strict=True):
        exact = Fraction(text)
        error = abs(Fraction(float(value)) - exact)
        for neighbour in np.nextafter(value, np.float32([-np.inf, np.inf])):
            other = abs(Fraction(float(neighbour)) - exact)
            assert error < other or (error == other and value.view(np.uint32) % 2 == 0), text


@given(
    st.lists(
        st.from_regex(
            r"[-+]?([0-9]{1,22}\.?[0-9]{0,22}|\.[0-9]{1,30})([eE](-[0-9]{1,2}|\+?[0-9]))?", fullmatch=True
        ).filter(lambda text: abs(float(text)) < 1e38),
        min_size=1,
        max_size=8,
    )
)
def test_decimals_are_correctly_rounded(texts):
    assert_correctly_rounded(texts)


def test_decimals_beside_a_tie_are_correctly_rounded():
    low = np.random.default_rng(0).integers(0, 0x7F000000, 400, np.uint32).view(np.float32)
    ties = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
    assert_correctly_rounded(
        [f"{Decimal(tie):.{digits}e}" for tie in ties for digits in (8, 14, 15, 16, 17, 18, 25, 150)]
    )


@given(
    st.lists(st.sampled_from([*"0129:.-+e #\t\r\n\0", "qid:", "1 2:3"])).map("".join), st.sampled_from([0, 2])
)
def test_any_text_is_parsed_or_refused(text, width):
    labels, _, offsets, ids, *_, faults = libsvm.parse(text.encode(), 9, width)
    assert all(0 <= position <= len(text) for _, _, position in faults)
    kept = [line for i, line in enumerate(text.splitlines()) if i not in {fault[1] for fault in faults}]
    lines = [fields for line in kept if (fields := line.partition("#")[0].split())]
    assert labels.tolist() == pytest.approx([float(line[0]) for line in lines])
    if not width:
        pairs = [[field for field in line[1:] if not field.startswith("qid:")] for line in lines]
        assert ids.tolist() == [int(field.split(":")[0]) for row in pairs for field in row]
        assert np.diff(offsets).tolist() == [len(row) for row in pairs]


@pytest.mark.parametrize("block_bytes", [1, 5, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN[:-1],
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b" \t").replace(b"\n", b" \n\n  "),
        b"# caf\xe9\n+1 qid:4 3:.5 7:2.#x\n-1 qid:a\n-1.0 00:1e0 100:-0.10 # 5:5",
        gzip.compress(CLEAN),
        gzip.compress(CLEAN[:7]) + gzip.compress(CLEAN[7:]) + bytes(9),
    ],
    ids=["clean", "no-newline", "bom", "crlf", "cr", "blanks", "spellings", "gzip", "joined-gzip"],
)
def test_files_as_people_save_them(write, monkeypatch, content, block_bytes):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", block_bytes)
    assert samples_of(open_libsvm(write(content))) == SAMPLES


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"yes 1:1", "field 1: the label 'yes' is not a number"),
        (b"1,2 1:1", "field 1: the label '1,2'"),
        (b"1 1:1 5", "field 3: expected index:value with a whole index of 0 or more, got '5'"),
        (b"1 -4:1", "field 2: expected index:value"),
        (
            b"1 1:1 101:1",
            "field 3: the index in '101:1' is beyond the model's last feature, 100",
        ),
        (b"1 18446744073709551617:1", "field 2: the index in '18446744073709551617:1' is beyond"),
        (b"1 1:nan", "field 2: the value in '1:nan' is not a finite"),
        (b"1 1:1e39", "field 2: the value in '1:1e39'"),
        (b"1 1:", "field 2: the value in '1:'"),
        (b"1 1:2:3", "field 2: the value in '1:2:3'"),
        ("1 1:1".encode("utf-16"), "field 1: b'\\xff\\xfe1\\x00' is not text"),
        (b"2 1:1", "field 1: label 2 is unknown to the model"),
        (b"-1 1:1", "field 1: label -1 is unknown to the model"),
    ],
)
def test_a_bad_line_is_named(write, monkeypatch, line, message):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 16)
    path = write(b"0 1:1\r\n\r\n" * 20 + line + b"\n")
    with pytest.raises(DataError, match=re.escape(f"{path}, line 41, {message}")):
        samples_of(open_libsvm(path))


def test_an_index_out_of_range_names_the_size_that_fits_the_file(write, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 16)
    text = b"1 101:1\n" + b"0 1:1\n" * 20 + b"1 5000:1\n" + b"0 1:1\n" * 20
    with pytest.raises(DataError, match=r"line 1, field 2: .* needs features=5000$"):
        samples_of(open_libsvm(write(text)))
    with pytest.raises(DataError, match=r"line 1, field 2: .* needs features=5000 or more$"):
        samples_of(open_libsvm(write(text + b"broken\n")))


@given(st.lists(st.from_regex("[0-9]{1,18}", fullmatch=True), min_size=1))
def test_indices_of_every_length(indices):
    text = "1" + "".join(f" {index}:1" for index in indices)
    assert libsvm.parse(text.encode(), 10**18)[3].tolist() == [int(index) for index in indices]


def test_line_length_limit(write):
    longest = b"1" + b" " * (text_blocks.LONGEST_LINE - 1)
    assert labels_of(open_libsvm(write(b"0\n" + longest + b"\n0"))) == [0, 1, 0]
    with pytest.raises(DataError, match="line 2: the line is longer than the limit of 16 MiB"):
        samples_of(open_libsvm(write(b"0\n" + longest + b" \n0")))


def test_truncated_or_damaged_gzip(write):
    packed = gzip.compress(CLEAN)
    for length in range(2, len(packed)):
        with pytest.raises(DataError, match="truncated"):
            samples_of(open_libsvm(write(packed[:length])))
    with pytest.raises(DataError, match="damaged"):
        samples_of(open_libsvm(write(packed[:-8] + bytes(4) + packed[-4:])))


@pytest.mark.parametrize(
    ("labels", "count", "classes", "ids"),
    [
        ([1, 1, 1, 0], 2, None, [1, 1, 1, 0]),
        ([-1, -1, 1], 2, None, [0, 0, 1]),
        ([1, 1, 1, 1, 2], 2, [1, 2], [0, 0, 0, 0, 1]),
        ([0, 0, 0, 0, 2], 2, [0, 2], [0, 0, 0, 0, 1]),
        ([20240102, -1, 20240101], 3, [-1, 20240101, 20240102], [2, 0, 1]),
    ],
)
def test_class_labels(write, monkeypatch, labels, count, classes, ids):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 4)
    path = write("".join(f"{label} 1:1\n" for label in labels).encode())
    assert open_libsvm(path, count=count, training=True).classes == classes
    assert labels_of(open_libsvm(path, count=count, classes=classes)) == ids


def test_labels_that_do_not_fit_the_model(write):
    with pytest.raises(DataError, match="has only one label, 1;"):
        open_libsvm(write(b"1 1:1\n1.0 2:1\n"), training=True)
    path = write(b"1\n2\n\n5\n")
    with pytest.raises(DataError, match=r"3 different labels \(1, 2, 5\).*set classes=3"):
        open_libsvm(path, training=True)
    with pytest.raises(
        DataError, match="line 4, field 1: label 5 is unknown to the model, whose labels are 1, 2, 3"
    ):
        samples_of(open_libsvm(path, count=3, classes=[1, 2, 3]))


def test_globs_missing_and_empty_files(write, tmp_path):
    write(b"1\n", "b.txt")
    write(b"0\n", "a.txt")
    assert labels_of(open_libsvm(tmp_path / "*.txt")) == [0, 1]
    with pytest.raises(DataError, match="no data file matches"):
        open_libsvm(tmp_path / "*.gz")
    with pytest.raises(DataError, match="is a folder"):
        open_libsvm(tmp_path)
    for training in (False, True):
        with pytest.raises(DataError, match="data is empty"):
            samples_of(open_libsvm(write(b"# nothing\n\n"), training=training))


@pytest.mark.parametrize("content", [CLEAN, gzip.compress(CLEAN)], ids=["plain", "gzip"])
def test_standard_input_is_read_once(content):
    program = (
        "from support.data_jobs import *; reader = open_libsvm('-', training=True);"
        "print(reader.one_pass_only, sorted(samples_of(reader))); samples_of(reader, 1)"
    )
    folder = Path(__file__).parents[1]
    run = subprocess.run(
        [sys.executable, "-c", program], input=content, capture_output=True, cwd=folder, timeout=60
    )
    assert run.stdout.decode().strip() == f"True {sorted(SAMPLES)}"
    assert b"standard input can be read only once" in run.stderr


def test_shuffling_depends_on_seed_and_pass_alone(write, monkeypatch):
    monkeypatch.setattr(pipeline, "POOL_NUMBERS", 500)
    text = "".join(f"{i % 2} {i}:{1 + (i % 97 == 0)}" + " 0:1" * (i % 5) + "\n" for i in range(1000)).encode()
    plain, packed = write(text), write(gzip.compress(text), "data.gz")

    def digests(path, seed=1, pass_id=0):
        reader = open_libsvm(path, features=999, training=True, seed=seed)
        return [digest(batch) for batch in reader.batches(pass_id)]

    expected = digests(plain)
    assert expected != digests(plain, seed=2) != digests(plain, pass_id=1) != expected
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 101)
    assert digests(plain) == digests(packed) == expected
    shuffled = open_libsvm(plain, features=999, training=True)
    assert (
        sorted(samples_of(shuffled)) == samples_of(open_libsvm(plain, features=999)) != samples_of(shuffled)
    )
    assert [batch.size for batch in shuffled.batches(0)] == [64] * 15 + [40]


def test_memory_does_not_grow_with_the_file(write, monkeypatch):
    monkeypatch.setattr(pipeline, "POOL_NUMBERS", 1 << 13)
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 1 << 14)
    path = write(b"1 1:2 2:2 3:2 4:2\n0 1:2 2:2 3:2 4:2\n" * 150_000)
    reader = open_libsvm(path, training=True, batch_size=1000)
    tracemalloc.start()
    try:
        assert sum(batch.size for batch in reader.batches(0)) == 300_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_simple_data(write):
    def read(content):
        listed = write(str(write(content)).encode() + b"\r\n\r\n", "files.list")
        cost = Layer("cost", "multi-class-cross-entropy", 1, (LayerInput("out"), LayerInput("y")))
        job = data_job({"x": 2, "y": 1}, 8, [Layer("out", "fc", 3, (LayerInput("x", "w"),)), cost])
        source = DataSource("simple", list_file=str(listed), options={"feat_dim": 2})
        return samples_of(open_source(source, job, training=False, seed=0))

    assert read(b"2 0.5 -1 \r\n\n0 1 1") == [([0.5, -1], 2), ([1, 1], 0)]
    assert read(b"1 1 1") == [([1, 1], 1)]
    with pytest.raises(DataError, match=r"line 2: expected a label and 2 values \(feat_dim\), got 3"):
        read(b"0 1 2\n0 1 2 3\n")
    with pytest.raises(DataError, match="line 1, field 3: the value in 'x'"):
        read(b"0 1 x\n")
    with pytest.raises(DataError, match="line 1, field 1: label 3 is not a whole number from 0 to 2"):
        read(b"3 1 2\n")
