"""Memory for the pools in which samples are shuffled.

malloc would keep freed pools in its heaps, which fragment as a pass goes on. Fresh pages must be cleared,
which takes as long as filling them. So a pool has pages of its own, and leaves them to the next.
"""

import mmap
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.tables.memory import map_pages

_LARGEST_KEPT = 48 << 20
_spare: deque[mmap.mmap] = deque(maxlen=2)  # for a pool's ids and its values


def pool_memory(size: int) -> Array:
    """Bytes of any content."""
    pages = _take_spare(size) or map_pages(size + size // 64)  # pools differ a little
    memory = np.frombuffer(pages, np.uint8, size)
    if size <= _LARGEST_KEPT:
        weakref.finalize(memory, _spare.append, pages)  # views keep `memory` alive
    return memory


def _take_spare(size: int) -> mmap.mmap | None:
    for pages in list(_spare):
        if size <= len(pages) < 2 * size:
            with suppress(ValueError):  # another thread was first
                _spare.remove(pages)
                return pages
    return None
