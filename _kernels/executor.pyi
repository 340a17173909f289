from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from paddle_lite.arrays import Array

class Sharing(IntEnum):
    BY_SAMPLES = 0
    BY_PARTS = 1
    BY_ONE = 2

MOST_TEAM: int
OPERATIONS: dict[str, int]

class Tape:
    def __init__(self, operations: Sequence[Any], batch_size: int, scratch_size: int) -> None: ...
    def replay(self, feeds: Array, batches: int, threads: int) -> int: ...

def numpy_loop(function: np.ufunc) -> tuple[int, int] | None: ...
