from collections.abc import Sequence
from typing import Any

from paddle_lite.arrays import Array

MOST_TEAM: int

class Tape:
    def __init__(
        self, operations: Sequence[Any], queues: Sequence[Sequence[Any]], batch_size: int, scratch_size: int
    ) -> None: ...
    def replay(self, feeds: Array, batches: int, threads: int = 1, idle_cores: Any = None) -> int: ...
