"""Tells how many cores other programs leave free.

A thread that shares its core with another program stalls its whole team each time that it loses its turn.
"""

import math
import os
import time
from pathlib import Path

from paddle_lite.machine import usable_cores

_TIMES = Path("/proc/stat")
_PERIOD = 0.1  # In seconds. Linux counts a core's time in hundredths.
_NOISE = 1 / 3  # of a core


class FreeCores:
    """Never counts fewer than half of the usable cores, which is a fair share beside one greedy program."""

    def __init__(self) -> None:
        self._count = usable_cores()
        self._cores = os.sched_getaffinity(0) if self._count > 1 and os.access(_TIMES, os.R_OK) else set()
        self._since, self._taken = time.monotonic(), self._seconds_of_others() if self._cores else 0

    def _seconds_of_others(self) -> float:
        """Leaves out programs of low priority, which give way."""
        names, ticks = {f"cpu{core}" for core in self._cores}, 0
        for name, *times in map(str.split, _TIMES.read_text().splitlines()):
            if name in names:
                user, _nice, system = map(int, times[:3])
                ticks += user + system
        return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()

    def count(self) -> int:
        if self._cores and (elapsed := time.monotonic() - self._since) >= _PERIOD:
            taken, usable = self._seconds_of_others(), usable_cores()
            free = len(self._cores) - math.ceil((taken - self._taken) / elapsed - _NOISE)
            self._count = min(usable, max(free, usable // 2))
            self._since, self._taken = self._since + elapsed, taken
        return self._count
