"""Maps a file into memory. Before Python 3.13, `mmap` would keep a descriptor open for each map."""

import ctypes
import mmap
import os
import weakref
from pathlib import Path

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.files import reporting

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mmap.restype = ctypes.c_ssize_t
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def mapped(path: Path, start: int) -> Array:
    """The bytes after a header of `start`, read-only. They stay if the file is deleted."""
    with reporting("map", path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if (address := _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)) == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False  # threads may still be reading
    return np.frombuffer(memoryview(memory).toreadonly(), np.uint8)[start:]
