"""Chunks of samples in a temporary file."""

import errno
import os
import shutil
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterator
from itertools import islice

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.batch import Batch, Slot

SPARE_BYTES = 1 << 30  # of the disk are left to others, such as checkpoints
_ON_DISK = "/var/tmp"
_ARRAYS = 4  # of each slot


def _arrays_of(slot: Slot) -> tuple[Array | None, ...]:
    return slot.values, slot.ids, slot.offsets, slot.starts


def spill_folder() -> str:
    """/tmp is often kept in memory, and /var/tmp is not."""
    return os.environ.get("TMPDIR") or (_ON_DISK if os.access(_ON_DISK, os.W_OK) else tempfile.gettempdir())


def is_crowded(folder: str) -> bool:
    """Whether less than SPARE_BYTES is free on its disk."""
    return shutil.disk_usage(folder).free < SPARE_BYTES


class Spill:
    """The file has no name, so the system removes it however the process ends.

    A record is a header of int64 (the sample count, then each array's rows and columns) and the arrays, each
    padded to 8 bytes. All chunks have the same slots, and none holds nested sequences.
    """

    def __init__(self) -> None:
        self._folder = spill_folder()
        self._file = tempfile.TemporaryFile(prefix="paddle-lite-", buffering=0, dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()  # the thread of an abandoned pass may still be writing
        self._ends = array("q", [0])
        self._names: list[str] = []

    def discard(self) -> None:
        """Gives the disk back at once. Reading and appending then raise OSError."""
        with self._lock:
            self._file.close()

    def _descriptor(self) -> int:
        if self._file.closed:
            raise OSError(errno.ENOSPC, "less than 1 GiB is free")
        return self._file.fileno()

    def crowds_the_disk(self) -> bool:
        return is_crowded(self._folder)

    def append(self, chunk: Batch) -> int:
        """Returns the record's number. Raises OSError if the disk is full."""
        arrays = [each for slot in chunk.slots.values() for each in _arrays_of(slot)]
        shapes = [(-1, 0) if each is None else (*each.shape, 0)[:2] for each in arrays]
        header = np.array([chunk.size, *(length for shape in shapes for length in shape)], np.int64)
        with self._lock:
            self._names, end = list(chunk.slots), self._ends[-1]
            for each in (header, *arrays):
                if each is not None:
                    unwritten = each.reshape(-1).view(np.uint8)
                    while unwritten.size:
                        written = os.pwrite(self._descriptor(), unwritten.data, end)
                        unwritten, end = unwritten[written:], end + written
                    end += -end % 8
            self._ends.append(end)
            return len(self._ends) - 2

    def read(self, record: int) -> Batch:
        start, end = self._ends[record], self._ends[record + 1]
        words = np.empty((end - start) // 8, np.int64)
        with self._lock:
            os.preadv(self._descriptor(), [words.data], start)
        arrays = self._arrays(words)
        return Batch({name: Slot(*islice(arrays, _ARRAYS)) for name in self._names}, int(words[0]))

    def _arrays(self, words: Array) -> Iterator[Array | None]:
        at = 1 + 2 * _ARRAYS * len(self._names)
        for i, (rows, columns) in enumerate(words[1:at].reshape(-1, 2).tolist()):
            if rows < 0:
                yield None
                continue
            flat = words[at:].view(np.int64 if i % _ARRAYS else np.float32)[: rows * max(columns, 1)]
            at += (flat.nbytes + 7) // 8
            yield flat.reshape(rows, columns) if columns else flat


class HeldChunks:
    """A Spill that writes nothing."""

    def __init__(self) -> None:
        self._chunks: list[Batch] = []
        self.read, self.discard = self._chunks.__getitem__, self._chunks.clear

    def crowds_the_disk(self) -> bool:
        return False

    def append(self, chunk: Batch) -> int:
        self._chunks.append(chunk)
        return len(self._chunks) - 1
