"""The cores and memory that this process may use, containers' limits included."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from paddle_lite._kernels.processor import thread_limit

MAX_THREADS = 1024
_CGROUPS = Path("/sys/fs/cgroup")
_most_threads = thread_limit()
_busy_threads: set[int] = set()


def _cgroup_values(relative_path: str) -> Iterator[list[str]]:
    """The words of a control file, in this process's cgroup and in each one above it."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    group = next((Path(line[4:]) for line in lines if line.startswith("0::/")), Path())
    for folder in (group, *group.parents):
        file = _CGROUPS / folder / relative_path
        if os.access(file, os.R_OK):
            yield file.read_text().split()


@cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = list(_cgroup_values("cpu.max"))
    version_1 = zip(
        _cgroup_values("cpu/cpu.cfs_quota_us"), _cgroup_values("cpu/cpu.cfs_period_us"), strict=False
    )
    quotas += [quota + period for quota, period in version_1]
    limits = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return max(1, min([cores, *limits]))


def default_threads() -> int:
    """The usable cores, or OMP_NUM_THREADS where that is lower."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(usable_cores(), int(requested)) if requested.isdigit() and int(requested) else usable_cores()


def _forget_threads() -> None:
    global _most_threads
    _most_threads = 1


os.register_at_fork(after_in_child=_forget_threads)


def safe_threads(threads: int) -> int:
    """`threads`, or 1 where OpenMP is absent or would hang, as it does in a forked child."""
    return min(threads, _most_threads)


@contextmanager
def occupying_a_core() -> Iterator[None]:
    """Marks long work in a background thread."""
    _busy_threads.add(threading.get_ident())
    try:
        yield
    finally:
        _busy_threads.discard(threading.get_ident())


def idle_threads(threads: int) -> int:
    """`safe_threads`, less those that background work would stall. For loops whose result is the same."""
    threads = safe_threads(threads)
    return max(1, min(threads, usable_cores() - len(_busy_threads))) if _busy_threads else threads


@cache
def memory_limit() -> int:
    """Bytes of physical memory, or the container's limit where that is lower."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = [*_cgroup_values("memory.max"), *_cgroup_values("memory/memory.limit_in_bytes")]
    return min([physical, *(int(limit) for (limit,) in limits if limit.isdigit())])


def format_bytes(count: float) -> str:
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
    power = min(int(math.log(max(count, 1), 1024)), len(units) - 1)
    return f"{count / 1024**power:.4g} {units[power]}"
