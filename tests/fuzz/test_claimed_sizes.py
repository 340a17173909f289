"""A size that a file or a message merely claims is never allocated, and a huge line is refused in time."""

import bz2
import gzip
import json
import lzma
import struct
import tracemalloc
import zlib
from functools import partial

import numpy as np
import pyarrow
import pytest
from support.singa import sized, varint, whole

from fuzz import binary_files, checkpoints, messages, tables_of_text, text_files
from fuzz.inputs import saved
from paddle_lite.checkpoint.files import npy_header
from paddle_lite.cluster.protocol import VERSION
from paddle_lite.data.sources import open_for_scoring
from paddle_lite.errors import DataError, PaddleLiteError

MEBIBYTE, HUGE = 1 << 20, 2**31 - 1


def peak_of_refusal(check, data, message):
    """NumPy, zlib, bz2 and lzma all allocate through what tracemalloc sees."""
    tracemalloc.start()
    try:
        with pytest.raises(PaddleLiteError, match=message):
            check(data)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def record(value):
    return struct.pack("<QQ", 0, len(value)) + value


def xz_with_a_dictionary_of_4_gib():
    data = bytearray(lzma.compress(b"1 2:3\n", preset=0))
    data[16] = 40
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return bytes(data)


def header_of(shape):
    return (
        json.dumps({"version": VERSION, "fields": {}, "arrays": {"a": ["<f4", shape]}}).encode() + b"|#|1234"
    )


def huge_checkpoint(part):
    manifest, arrays = checkpoints.contents()
    if part == "rows":
        manifest["job"]["parameters"][0]["rows"] = 2**50
    else:
        arrays[part] = npy_header(arrays[part].dtype, (HUGE,))
    checkpoints.load_model(path := checkpoints.sealed(manifest, arrays))
    checkpoints.resume(path)


def huge_job(rows):
    steps = messages.script()
    steps[0][1].fields["job"]["parameters"][0]["rows"] = rows
    messages.serve(steps)


CLAIMS = [
    (binary_files.shard, struct.pack("<Q", 2**60), "over the limit"),
    (binary_files.shard, struct.pack("<QQ", 0, 60 * MEBIBYTE), "cut short"),
    (binary_files.shard, record(sized(5, whole(1, HUGE) * 2 + sized(3, b"x"))), "not an image of shape"),
    (binary_files.shard, record(varint(5 << 3 | 2) + varint(HUGE)), "not a SINGA record"),
    (binary_files.idx_images, struct.pack(">4I", 0x803, 1, HUGE, HUGE), "the limit is"),
    (binary_files.idx_images, struct.pack(">4I", 0x803, HUGE, 4096, 4096), "too short"),
    (binary_files.idx_images, struct.pack(">4Ic2I", 0x803, HUGE, 2, 2, b"|", 0x801, HUGE), "too short"),
    (binary_files.parameter_file, struct.pack("<iIQ", 0, 4, HUGE), "header claims"),
    (binary_files.blob_file, sized(4, b"w") + sized(5, whole(1, HUGE)), "claims the shape"),
    (binary_files.blob_file, varint(5 << 3 | 2) + varint(HUGE), "not a whole SINGA checkpoint"),
    (binary_files.npy_file, npy_header(np.dtype("f8"), (HUGE,)), "header claims"),
    (binary_files.compressed, xz_with_a_dictionary_of_4_gib(), "usage limit"),
    (binary_files.compressed, bytes.fromhex("28b52ffd00a8000000"), "too much memory"),  # zstd: 2 GiB
    (text_files.libsvm, b"1 %d:1\n" % HUGE, "beyond the model's last feature"),
    (text_files.bosen_pairs, b"1 %d 0:1\n" % HUGE, "that many id:value items"),
    (messages.frames, header_of([HUGE]), "malformed"),
    (huge_checkpoint, "rows", "of memory"),
    (huge_checkpoint, "keys/keyed.npy", "header claims"),
    (huge_checkpoint, "state/keyed.rows.npy", "header claims"),
    (huge_checkpoint, "state/table.rates.npy", "header claims"),
    (huge_job, 2**50, "of memory"),
]


@pytest.mark.parametrize(("check", "data", "message"), CLAIMS, ids=range(len(CLAIMS)))
def test_a_claimed_size(check, data, message):
    assert peak_of_refusal(check, data, message) < 48 * MEBIBYTE  # the keyed table of the small job has 32


def read_table(data):
    job = tables_of_text.table_job(data, names=[], separator=",", quoting=True)
    return list(open_for_scoring(job, job.train_data.files).rows())


@pytest.mark.parametrize(
    ("read", "compress"),
    [
        (read_table, gzip.compress),
        (read_table, partial(pyarrow.compress, codec="zstd", asbytes=True)),
        (read_table, partial(pyarrow.compress, codec="lz4", asbytes=True)),
        (text_files.bosen_binary, partial(lzma.compress, preset=0)),
        (partial(text_files.read_file, form="simple", sizes={"x": 2}, feat_dim=2), bz2.compress),
    ],
)
def test_a_gibibyte_with_no_line_end(read, compress):
    data = compress(b"1" * MEBIBYTE) * 1024
    assert peak_of_refusal(read, data, "longer than the limit of 16 MiB") < 64 * MEBIBYTE


@pytest.mark.parametrize(
    ("top", "message"), [(b"", "over 262,144 fields"), (b"n,s\n" + b"1,a\n" * 99, "expected 2 fields")]
)
def test_a_line_of_millions_of_fields(top, message):
    assert peak_of_refusal(read_table, top + b"," * (4 * MEBIBYTE), message) < 128 * MEBIBYTE


def test_long_runs_in_a_cell_take_linear_time():
    """At these lengths, quadratic time is hours."""
    (rows,) = read_table(b"n,s\n1," + b" " * MEBIBYTE + b"x" + b'"' * MEBIBYTE)
    assert rows.batch.size == 1
    job = tables_of_text.table_job(b"", names=["y", "w", "n", "s"], separator=",", quoting=True)
    with pytest.raises(DataError, match="is not a finite number"):
        list(open_for_scoring(job, [str(saved(b"a,b," + b"1" * MEBIBYTE + b"x,1\n"))]).rows())
