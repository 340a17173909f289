"""What the benchmarks share: skewed ids, interleaved timing and Markdown tables."""

import ctypes
import json
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def keep_freed_memory():
    """Stops glibc from returning large blocks, which a peer would fault in again at every step."""
    trim_threshold, mmap_max = -1, -4  # mallopt's parameter numbers
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


keep_freed_memory()


class IdStream:
    """Fresh ids for every step, uniform or Zipf-distributed, scattered over the table."""

    def __init__(self, rows, skew, seed=0):
        self.random = np.random.default_rng(seed)
        self.rows = rows
        self.cumulative = None
        if skew:
            self.cumulative = np.cumsum(np.arange(1, rows + 1) ** -float(skew))
            self.places = self.random.permutation(rows)

    def draw(self, count):
        if self.cumulative is None:
            return self.random.integers(0, self.rows, count)
        # Sorted draws search faster; the shuffle undoes their order.
        ranks = np.searchsorted(self.cumulative, np.sort(self.random.random(count)) * self.cumulative[-1])
        return self.random.permutation(self.places[ranks])


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def mean_seconds(action, steps):
    """Of a peer's step, after a short warm-up. A mean, because ours is that of a whole pass."""
    taken = [seconds(action, *step) for step in steps]
    return statistics.mean(taken[min(5, len(taken) - 1) :])


def interleaved_medians(contestants, make_inputs, repeats):
    """Each contestant's median seconds a call. They take turns on the same inputs, so drift hits all."""
    times = {name: [] for name in contestants}
    for _ in range(repeats):
        inputs = make_inputs()
        for name, action in contestants.items():
            time.sleep(0.02)  # lets the last contestant's threads stop spinning
            times[name] += [seconds(action, *each) for each in inputs][1:]
    return {name: statistics.median(taken) for name, taken in times.items()}


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def paddle_lite(*arguments):
    """Runs the installed command, and shows its log only if it fails."""
    command = Path(sys.executable).with_name("paddle-lite")
    finished = subprocess.run([command, *map(str, arguments)], capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)


def last_metrics(save_dir, event):
    records = map(json.loads, Path(save_dir, "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == event][-1]
