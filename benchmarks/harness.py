"""What the speed benchmarks share: their options, skewed ids and interleaved timing."""

import ctypes
import gc
import itertools
import platform
import statistics
import time

import click
import numpy as np


def keep_freed_memory():
    """Stops glibc from returning large blocks, which a peer would fault in again at every step."""
    trim_threshold, mmap_max = -1, -4  # mallopt's parameter numbers
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


keep_freed_memory()


def return_freed_memory():
    """Between contests, or the peers' tables would pile up."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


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


def peer_speed(step, batches, batch_size, stride):
    """A measurement of examples a second. Peers are slow, so each call takes another part of the batches."""
    parts = itertools.cycle(batches[first::stride] for first in range(min(stride, len(batches))))
    return lambda: batch_size / mean_seconds(step, next(parts))


def medians(measurements, repeats):
    """The median of each measurement in a dict. They take turns, so that drift hits all."""
    rounds = [[measure() for measure in measurements.values()] for _ in range(repeats)]
    return dict(zip(measurements, np.median(rounds, axis=0).tolist(), strict=True))


def median_call_seconds(contestants, make_inputs, repeats):
    """For calls too short to time alone. The contestants take turns on the same list of inputs."""
    times = {name: [] for name in contestants}
    for _ in range(repeats):
        inputs = make_inputs()
        for name, action in contestants.items():
            time.sleep(0.02)  # lets the last contestant's threads stop spinning
            times[name] += [seconds(action, *each) for each in inputs][1:]
    return {name: statistics.median(taken) for name, taken in times.items()}


def benchmark(description, cases, *, has_peers=True, repeats=3):
    """Makes a command of a function that takes `cases`, `repeats` and, if it has any, `peers`."""

    def decorate(main):
        if has_peers:
            click.option("--peers/--no-peers", default=True, help="Without, nothing is compared or checked.")(
                main
            )
        click.option("--repeats", default=repeats)(main)
        choice, names = click.Choice(list(cases)), list(cases)
        click.option("--only", "cases", multiple=True, type=choice, default=names, help="Repeatable.")(main)
        return click.command(help=description, context_settings={"show_default": True})(main)

    return decorate
