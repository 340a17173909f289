"""Targets: images, parameter files, SINGA's checkpoints, arrays, and compressed data."""

import bz2
import gzip
import io
import lzma
import struct
from functools import partial

import numpy as np
from support.data_jobs import data_job
from support.singa import checkpoint_bytes, shard_bytes

from fuzz.inputs import saved
from fuzz.text_files import read_rows
from paddle_lite.checkpoint.blob_file import read_blobs
from paddle_lite.checkpoint.files import read_npy
from paddle_lite.checkpoint.parameter_file import load_parameter
from paddle_lite.data.text.decompression import read_blocks
from paddle_lite.job import DataSource, Init, Parameter
from paddle_lite.tables.local_store import LocalStore

_PIXELS = np.arange(8, dtype=np.uint8).reshape(2, 1, 2, 2)
_TEXT = b"1 2:3\n" * 9
_COMPRESSORS = partial(gzip.compress, mtime=0), bz2.compress, partial(lzma.compress, preset=0)


def _read_images(*paths):
    options = {"images": {"image": {"scale": 0.5}}, "labels": ["label"]}
    source = DataSource("images", tuple(map(str, paths)), options=options)
    read_rows(source, data_job({"image": 4, "label": 3}, 4), scoring=False)


def shard(data):
    _read_images(saved(data, "shard.dat"))


def idx_images(data):
    images, _, labels = data.partition(b"|")
    _read_images(saved(images, "images"), saved(labels, "labels"))


def parameter_file(data):
    parameter = Parameter("w", 2, 2, Init(), None, "float16" if data[-1:] == b"\0" else "float32")
    store = LocalStore([parameter], ["w"], seed=1, threads=1)
    load_parameter(saved(data), store, parameter, None)
    expected = struct.unpack("<16x4f" if data[4] == 4 else "<16x4d", data)
    assert (
        store.parameter("w").read(0, 2, scoring=True).ravel().tolist()
        == np.float32(expected).astype(parameter.dtype).tolist()
    )


def blob_file(data):
    for name, values in read_blobs(saved(data)).items():
        assert isinstance(name, str)
        assert values.ndim == 2 and 0 < values.nbytes < len(data) and np.isfinite(values).all()


def npy_file(data):
    array, expected = read_npy(saved(data)), np.load(io.BytesIO(data))
    assert (array.dtype, array.shape, array.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


def npy_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def compressed(data):
    """A whole stream after a damaged one must not be lost in silence."""
    for compress in _COMPRESSORS:
        if data.startswith((last := compress(b"the end"))[:10]):
            data += last
            break
    else:
        last = None
    tail = b""
    for count, block in enumerate(read_blocks(str(saved(data)), 4096)):
        assert len(block) <= 2 * 4096
        tail = (tail + block)[-7:]
        if count == 100:
            return
    assert last is None or tail == b"the end"


SEEDS = {
    shard: [shard_bytes(_PIXELS, [0, 2]), shard_bytes(np.float32(_PIXELS), [1, 1])],
    idx_images: [struct.pack(">4I8sc2I2B", 0x803, 2, 2, 2, _PIXELS.tobytes(), b"|", 0x801, 2, 0, 2)],
    parameter_file: [struct.pack("<iIQ4f", 0, 4, 4, 1, 2, 3, 4), struct.pack("<iIQ4d", 0, 8, 4, 1, 2, 3, 0)],
    blob_file: [checkpoint_bytes({"w": [[1, 2], [3, 4]], "b": [5]}, step=7)],
    npy_file: [npy_bytes(np.eye(2, 3)), npy_bytes(np.zeros(2, [("w", "f2", (2,)), ("key", "i8")]))],
    compressed: [
        gzip.compress(_TEXT, mtime=0) * 2,
        bz2.compress(_TEXT) * 2,
        lzma.compress(_TEXT, preset=0) * 2,
        bytes.fromhex("28b52ffd2006310000") + _TEXT[:6],  # zstd
    ],
}
