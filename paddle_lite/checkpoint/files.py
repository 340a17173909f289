"""Checksummed files, and arrays that pass through them a chunk at a time."""

import ctypes
import errno
import io
import math
import mmap
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash
from numpy.lib import format as npy

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.held import is_held
from paddle_lite.errors import CheckpointError

CHUNK_BYTES = 2 << 20
_EARLY_WRITE_BYTES = 1 << 20
# How a file system says that it lacks an operation.
UNSUPPORTED = (errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
RESUME_LATER = "; once that is mended, --resume continues from the newest checkpoint"
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mmap.restype = ctypes.c_ssize_t
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class DamagedCheckpoint(CheckpointError):
    """A file is not as it was saved. --resume passes over such a checkpoint to an older one."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is damaged: {cause}; restore it, or use another checkpoint")
        self._arguments = path, cause

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments


class Checksum(NamedTuple):
    """A file's size in bytes and its hash, as the manifest records them."""

    size: int
    xxh3: str


@contextmanager
def reporting(action: str, path: Path, remedy: str = "") -> Iterator[None]:
    """Turns an OSError in the block into a CheckpointError that says `cannot ACTION PATH`."""
    try:
        yield
    except OSError as error:
        raise CheckpointError(f"cannot {action} {path}: {error.strerror or error}{remedy}") from error


def row_ranges(rows: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    """Cuts the rows into (start, stop) ranges of about CHUNK_BYTES, each of at least one row."""
    step = max(1, CHUNK_BYTES // row_bytes)
    return ((start, min(start + step, rows)) for start in range(0, rows, step))


def _bytes_of(piece: bytes | Array) -> bytes | memoryview:
    return piece if isinstance(piece, bytes) else np.ascontiguousarray(piece).reshape(-1).view("u1").data


def join_file(pieces: Iterable[bytes | Array]) -> bytes:
    """What `write_file` would write."""
    file = io.BytesIO()
    file.writelines(map(_bytes_of, pieces))
    return file.getvalue()


def checksum_of(path: Path) -> Checksum:
    """For a file that is held in memory."""
    data = path.read_bytes()
    return Checksum(len(data), xxhash.xxh3_64_hexdigest(data))


def write_file(path: Path, pieces: Iterable[bytes | Array]) -> Checksum:
    """Returns once the file is on the disk."""
    checksum = fill_file(path, pieces)
    sync(path)
    return checksum


def fill_file(path: Path, pieces: Iterable[bytes | Array]) -> Checksum:
    """Returns while the file is on its way to the disk. The caller syncs it."""
    checksum, size, sent = xxhash.xxh3_64(), 0, 0
    with path.open("xb") as file:
        for data in map(_bytes_of, pieces):
            checksum.update(data)
            size += file.write(data)
            if size - sent >= _EARLY_WRITE_BYTES:
                _start_writing(file, sent)
                sent = size
        _start_writing(file, sent)
    return Checksum(size, checksum.hexdigest())


def _start_writing(file: BinaryIO, start: int) -> None:
    """Sets the disk going while the next piece is made. The pages stay, being dirty."""
    file.flush()
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)


def sync(path: Path) -> None:
    """Returns once a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems cannot sync a folder. Each file in it has been synced.
        if error.errno not in UNSUPPORTED or not path.is_dir():
            raise
    finally:
        os.close(descriptor)


def verify(path: Path, expected: Checksum) -> None:
    """Reads the whole file, and raises DamagedCheckpoint unless it is the one that was saved."""
    if not path.is_file():
        raise DamagedCheckpoint(path, "it is missing")
    if (size := path.stat().st_size) != expected.size:
        raise DamagedCheckpoint(path, f"it has {size} bytes, but {expected.size} were saved")
    checksum = xxhash.xxh3_64()
    with reporting("read", path), path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum.update(chunk)
    if checksum.hexdigest() != expected.xxh3:
        raise DamagedCheckpoint(path, "its checksum is not the one in manifest.json")


def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """The bytes that begin a .npy file, for a caller that streams the values after them."""
    header = io.BytesIO()
    npy.write_array_header_1_0(
        header, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


@contextmanager
def open_npy(path: Path) -> Iterator[tuple[BinaryIO, np.dtype[Any], tuple[int, ...]]]:
    """The file at its first value, with a dtype and shape that have been checked against its size."""
    with reporting("read", path), path.open("rb") as file:
        try:
            version = npy.read_magic(file)
            shape, by_columns, dtype = npy.read_array_header_1_0(file)
        except OSError:
            raise
        except Exception as error:  # the header is Python, and NumPy passes on its parser's many errors
            raise DamagedCheckpoint(path, "it has no .npy header") from error
        is_shape = len(shape) <= 8 and all(type(size) is int and size >= 0 for size in shape)
        is_shape = is_shape and 0 < math.prod(filter(None, shape)) * dtype.itemsize < 2**62
        if version != (1, 0) or by_columns or dtype.subdtype or not is_shape:
            raise DamagedCheckpoint(path, "its header does not describe a plain array")
        if dtype.hasobject or math.prod(shape) * dtype.itemsize != path.stat().st_size - file.tell():
            raise DamagedCheckpoint(path, f"it does not hold the {shape} numbers that its header claims")
        yield file, dtype, shape


def read_values(file: BinaryIO, dtype: np.dtype[Any], count: int) -> Array:
    """Reads exactly `count` values from where the file stands, or reports it as damaged."""
    values = np.empty(count, dtype)
    if file.readinto(values.view(np.uint8)) < values.nbytes:  # type: ignore[attr-defined]
        raise DamagedCheckpoint(Path(file.name), "it could not be read to its end")
    return values


def read_npy(path: Path) -> Array:
    """Reads a whole array. Unlike `np.load`, it checks the header before it allocates."""
    with open_npy(path) as (file, dtype, shape):
        return read_values(file, dtype, math.prod(shape)).reshape(shape)


def mapped(path: Path, start: int) -> Array:
    """Maps the bytes after a header of `start`, read-only. They stay if the file is deleted.

    It calls libc because, before Python 3.13, `mmap` would keep a descriptor open for each map.
    """
    if is_held(path):
        return np.frombuffer(path.read_bytes(), np.uint8)[start:]
    with reporting("map", path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if (address := _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)) == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False  # threads may still be reading
    return np.frombuffer(memoryview(memory).toreadonly(), np.uint8)[start:]
