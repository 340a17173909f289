"""Inputs that once broke a reader, or would reach a kernel if a check were lost."""

import bz2
import gzip
import lzma
import math

import numpy as np
import pytest
from support.singa import sized, whole

from fuzz import binary_files, checkpoints, messages, text_files
from fuzz.inputs import saved
from paddle_lite._kernels.delimited import split
from paddle_lite.data.text.decompression import read_blocks
from paddle_lite.errors import CheckpointError, ConfigError, DataError
from paddle_lite.job import Job, Layer
from paddle_lite.job.json import job_from_json, job_to_json

COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]
WORD, PARTS = (
    {"kind": "categorical", "column": "s"},
    {"kind": "multi_valued", "column": "s", "separator": "|"},
)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_no_member_of_a_compressed_file_is_lost(compress):
    first, second = compress(b"a\n" * 5000), compress(b"b\n")
    padded = saved(first + bytes(8) + second * 100)
    assert b"".join(read_blocks(str(padded), 64)) == b"a\n" * 5000 + b"b\n" * 100
    with pytest.raises(DataError, match="damaged"):
        list(read_blocks(str(saved(first + b"?" + second[1:])), 64))
    with pytest.raises(DataError, match="truncated"):
        list(read_blocks(str(saved(first + second[:-1])), 64))


def test_a_member_for_each_line_is_not_a_block_for_each_line():
    blocks = read_blocks(str(saved(gzip.compress(b"a\n") * 1000)), 1 << 20)
    assert list(filter(None, blocks)) == [b"a\n" * 1000]


def test_scoring_binary_rows_reads_no_labels():
    text_files.bosen_binary(b"0 1\n1 0.5|not labels")


@pytest.mark.parametrize("separator", [b"\0", b"\n", b",\r"])
def test_a_separator_cannot_end_the_text(separator):
    with pytest.raises(ValueError, match="cannot be a separator"):
        split(b"a,b", separator, True, True)


def test_a_blob_is_named_in_utf8():
    with pytest.raises(CheckpointError, match="is not UTF-8"):
        binary_files.blob_file(sized(4, b"\xff") + sized(5, whole(1, 1) + sized(2, bytes(4))))


@pytest.mark.parametrize(
    ("descr", "order", "shape", "size"),
    [
        ("[('w', '<i8 ,'f)']", False, (1,), 8),
        ("'<f8'", False, (-1, -1), 8),
        ("'<f8'", False, (True,), 8),
        ("'<f8'", False, (0, 2**62, 2**62), 0),
        ("'<f8'", True, (2, 2), 32),
        ("'|V0'", False, (2**40,), 0),
        ("('<f4', (2,))", False, (1,), 8),
    ],
)
def test_a_header_of_an_array(descr, order, shape, size):
    header = f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}}}\n".encode()
    with pytest.raises(CheckpointError, match="header"):
        binary_files.npy_file(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(size))


def test_an_array_of_an_unknown_version():
    with pytest.raises(CheckpointError, match="header"):
        binary_files.npy_file(binary_files.npy_bytes(np.ones(2)).replace(b"NUMPY\1", b"NUMPY\7"))


@pytest.mark.parametrize(
    "feature",
    [
        "text",
        {"kind": "ngrams", "column": "s", "longest": -9},
        {"kind": "ngrams", "column": "s", "longest": 1, "boundaries": [1] * 99},
        {"kind": "bucketed", "column": "s", "per_doubling": 2**62},
        {"kind": "crossed", "parts": [PARTS, PARTS]},
        {"kind": "crossed", "parts": [{"kind": "crossed", "parts": [WORD, WORD]}, WORD]},
    ],
)
def test_a_saved_feature_is_checked(feature):
    def loaded(feature):
        layer = Layer("keys", "data", 1, options={"columns": {"role": "keys", "features": [feature]}})
        return job_from_json(job_to_json(Job((layer,), (), ("keys",), (), 1)))

    loaded({"kind": "crossed", "parts": [WORD, WORD]})
    with pytest.raises(ConfigError, match="feature"):
        loaded(feature)


def assign(holder, *path_and_value):
    *path, last, value = path_and_value
    for key in path:
        holder = holder[key]
    holder[last] = value


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("state/table.rows.npy", "clock", 0, 4), "clocks"),
        (("state/keyed.rows.npy", "clock", 0, 2**32 - 1), "clocks"),
        (("state/keyed.rows.npy", "key", 0, 3), "given twice"),
        (("state/keyed.waiting.npy", "key", 0, 1), "given twice"),
        (("state/keyed.waiting.npy", "count", 0, -5), "count .* out of range"),
        (("state/keyed.waiting.npy", "count", 0, 2), "count .* out of range"),
        (("state/table.rates.npy", np.ones(5000)), "clocks"),
        (("state/table.rates.npy", np.ones((3, 1))), "out of range"),
        (("state/table.rates.npy", 1, math.nan), "out of range"),
    ],
)
def test_an_array_out_of_range_under_a_right_checksum(edit, message):
    manifest, arrays = checkpoints.contents()
    assign(arrays, *edit)
    with pytest.raises(CheckpointError, match=message):
        checkpoints.resume(checkpoints.sealed(manifest, arrays))


@pytest.mark.parametrize(
    "edit",
    [
        ("scalars", "table", "step", 2**64),
        ("scalars", "table", "step", 3.5),
        ("scalars", "table", "average_windows", "start", -(2**63)),
        ("scalars", "table", "average_windows", "old_start", 99),
        ("scalars", "table", "average_windows", "last_pass_steps", "x"),
        ("job", "parameters", 0, "rows", 10**400),
        ("job", "parameters", 2, "rows", -1),
        ("files", "x" * 300, {"size": 0, "xxh3": ""}),
        ("evaluations", [5]),
        ("tables", 5),
        ("classes", [[]]),
    ],
    ids=range(11),
)
def test_a_manifest_out_of_range_under_a_right_checksum(edit):
    manifest, arrays = checkpoints.contents()
    assign(manifest, *edit)
    with pytest.raises(CheckpointError, match=r"out of range|manifest\.json is damaged"):
        checkpoints.resume(checkpoints.sealed(manifest, arrays))


@pytest.mark.parametrize(
    ("operation", "edit", "refusal"),
    [
        ("create", ("fields", "tables", ["table", "half"]), "must be among the tables"),
        ("pull", ("arrays", "ids/table", np.array([0, 2, 6])), "outside the 6 rows"),
        ("pull", ("arrays", "ids/half", np.array([-1])), "outside the 6 rows"),
        ("push", ("arrays", "gradient/table", np.ones((2, 2), np.float32)), "shape (3, 2)"),
        ("push", ("arrays", "gradient/dense", np.ones((3, 1), np.float32)), "shape (3, 2)"),
        ("push", ("arrays", "counts/keyed", np.array([1, 1, 2**31])), "count for 'keyed' is out of range"),
        ("checkpoint", ("fields", "start", 1), "outside 0 to 0"),
    ],
)
def test_a_request_out_of_range(operation, edit, refusal):
    steps = messages.script()
    message = next(message for _, message in steps if message.fields["op"] == operation)
    assign({"fields": message.fields, "arrays": message.arrays}, *edit)
    place = next(place for place, (_, each) in enumerate(steps) if each is message)
    (found,) = messages.serve(steps[: place + 1])
    assert refusal in found
