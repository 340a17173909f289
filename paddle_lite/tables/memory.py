"""Memory for rows that are read at random."""

import contextlib
import mmap
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from paddle_lite._kernels.basic_operations import address_of
from paddle_lite._kernels.gather import touch_pages
from paddle_lite.arrays import Array
from paddle_lite.errors import ResourceError
from paddle_lite.machine import format_bytes, memory_limit
from paddle_lite.tables.changes import Change

SMALLER_TABLE = "use fewer or narrower rows, float16, or a rule with less state"
_MOVE_BYTES = 32 << 20
_MOST_FROM_HEAP, _LINE = 8 << 20, 64  # bytes
_FEWEST_TOUCHED = 1 << 20  # bytes


def map_pages(size: int) -> mmap.mmap:
    """Zeroed bytes that cost nothing until written. They lie on huge pages where the system allows."""
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def on_a_cache_line(size: int, allocate: Callable[..., Array] = np.empty) -> Array:
    """That many bytes from the heap."""
    memory = allocate(size + _LINE, np.uint8)
    return memory[-address_of(memory) % _LINE :][:size]


class Pages:
    """A parameter's memory. If it is small and `is_final`, it comes from the heap, whose pages are ready."""

    def __init__(self, size: int, parameter: str, is_final: bool = False) -> None:
        self._touched = 0
        if is_final and size <= _MOST_FROM_HEAP:
            self.bytes = on_a_cache_line(size, np.zeros)
            return
        problem = f"parameter {parameter!r} needs {format_bytes(size)} with its optimizer state"
        if size > memory_limit():
            raise ResourceError(
                f"{problem}, but there are {format_bytes(memory_limit())} of memory; {SMALLER_TABLE}"
            )
        try:
            self._map = map_pages(size)
        except OSError as error:
            raise ResourceError(
                f"{problem}, which the system refused ({error.strerror}); {SMALLER_TABLE}"
            ) from None
        self.bytes = np.frombuffer(self._map, np.uint8)

    def touch_ahead(self, size: int) -> None:
        """Has the system supply the pages of that many bytes, which spares the thread that will fill them."""
        if size > self._touched + _FEWEST_TOUCHED:
            start, self._touched = self._touched, size - size % mmap.PAGESIZE
            touch_pages(self.bytes[start:size], mmap.PAGESIZE)

    def plan_move(self, larger: "Pages", size: int) -> list[Change]:
        """Each piece is released once it is copied, so that growing does not double the memory in use."""
        changes: list[Change] = []
        for start in range(0, size, _MOVE_BYTES):
            piece = slice(start, min(start + _MOVE_BYTES, size))
            changes.append(partial(operator.setitem, larger.bytes, piece, self.bytes[piece]))
            changes.append(partial(self._map.madvise, mmap.MADV_DONTNEED, start, piece.stop - start))
        return changes
